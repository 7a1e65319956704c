// The view: which examples are shown, and in what order. It is kept in the address.

const MOST_CHOICES = 60;
const DOUBTFUL = 900;

/** An address with no value in it is a link to a section. */
const currentView = () => new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");

function addressWith(changes) {
  const view = currentView();
  for (const [key, value] of Object.entries(changes)) value === "" ? view.delete(key) : view.set(key, value);
  return `#${view.size ? view : "explorer"}`;
}

/** Each has a `key` in the address, a `title`, any `choices`, and a `test` of rows for a value. */
function filtersOf(table) {
  const classes = table.classes.map((name, at) => [name, table.className(at)]);
  const byClass = (key, title) => ({
    key, title, choices: classes, test: (name) => (row) => table.classes[table[key][row]] === name,
  });
  const facets = Object.entries(table.facets).filter(([, facet]) => facet.levels.length > 1);
  const suspects = Object.keys(table.suspects).map((name) => [name, name]);
  return [
    byClass("label", "Class"),
    byClass("answer", "Answer"),
    {
      key: "result", title: "Result", choices: [["right", "right"], ["wrong", "wrong"]],
      test: (value) => (row) => (table.label[row] === table.answer[row]) === (value === "right"),
    },
    ...facets.map(([key, facet]) => facetFilter(key, facet)),
    ...(suspects.length ? [{
      key: "misleads", title: "Misled by", choices: suspects,
      test: (name) => (row) => table.suspects[name]?.conflicts[row],
    }, {
      key: "judged", title: "Cues were judged on it", choices: [["yes", "yes"], ["no", "no"]],
      test: (value) => (row) => Boolean(table.judged[row]) === (value === "yes"),
    }] : []),
    { key: "doubt", title: "Label", choices: [["high", "likely wrong"]], test: () => (row) => table.doubt[row] >= DOUBTFUL },
  ];
}

/** A column of numbers, or of many values, is typed: one of them, or a range such as 40..60 or 40.. */
function facetFilter(key, { levels, codes }) {
  const shown = levels.map((level) => level || "(blank)");
  const sorted = shown.toSorted((a, b) => a.localeCompare(b, "en", { numeric: true }));
  const number = (text) => parseFloat(text.replace(",", "."));
  const isTyped = levels.length > MOST_CHOICES || levels.filter((level) => number(level) > -Infinity).length > 5;
  return {
    key,
    title: { domain: "Domain", split: "Split" }[key] ?? key.replace("column:", ""),
    choices: isTyped ? null : sorted.map((level) => [level, level]),
    test(value) {
      const ends = value.split("..").map((end, at) => (end.trim() ? number(end) : (at ? 1 : -1) * Infinity));
      const passes = shown.map((level) =>
        level.trim() === value.trim() || (number(level) >= ends[0] && number(level) <= ends[1]));
      return (row) => passes[codes[row]];
    },
  };
}

/** For each order, its title and the number that it sorts by, the lowest first. */
function ordersOf(table) {
  const orders = new Map([
    ["", ["Surest mistakes first", (row) => -table.doubt[row]]],
    ["sure", ["Most confident first", (row) => -table.confidence[row]]],
    ["unsure", ["Least confident first", (row) => table.confidence[row]]],
  ]);
  for (const [name, { support }] of Object.entries(table.suspects)) {
    orders.set(`against:${name}`, [`${name}: most misleading first`, (row) => support[row] ?? Infinity]);
    orders.set(`for:${name}`, [`${name}: most typical first`, (row) => -(support[row] ?? -Infinity)]);
  }
  (table.details.traits?.find(Boolean) ?? []).forEach((_, at) => {
    for (const [end, sign] of [["low", 1], ["high", -1]]) {
      const value = (row) => sign * (table.detail("traits", row)?.[at] ?? sign * Infinity);
      orders.set(`${end}:trait:${at}`, [`trait:${at}: ${end} end first`, value]);
    }
  });
  return orders;
}

function sortedBy(rows, value) {
  return rows.map((row) => [value(row), row]).sort((a, b) => a[0] - b[0] || 0).map(([, row]) => row);
}

/** The first of each class, then the second of each, and so on. */
function classesInTurn(rows, table) {
  const seen = table.classes.map(() => 0);
  return sortedBy(rows, (row) => seen[table.label[row]]++);
}
