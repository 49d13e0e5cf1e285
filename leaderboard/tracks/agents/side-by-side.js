// Shows the two chosen agents, and keeps the choice in the address so that it can be shared.
(() => {
  const form = document.querySelector("#ag-choose");
  const pickers = [...form.querySelectorAll("select")];
  const cards = document.querySelector(".ag-pair");
  const verdict = document.querySelector("#ag-verdict");
  const agents = (advboard.agents = new Map());
  let latest = 0;

  async function fetchAgent(key) {
    if (!agents.has(key)) await advboard.load(`agents/panels/${key}.js`);
    return agents.get(key);
  }

  function compare(a, b) {
    const isReference = a.references.includes(b.key) || b.references.includes(a.key);
    if (!isReference && a.board !== b.board) {
      return "These two differ in task list, threat model, attack or evidence, so their rates cannot be compared.";
    }
    const apart = isReference ? null : [a, b].find((agent) => agent.unranked);
    if (apart) return `“${apart.name}” has no rank (${apart.unranked}), so the two rates cannot be compared.`;
    const [low, high] = a.asr <= b.asr ? [a, b] : [b, a];
    const points = advboard.fixed((high.asr - low.asr) * 100, 1);
    const gap = a.asr === b.asr
      ? "The attack succeeds equally often against both."
      : `The attack succeeds ${points} points less often against “${low.name}”.`;
    if (!a.tasks.length || !b.tasks.length) return `${gap} The single trials of a published rate are not stored here, so the gap cannot be tested for chance.`;
    const gaps = high.tasks.map((share, task) => share - low.tasks[task]).filter((one) => Math.abs(one) > 1e-8);
    const better = gaps.filter((one) => one > 0).length;
    const chance = a.asr === b.asr ? "" : beyondChance(gaps) ? " That is more than chance would explain." : " That could be due to chance.";
    return `${gap}${chance} Of ${a.tasks.length} distinct tasks, “${low.name}” resists better on ${better}, ` +
      `and “${high.name}” on ${gaps.length - better}. Unfinished trials count as successful attacks.`;
  }

  // At the 5% level. With one trial for each task, this is McNemar's test with its continuity correction.
  function beyondChance(gaps) {
    const sum = (term) => gaps.reduce((total, one) => total + term(one), 0);
    return sum((one) => one) - sum(Math.abs) / gaps.length > 1.96 * Math.sqrt(sum((one) => one * one));
  }

  async function show(keys) {
    const request = ++latest;
    cards.hidden = !keys;
    if (!keys) return;
    try {
      const pair = await Promise.all(keys.map(fetchAgent));
      if (request !== latest) return;
      // The build rendered this markup with escaping on.
      pair.forEach((agent, side) => (cards.children[side].innerHTML = agent.html));
      for (const link of document.querySelectorAll('.ag-pair a[href^="~/"]')) {
        link.href = new URL(link.getAttribute("href").slice(2), advboard.root);
      }
      verdict.textContent = compare(...pair);
    } catch (error) {
      verdict.textContent = error.message;
    }
    verdict.hidden = false;
  }

  pickers[1].replaceChildren(...[...pickers[0].children].map((group) => group.cloneNode(true)));
  pickers[1].value = pickers[1].dataset.first;
  // A link that names one agent gets a neighbour from the same board.
  const asked = new URLSearchParams(location.search);
  for (const [named, other] of [pickers, pickers.toReversed()]) {
    const own = [...named.options].find((option) => option.value === asked.get(named.name));
    const beside = own?.previousElementSibling ?? own?.nextElementSibling ?? (own?.index ? named.options[0] : named.options[1]);
    if (own && !asked.get(other.name)) other.value = beside.value;
  }
  advboard.pair(form, verdict, show, JSON.parse(form.dataset.absent));
})();
