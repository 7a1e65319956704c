// One example, explained.

const ANSWERED_BY = [
  "",
  "The saved model trained on it, so this answer is from the same fit without it.",
  "This answer is from the model that was fitted without its domain.",
];
const SWAPS_SHOWN = 8;

function explain(table, row) {
  const picture = table.picture(row) && make("img", { src: table.picture(row), alt: table.nameOf(row) });
  const outline = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const likeliest = table.detail("likeliest", row) ?? [table.answer[row]];
  const chances = table.detail("chances", row) ?? [table.confidence[row]];
  const facts = Object.entries(table.facets)
    .map(([key, { levels, codes }]) => [key.replace(/^column:/, ""), levels[codes[row]]])
    .filter(([, value]) => value).map((pair) => pair.join(": "));
  const said = Object.entries(table.suspects).filter(([, { support }]) => support[row] !== null)
    .sort((a, b) => a[1].support[row] - b[1].support[row])
    .map(([name, own]) => [name, `${own.support[row]}%`, own.conflicts[row] ? "misleads" : "agrees"]);
  return [
    make("h3", { id: "detail-title" }, table.nameOf(row)),
    make("p", {}, `True class: ${table.classes[table.label[row]]}. ` +
      `Answer: ${table.classes[table.answer[row]]}. ${ANSWERED_BY[table.source[row]]}`),
    make("p", { className: "quiet" }, facts.join(" · ")),
    make("div", { className: "pair" },
      picture ? make("div", { className: "outlined" }, picture, outline) : null,
      makeTable(["Class", "Probability"], likeliest.map((at, i) => [table.className(at), percent(chances[i] / 1000)]))),
    ...swaps(table, row, outline),
    ...(table.detail("likeliest", row) ? [] : [make("p", {}, "To stay small, the page keeps no more of this example.")]),
    ...(said.length ? [
      make("h4", {}, "What each suspect alone says"),
      makeTable(["Suspect", "For the true class", "Here it"], said),
    ] : []),
  ];
}

function swaps(table, row, outline) {
  const [donor, without, left, alone] =
    ["donor", "without", "confidence", "alone"].map((name) => table.detail(name, row));
  if (donor === null) return [];
  const answer = table.answer[row];
  const masks = table.swapped.map((name) => maskOf(table, row, name));
  const present = table.swapped.map((_, at) => at).filter((at) => masks[at]?.includes(true) ?? true);
  const order = sortedBy(present, (at) => left[at]);
  const lines = order.map((at) => {
    const [name, mask] = [table.swapped[at], masks[at]];
    const trait = name.startsWith("trait:") && table.detail("traits", row)[name.slice(6)] / 10;
    return [
      mask ? make("button", { type: "button", title: "Outline it", onclick: () => draw(outline, mask) }, name) : name,
      mask ? `${percent(sum(mask) / mask.length)} of the image` : trait === false ? "" : trait.toFixed(1),
      without[at] === answer ? `stays, at ${left[at]}%` : `becomes ${table.className(without[at])}: necessary`,
      alone[at] === answer ? "stays: sufficient" : `becomes ${table.className(alone[at])}`,
    ];
  });
  const first = order.find((at) => masks[at]);
  if (first !== undefined) draw(outline, masks[first]);
  const header = ["Segment", "Value", "Swap it: the answer", "Swap all else: the answer"];
  const scrolled = (some) => make("div", { className: "scroll" }, makeTable(header, some));
  return [
    make("h4", {}, "What the answer rests on"),
    make("p", { className: "quiet" }, `Each part or trait is swapped with that of an average ${table.className(donor)}. ` +
      "The result is estimated from how the model's scores move with it in other examples." +
      (first === undefined ? "" : ` The picture outlines ${table.swapped[first]}; press a name for another.`)),
    scrolled(lines.slice(0, SWAPS_SHOWN)),
    ...(lines.length > SWAPS_SHOWN
      ? [make("details", {}, make("summary", {}, "The others"), scrolled(lines.slice(SWAPS_SHOWN)))] : []),
  ];
}

/** For each patch, whether it belongs to the segment. Null if that is not made of patches. */
function maskOf(table, row, name) {
  const map = table.detail("parts", row);
  if (!map || name.startsWith("trait:")) return null;
  const parts = [...map].map((letter) => letter.charCodeAt(0) - "a".charCodeAt(0));
  return parts.map((part) => (name === "background" ? table.background[part] === 1 : name === `part:${part}`));
}

function draw(outline, mask) {
  const side = Math.sqrt(mask.length);
  let [dimmed, edge] = ["", ""];
  mask.forEach((inside, at) => {
    const [x, y] = [at % side, Math.floor(at / side)];
    if (!inside) dimmed += `M${x} ${y}h1v1h-1z`;
    if (x > 0 && inside !== mask[at - 1]) edge += `M${x} ${y}v1`;
    if (y > 0 && inside !== mask[at - side]) edge += `M${x} ${y}h1`;
  });
  outline.setAttribute("viewBox", `0 0 ${side} ${side}`);
  outline.setAttribute("aria-hidden", "true");
  outline.innerHTML = `<path d="${dimmed}" opacity=".5"/><path d="${edge}" stroke="#ffd600" stroke-width=".12"/>`;
}
