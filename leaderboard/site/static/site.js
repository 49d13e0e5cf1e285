"use strict";
// What the site's scripts share. Users' text is only ever set as textContent, or escaped for Plotly.
window.advboard = {
  root: new URL("../../", document.currentScript.src),

  load(path) {
    return new Promise((resolve, reject) => {
      const script = document.createElement("script");
      script.src = new URL(path, advboard.root);
      script.onload = resolve;
      script.onerror = () => reject(new Error(`${path} could not be loaded.`));
      document.head.append(script);
    });
  },

  // The one way of rounding, as `fixed` in formats.py: a half goes away from zero.
  fixed: (value, digits) => (value + Math.sign(value) * 1e-9).toFixed(digits),
  percent: (rate) => `${advboard.fixed(rate * 100, 1)}%`,

  // Two pickers, a and b, that follow the address. `show` gets their two ids, or null while either names nobody.
  // `absent` may say, by id, why an entry is not among the choices.
  pair(form, notice, show, absent = {}) {
    const [asked, pickers] = [new URLSearchParams(location.search), [form.elements.a, form.elements.b]];
    for (const picker of pickers) {
      const id = asked.get(picker.name);
      if (!id) continue;
      if ([...picker.options].some((option) => option.value === id)) picker.value = id;
      else picker.prepend(Object.assign(new Option(`${id} (not here)`, id, true, true), { disabled: true }));
    }
    // A link that names one entry gets a neighbour.
    const free = pickers.find((picker) => !asked.get(picker.name));
    if (free && pickers[0].value === pickers[1].value) {
      const [own] = free.selectedOptions;
      free.value = (own.previousElementSibling ?? own.nextElementSibling ?? own).value;
    }
    const update = () => {
      const missing = new Set(pickers.filter((picker) => picker.selectedOptions[0].disabled).map(({ value }) => value));
      const [a, b] = pickers.map(({ value }) => value);
      // The address always names the pair, so that a shared link shows the same two later.
      advboard.remember({ a, b });
      if (!missing.size && a !== b) return show([a, b]);
      const why = (id) => (Object.hasOwn(absent, id) ? absent[id] : "is not on this leaderboard: it was withdrawn, or the link is mistyped");
      show(null);
      const cause = [...missing].map((id) => `“${id}” ${why(id)}.`).join(" ") || "Both sides are the same entry.";
      notice.textContent = `${cause} Choose another to compare.`;
      notice.hidden = false;
    };
    form.addEventListener("change", update);
    form.hidden = false;
    update();
  },

  // Keeps a view's state in the address. Empty values are left out.
  remember(values) {
    const url = new URL(location);
    for (const [key, value] of Object.entries(values)) {
      if (value) url.searchParams.set(key, value);
      else url.searchParams.delete(key);
    }
    history.replaceState(history.state, "", url);
  },
};

for (const place of document.querySelectorAll(".ab-site")) place.textContent = advboard.root.href;

// A page that the menu does not list marks the line that it stands under.
{
  const under = document.querySelector(".ab-page")?.dataset.under;
  const links = under ? [...document.querySelectorAll(".md-nav--primary a.md-nav__link")] : [];
  links.find((link) => link.href === new URL(under, advboard.root).href)?.classList.add("md-nav__link--active");
}

// The theme leaves these unnamed, or out of a keyboard's reach.
document.querySelector(".md-search")?.setAttribute("aria-label", "Search");
addEventListener("load", () => {
  for (const box of document.querySelectorAll(".md-typeset pre > code, .md-typeset__scrollwrap")) {
    if (box.scrollWidth > box.clientWidth) box.tabIndex = 0;
  }
});
