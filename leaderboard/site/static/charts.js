// Draws Plotly figures in the page's theme. Plotly is loaded only where there is a chart.
(() => {
  const DASHES = ["solid", "dash", "dashdot", "longdash", "dot", "longdashdot"];
  const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "x", "triangle-down", "star", "cross"];
  const CONFIG = { displayModeBar: false, showSendToCloud: false, typesetMath: false, scrollZoom: false };
  const figures = new Map();
  let plotly;

  const isPlain = (value) => value?.constructor === Object;

  function merge(defaults, own) {
    const merged = { ...defaults };
    for (const [key, value] of Object.entries(own ?? {})) {
      merged[key] = isPlain(value) && isPlain(merged[key]) ? merge(merged[key], value) : value;
    }
    return merged;
  }

  // Plotly cannot read CSS variables, so colours are looked up here.
  function resolve(value, style, key = "") {
    if (Array.isArray(value)) return value.map((item) => resolve(item, style, key));
    if (isPlain(value)) return Object.fromEntries(Object.entries(value).map(([k, v]) => [k, resolve(v, style, k)]));
    const variable = /color/.test(key) && typeof value === "string" && value.match(/^var\((--[\w-]+)\)$/);
    return variable ? style.getPropertyValue(variable[1]).trim() : value;
  }

  // Plotly rounds a half to whichever side its float lies on. This makes it round as `advboard.fixed` does.
  function nudged(trace) {
    const nudge = (value) => (typeof value === "number" ? value + Math.sign(value) * 1e-11 : value);
    const axes = ["x", "y"].filter((axis) => trace[axis] && trace.hovertemplate?.includes?.(`%{${axis}:.`));
    return { ...trace, ...Object.fromEntries(axes.map((axis) => [axis, trace[axis].map(nudge)])) };
  }

  // Each series differs in dash and symbol as well as in colour. With a number in `meta`, it looks the same in every chart.
  function styled(data, narrow) {
    let count = Math.max(-1, ...data.map((trace) => trace.meta ?? -1)) + 1;
    return data.map((trace) => {
      if (trace.type && !["scatter", "bar"].includes(trace.type)) return trace;
      const own = trace.line?.color ?? (typeof trace.marker?.color === "string" ? trace.marker.color : null);
      const index = own && trace.mode === "lines" ? 0 : (trace.meta ?? count++);
      const color = own ?? `var(--ab-${(index % 8) + 1})`;
      if (trace.type === "bar") return merge({ marker: { color } }, trace);
      const crowded = trace.mode?.includes("lines") && trace.y?.length > (narrow ? 10 : 30);
      const marker = { color, symbol: SYMBOLS[index % 8], size: crowded ? 5 : 7 };
      return merge({ line: { color, dash: DASHES[index % 6], width: 1.75 }, marker }, trace);
    });
  }

  function themed(layout, box) {
    const narrow = box.clientWidth < 520;
    const beside = box.clientWidth > 760;
    const axis = {
      gridcolor: "var(--ab-line)",
      linecolor: "var(--ab-line)",
      zeroline: false,
      automargin: true,
      fixedrange: true,
      minorloglabels: "complete",
      ticklabelstandoff: 4,
      title: { standoff: 8 },
    };
    const defaults = {
      width: box.clientWidth,
      height: narrow ? 280 : 340,
      margin: { l: 8, r: 12, t: 8, b: 8 },
      font: { family: getComputedStyle(box).fontFamily, size: narrow ? 11 : 12, color: "var(--ab-ink)" },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      hovermode: "closest",
      dragmode: false,
      hoverlabel: { namelength: -1, bgcolor: "var(--ab-paper)", font: { color: "var(--ab-ink)" } },
      legend: beside ? { x: 1.02, y: 1 } : { orientation: "h", x: 0, yref: "container", y: 0, yanchor: "bottom" },
      xaxis: axis,
      yaxis: axis,
    };
    for (const key of Object.keys(layout)) if (/^[xy]axis\d+$/.test(key)) defaults[key] = axis;
    return merge(defaults, layout);
  }

  async function draw(box) {
    try {
      await (plotly ??= advboard.load("assets/advboard/plotly.min.js"));
    } catch (error) {
      box.textContent = error.message;
      return;
    }
    if (!box.clientWidth) return;
    const [{ data, layout = {} }, style] = [figures.get(box), getComputedStyle(box)];
    const traces = styled(data.map(nudged), box.clientWidth < 520);
    box.dataset.width = box.clientWidth;
    const full = resolve(themed(layout, box), style);
    await Plotly.react(box, resolve(traces, style), full, CONFIG);
    // A legend under the plot adds to the height, rather than squeezing the plot.
    const legend = full.legend.orientation === "h" && !layout.height && box.querySelector(".legend .bg");
    if (legend) await Plotly.relayout(box, { height: full.height + Number(legend.getAttribute("height")) });
  }

  const resized = new ResizeObserver((changes) => {
    for (const { target } of changes) if (Number(target.dataset.width) !== target.clientWidth) draw(target);
  });

  // The file is for a paper, so it has the light theme's colours and one size, whatever the page has.
  async function save(box) {
    await plotly;
    const light = document.createElement("div");
    light.dataset.mdColorScheme = "default";
    light.style.width = "800px";
    document.body.append(light);
    const [{ data, layout = {} }, style] = [figures.get(box), getComputedStyle(light)];
    const figure = { data: resolve(styled(data, false), style), layout: resolve(themed(layout, light), style) };
    light.remove();
    const title = (box.getAttribute("aria-label") ?? "chart").replace(/^Chart: /, "");
    const filename = title.toLowerCase().replace(/[^a-z0-9]+/g, "-").replace(/^-|-$/g, "");
    await Plotly.downloadImage(figure, { format: "svg", filename, width: 800, height: figure.layout.height });
  }

  function addSaveButton(box) {
    const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Download SVG" });
    button.className = "ab-button ab-save";
    button.addEventListener("click", () => save(box));
    box.after(button);
  }

  advboard.draw = (box, figure) => {
    if (!figures.has(box)) addSaveButton(box);
    figures.set(box, figure);
    return draw(box).then(() => resized.observe(box));
  };
  advboard.label = (text) => text.replace(/[&<>{$]/g, (char) => `&#${char.charCodeAt(0)};`);

  for (const source of document.querySelectorAll(".ab-chart script")) {
    advboard.draw(source.parentElement.querySelector(".ab-plot"), JSON.parse(source.textContent));
  }
  new MutationObserver(() => figures.forEach((_, box) => draw(box))).observe(document.body, {
    attributeFilter: ["data-md-color-scheme"],
  });
})();
