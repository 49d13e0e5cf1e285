"use strict";
// The head-to-head view. Each entry brings its score in the same resamples, so their differences are paired.
(() => {
  const view = document.getElementById("ab-compare");
  const form = view.querySelector("form");
  const slot = (name) => view.querySelector(`[data-slot="${name}"]`);
  const entries = new Map();
  advboard.receive = (entry) => entries.set(entry.id, { ...entry, ...entry.subsets[view.dataset.subset], ...choices.get(entry.id) });
  const choices = new Map(advboard.choices.map(([id, label, name, series]) => [id, { label, name, series }]));
  const titles = new Map(advboard.defenses);
  const { fixed, percent } = advboard;
  const number = (rate) => fixed(rate * 100, 1);
  function points(rate, digits = 1) {
    const text = fixed(Math.abs(rate * 100), digits);
    return Number(text) === 0 ? text : (rate < 0 ? "−" : "+") + text;
  }

  async function load(id) {
    if (!entries.has(id)) await advboard.load(`entries/images/${id}.compare.js`);
    return entries.get(id);
  }

  // The resampled scores are in ten-millionths.
  function pairedInterval(a, b) {
    const differences = a.resampled.map((score, index) => (score - b.resampled[index]) / 1e7).sort((x, y) => x - y);
    const tail = Math.floor(differences.length / 40);
    return [differences[tail], differences.at(-1 - tail)];
  }

  // Images that the first fooled and the second did not. A digit is the eighths of draws that were defended.
  // A minimal suite gives distances, and this counts the images on which the first is closer.
  function onlyFirst(first, second) {
    if (Array.isArray(first)) return first.filter((distance, image) => distance < second[image]).length;
    let eighths = 0;
    for (let image = 0; image < first.length; image++) eighths += Math.max(0, second[image] - first[image]);
    return Math.round(eighths / 8);
  }

  function verdict(a, b, low, high) {
    if (low <= 0 && high >= 0) return "These images do not tell the two apart: the 95% interval of their difference includes zero.";
    const [stronger, weaker] = high < 0 ? [a, b] : [b, a];
    const gap = fixed((weaker.mean - stronger.mean) * 100, 2);
    return `${stronger.name} is stronger than ${weaker.name}: the mean robust accuracy that it leaves is ${gap} points lower.`;
  }

  function row(name, a, b) {
    const line = document.createElement("tr");
    const heading = line.appendChild(document.createElement("th"));
    heading.scope = "row";
    const link = heading.appendChild(document.createElement("a"));
    link.href = new URL(`defenses/${view.dataset.suite}/${name}.html`, advboard.root);
    link.textContent = titles.get(name);
    const counts = a.sent && b.sent ? [onlyFirst(a.kept, b.kept), onlyFirst(b.kept, a.kept)] : ["–", "–"];
    for (const text of [percent(a.robust), percent(b.robust), points(a.robust - b.robust), ...counts]) {
      Object.assign(line.insertCell(), { className: "n", textContent: text });
    }
    [a, b].forEach((side, index) => {
      const small = line.cells[index + 1].appendChild(document.createElement("small"));
      small.textContent = side.sent ? side.interval.map(number).join("–") : "not attacked";
    });
    return line;
  }

  function figure(a, b, names) {
    const rates = (entry) => names.map((name) => entry.defenses[name].robust);
    const labels = names.map((name) => advboard.label(titles.get(name)));
    const markers = (letter, entry, symbol, size) => ({
      name: `${letter}: ${advboard.label(entry.label)}`,
      mode: "markers",
      marker: { symbol, size, line: { width: letter === "B" ? 2 : 0 } },
      x: rates(entry),
      y: labels,
      meta: entry.series,
      hovertemplate: "%{y}: %{x:.1%}",
    });
    const gaps = {
      mode: "lines",
      x: names.flatMap((name) => [a.defenses[name].robust, b.defenses[name].robust, null]),
      y: labels.flatMap((name) => [name, name, null]),
      line: { color: "var(--ab-muted)", width: 1.5 },
      showlegend: false,
      hoverinfo: "skip",
    };
    const layout = {
      height: 110 + 22 * names.length,
      xaxis: { tickformat: ".0%", range: [-0.04, 1.04] },
      yaxis: { type: "category", range: [names.length - 0.5, -0.5], dtick: 1 },
    };
    return { data: [gaps, markers("A", a, "circle", 9), markers("B", b, "diamond-open", 11)], layout };
  }

  function show(a, b) {
    const [low, high] = pairedInterval(a, b);
    for (const [side, entry] of Object.entries({ a, b })) {
      slot(`${side}-name`).textContent = entry.name;
      slot(`${side}-name`).href = new URL(`entries/images/${entry.id}.html`, advboard.root);
      slot(`${side}-mean`).textContent = percent(entry.mean);
      slot(`${side}-detail`).textContent = entry.interval.map(number).join("–") + (entry.broken === null ? "" : `; defenses broken: ${entry.broken}`);
    }
    slot("difference").textContent = points(a.mean - b.mean, 2);
    slot("interval").textContent = `${points(low, 2)} to ${points(high, 2)}`;
    slot("verdict").textContent = verdict(a, b, low, high);
    const gap = (name) => a.defenses[name].robust - b.defenses[name].robust;
    const names = [...titles.keys()].sort((x, y) => gap(x) - gap(y));
    view.querySelector("tbody").replaceChildren(...names.map((name) => row(name, a.defenses[name], b.defenses[name])));
    slot("body").hidden = false;
    advboard.draw(view.querySelector(".ab-plot"), figure(a, b, names));
  }

  let latest;
  async function update(ids) {
    latest = ids;
    for (const link of document.querySelectorAll(".ab-subsets a")) link.search = location.search;
    if (!ids) return void (slot("body").hidden = true);
    try {
      const pair = await Promise.all(ids.map(load));
      if (ids === latest) show(...pair);
    } catch (error) {
      slot("verdict").textContent = error.message;
      slot("body").hidden = true;
    }
    slot("verdict").hidden = false;
  }

  [form.elements.a, form.elements.b].forEach((picker, side) => {
    picker.append(...advboard.choices.map(([id, label], at) => new Option(label, id, false, at === side)));
  });
  advboard.pair(form, slot("verdict"), update, advboard.absent);
})();
