// What the other files share: the embedded table, and small helpers.

const $ = (id) => document.getElementById(id);
const percent = (share, digits = 1) => `${(100 * share).toFixed(digits)}%`;
const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

/** An element. Strings among the children become text, so no name can turn into markup. */
function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child !== null));
  return element;
}

function makeTable(header, rows) {
  const line = (cells, tag) => make("tr", {}, ...cells.map((cell, i) => make(i ? tag : "th", {}, cell)));
  const body = make("tbody", {}, ...rows.map((cells) => line(cells, "td")));
  return make("table", {}, make("thead", {}, line(header, "th")), body);
}

const webp = (text) => `data:image/webp;base64,${text}`;

function download(name, text) {
  make("a", { href: URL.createObjectURL(new Blob([text])), download: name }).click();
}

/** An apostrophe keeps a spreadsheet from running a name as a formula. */
function csv(rows) {
  const cell = (text) => `"${String(text).replace(/^(?=[=+\-@\t\r])/, "'").replaceAll('"', '""')}"`;
  return rows.map((row) => `${row.map(cell).join(",")}\n`).join("");
}

async function readTable() {
  const bytes = Uint8Array.from(atob($("rows").textContent), (c) => c.charCodeAt(0));
  const unzipped = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const found = await new Response(unzipped).json();
  const places = new Map(found.detailed.map((row, at) => [row, at]));
  const pictures = $("pictures").textContent.split(" ");
  return {
    ...found,
    rows: found.label.map((_, row) => row),
    detail: (name, row) => found.details[name]?.[places.get(row)] ?? null,
    picture: (row) => pictures[places.get(row)] && webp(pictures[places.get(row)]),
    misledBy: (row) => Object.keys(found.suspects).filter((name) => found.suspects[name].conflicts[row]),
    nameOf: (row) => found.names?.[row] ?? `Example ${row + 1}`,
    className: (at) => (/^\d+$/.test(found.classes[at]) ? "class " : "") + found.classes[at],
  };
}

for (const block of document.querySelectorAll(".command")) {
  const button = make("button", { type: "button" }, "Copy");
  button.onclick = async () => {
    getSelection().selectAllChildren(block.firstElementChild);
    await navigator.clipboard.writeText(block.firstElementChild.textContent);
    button.textContent = "Copied";
  };
  block.append(button);
}
