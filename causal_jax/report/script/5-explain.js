// One example, explained.

const ANSWERED_BY = [
  "",
  "The saved model trained on it, so this answer is from the same fit without it.",
  "This answer is from the model that was fitted without its domain.",
];

function explain(table, row) {
  const likeliest = table.detail("likeliest", row) ?? [table.answer[row]];
  const chances = table.detail("chances", row) ?? [table.confidence[row]];
  const facts = Object.entries(table.facets)
    .map(([key, { levels, codes }]) => [key.replace(/^column:/, ""), levels[codes[row]]])
    .filter(([, value]) => value).map((pair) => pair.join(": "));
  const swap = table.swaps[row];
  const figure = (src, caption) => make("figure", {}, make("img", { src, alt: "" }), make("figcaption", {}, caption));
  return [
    make("h3", { id: "detail-title" }, table.nameOf(row)),
    make("p", {}, make("strong", {}, reason(table, row))),
    make("div", { className: "examples swap" },
      table.picture(row) ? figure(table.picture(row), `As it is: ${called(table, table.answer[row], table.confidence[row] / 1000)}`) : null,
      swap ? figure(webp(swap.picture), `With ${swap.suspect} swapped: ${calledOnceSwapped(table, swap)}`) : null),
    make("p", {}, `True class: ${table.classes[table.label[row]]}. ` +
      `Answer: ${table.classes[table.answer[row]]}. ${ANSWERED_BY[table.source[row]]}`),
    makeTable(["Class", "Probability"], likeliest.map((at, i) => [table.className(at), percent(chances[i] / 1000)])),
    make("p", { className: "quiet" }, facts.join(" · ")),
  ];
}

const called = (table, at, confidence) => `${table.className(at)} (${percent(confidence, 0)})`;
const calledOnceSwapped = (table, swap) => called(table, table.classes.indexOf(swap.answer), swap.confidence);

/** One sentence. It names a cause only if the model was asked, and its answer changed. */
function reason(table, row) {
  const [swap, truth] = [table.swaps[row], table.className(table.label[row])];
  const subject = (name) => table.subjects[name] ?? name;
  const misleading = table.misledBy(row).map(subject).join(" and ");
  if (table.label[row] === table.answer[row]) {
    return misleading ? `It is called right, though ${misleading} pointed to another class.` : "It is called right.";
  }
  if (swap?.answer === table.classes[table.label[row]]) {
    return `With ${subject(swap.suspect)} taken from a typical ${truth}, it is called ${calledOnceSwapped(table, swap)}.`;
  }
  if (swap) return `No single cue explains it: it stays wrong with ${subject(swap.suspect)} taken from a typical ${truth}.`;
  if (misleading) return `Here ${misleading} pointed to the wrong class. No swap was tried, so that may not be the cause.`;
  return "No single cue explains it: none that was found points to the wrong class here.";
}
