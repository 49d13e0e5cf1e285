// Sorting for every table; search, filters and further pages for a ranking. Without this, the tables are still whole.
(() => {
  const collator = new Intl.Collator("en", { numeric: true });
  const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

  // A value that has no column of its own, or null.
  function unseen(row, key) {
    return key === "team" ? (row.querySelector(".ab-team")?.textContent ?? "") : row.getAttribute(`data-${key}`);
  }

  function sortValue(row, column, key) {
    const text = column < 0 ? unseen(row, key) : row.cells[column].dataset.v;
    if (text === undefined) return row.cells[column].textContent;
    return text === "" || text === null ? null : Number.isFinite(Number(text)) ? Number(text) : text;
  }

  // Missing values go last in either direction, and ties keep the given order.
  function sorted(rows, column, sort) {
    const descending = sort.startsWith("-");
    const keyed = rows.map((row) => [sortValue(row, column, sort.replace(/^-/, "")), row]);
    keyed.sort(([a], [b]) => {
      if (a === null || b === null) return (a === null) - (b === null);
      const order = typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b);
      return descending ? -order : order;
    });
    return keyed.map(([, row]) => row);
  }

  // Makes buttons of the headings. Returns a function that orders rows; a sort is a key, with "-" for descending.
  function sortable(table, sort, changed) {
    const headings = [...table.tHead.rows[0].cells];
    const column = () => headings.findIndex((heading) => heading.dataset.key === sort.replace(/^-/, ""));
    const mark = () => {
      for (const heading of headings) heading.removeAttribute("aria-sort");
      headings[column()]?.setAttribute("aria-sort", sort.startsWith("-") ? "descending" : "ascending");
    };
    for (const heading of headings) {
      const button = document.createElement("button");
      button.type = "button";
      button.append(...heading.childNodes);
      heading.append(button);
      button.onclick = () => {
        sort = sort === heading.dataset.key ? `-${sort}` : heading.dataset.key;
        mark();
        changed(sort);
      };
    }
    mark();
    return (rows) => sorted(rows, column(), sort);
  }

  async function rowsOf(address) {
    const response = await fetch(address);
    if (!response.ok) throw new Error(`${address}: ${response.status}`);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const rows = [...page.querySelector(".ab-ranking tbody").rows];
    for (const link of page.querySelectorAll(".ab-ranking tbody a")) {
      link.setAttribute("href", new URL(link.getAttribute("href"), address));
    }
    return rows;
  }

  function ranking(box) {
    const [table, form, pager, more] = ["table", "form", ".ab-pager", ".ab-more"].map((s) => box.querySelector(s));
    const asked = new URLSearchParams(location.search);
    const [search, filters] = [form.querySelector("input"), [...form.querySelectorAll("select")]];
    const [total, step] = [Number(box.dataset.total), Number(box.dataset.pageRows)];
    let rows = [...table.tBodies[0].rows];
    let [sort, limit, loading] = [asked.get("sort") || "", Math.max(step, Number(asked.get("rows")) || 0), null];

    for (const field of [search, ...filters]) field.value = asked.get(field.name) || "";
    for (const filter of filters) if (filter.selectedIndex < 0) filter.selectedIndex = 0;
    const order = sortable(table, sort || "rank", (chosen) => {
      sort = chosen === "rank" ? "" : chosen;
      update();
    });

    // The other pages are fetched on first use. Where they cannot be, as from a folder, the page links remain.
    async function loadAll() {
      if (!pager || location.protocol === "file:") return;
      try {
        rows = (await Promise.all([...pager.querySelectorAll("a")].map((link) => rowsOf(link.href)))).flat();
        pager.hidden = true;
      } catch {
        loading = null;
      }
    }

    function matches(row) {
      const { id, model, defense } = row.dataset;
      const text = folded([...[...row.cells[1].childNodes].map((node) => node.textContent), id, model, defense].join(" "));
      const words = folded(search.value).split(/\s+/);
      const passes = (filter) => !filter.value || row.getAttribute(`data-${filter.name}`) === filter.value;
      return words.every((word) => text.includes(word)) && filters.every(passes);
    }

    async function update() {
      const fields = Object.fromEntries([search, ...filters].map((field) => [field.name, field.value]));
      advboard.remember({ sort, ...fields, rows: limit > step && limit });
      for (const link of document.querySelectorAll(".ab-subsets a")) link.search = location.search;
      await (loading ??= loadAll());
      const found = order(rows.filter(matches));
      table.tBodies[0].replaceChildren(...found.slice(0, limit));
      const ids = new Set(found.map((row) => row.dataset.id));
      for (const row of document.querySelectorAll(".ab-follows tr[data-entry]")) row.hidden = !ids.has(row.dataset.entry);
      const scope = rows.length < total ? `${rows.length} on this page` : total.toLocaleString("en");
      const key = sort.replace(/^-/, "");
      const by = unseen(rows[0], key) === null ? "" : `, by ${key}${key === sort ? "" : ", descending"}`;
      form.querySelector("output").value = `${found.length.toLocaleString("en")} of ${scope}${by}`;
      box.querySelector(".ab-none").hidden = found.length > 0;
      if (more) more.hidden = found.length <= limit;
    }

    form.hidden = false;
    form.oninput = update;
    form.onsubmit = (event) => event.preventDefault();
    more?.addEventListener("click", () => {
      limit += step;
      update();
    });
    // Back must return to the same place, though the rows that make the page so long arrive later.
    box.addEventListener("click", () => history.replaceState({ top: scrollY }, ""));
    if (sort || limit > step || [search, ...filters].some((field) => field.value)) {
      update().then(() => history.state?.top && scrollTo(0, history.state.top));
    }
  }

  const markCut = (box) => box.classList.toggle("ab-cut", box.scrollLeft + box.clientWidth < box.scrollWidth - 1);
  const resized = new ResizeObserver((changes) => changes.forEach(({ target }) => markCut(target)));
  for (const box of document.querySelectorAll(".ab-scroll")) {
    resized.observe(box);
    box.addEventListener("scroll", () => markCut(box), { passive: true });
  }
  for (const box of document.querySelectorAll(".ab-ranking")) ranking(box);
  for (const table of document.querySelectorAll(".ab-table")) {
    if (table.closest(".ab-ranking") || !table.querySelector("th[data-key]")) continue;
    const rows = [...table.tBodies[0].rows];
    const order = sortable(table, "", () => table.tBodies[0].replaceChildren(...order(rows)));
  }
})();
