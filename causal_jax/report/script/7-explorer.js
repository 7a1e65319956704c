// The grid of examples, with its controls and its figures.

const PAGE = 60;

class Explorer {
  constructor(table) {
    this.table = table;
    this.filters = filtersOf(table);
    this.orders = ordersOf(table);
    this.marks = $("marking") && new Marks(table, () => this.draw(currentView()));
    if (this.marks) {
      const test = (side) => (row) => this.marks.sides.get(table.names[row]) === side;
      this.filters.push({ key: "marked", title: "Marked", choices: SIDES.map((side) => [side, side]), test });
      $("mark").onclick = () => this.go({ mark: currentView().has("mark") ? "" : 1 });
    }
    const orders = [...this.orders].slice(1).map(([key, [title]]) => [key, title]);
    const sort = { key: "sort", title: "Order", choices: orders, unset: this.orders.get("")[0] };
    this.controls = [...this.filters, sort].map((each) => this.control(each));
    $("controls").append(...this.controls.map((control) => control.parentElement));
    $("clear").onclick = () => this.go(Object.fromEntries(this.filters.map(({ key }) => [key, ""])));
    $("more").onclick = () => this.showMore();
    $("save-view")?.addEventListener("click", () => this.save());
    $("detail").onclose = () => this.close();
    $("explorer").hidden = false;
    addEventListener("popstate", () => this.show());
    for (const link of document.querySelectorAll("a[href^='#'][href*='=']")) {
      link.addEventListener("click", () => setTimeout(() => this.arrive()));
    }
    this.show();
    if (currentView().size) this.arrive();
  }

  control({ key, title, choices, unset = "any" }) {
    const control = choices
      ? make("select", {}, ...[["", unset], ...choices].map(([value, text]) => make("option", { value }, text)))
      : make("input", { type: "search", placeholder: "a value, or 40..60" });
    make("label", {}, title, Object.assign(control, { name: key, onchange: () => this.go({ [key]: control.value.trim() }) }));
    return control;
  }

  /** A new view is a new step in the browser's history, and the page stays where it is. */
  go(changes) {
    const opens = "open" in changes;
    history.pushState({ opens }, "", addressWith(opens ? changes : { ...changes, shown: "" }));
    this.show();
  }

  /** Closing an example undoes the step that opened it, so that Back does not open it again. */
  close() {
    if (!currentView().has("open")) return;
    history.state?.opens ? history.back() : history.replaceState(null, "", addressWith({ open: "" }));
  }

  arrive() {
    $("explorer").scrollIntoView();
    $("figures").focus({ preventScroll: true });
  }

  show() {
    const view = currentView();
    const open = view.get("open");
    const filters = String(new URLSearchParams([...view].filter(([key]) => key !== "open" && key !== "shown")));
    if (this.drawn !== filters) this.draw(view);
    this.drawn = filters;
    if (this.table.rows[open] === undefined) return $("detail").close();
    $("explained").replaceChildren(...explain(this.table, Number(open)));
    if (!$("detail").open) $("detail").showModal();
  }

  draw(view) {
    const { table } = this;
    this.marking = Boolean(this.marks) && view.has("mark");
    const tests = this.filters.filter(({ key }) => view.get(key)).map(({ key, test }) => test(view.get(key)));
    if (this.marking) tests.push((row) => table.markable[row]);
    const rows = table.rows.filter((row) => tests.every((test) => test(row)));
    this.rows = sortedBy(rows, (this.orders.get(view.get("sort")) ?? this.orders.get(""))[1]);
    if (this.marking) this.rows = classesInTurn(this.rows, table);
    for (const control of this.controls) control.value = view.get(control.name) ?? "";
    if (this.marks) [$("marking").hidden, $("mark").ariaPressed] = [!this.marking, this.marking];
    $("figures").textContent = this.figures(rows);
    $("grid").replaceChildren();
    this.extend(Number(view.get("shown")) || PAGE);
  }

  figures(rows) {
    if (!rows.length) return "No example passes these filters.";
    const { label, answer, unit } = this.table;
    const standsFor = (row) => this.table.weight?.[row] ?? 1;
    const right = rows.map((row) => Number(label[row] === answer[row]));
    const units = unit && rows.map((row) => unit[row]);
    const sizes = [];
    for (const row of rows) sizes[label[row]] = (sizes[label[row]] ?? 0) + standsFor(row);
    const told = (weight) => {
      const { value, low, high } = rate(right, rows.map(weight), units);
      return `${percent(value)} (95% interval: ${(100 * Math.max(low, 0)).toFixed(1)} to ${(100 * high).toFixed(1)})`;
    };
    const balanced = sizes.filter(Boolean).length > 1
      ? `; with the classes weighted equally, ${told((row) => standsFor(row) / sizes[label[row]])}` : "";
    return `${counted(rows.length, "example")}, ${sum(right).toLocaleString("en")} right: ${told(standsFor)}${balanced}.`;
  }

  extend(shown) {
    $("grid").append(...this.rows.slice($("grid").childElementCount, shown).map((row) => this.card(row)));
    $("more").hidden = shown >= this.rows.length;
  }

  showMore() {
    const start = $("grid").childElementCount;
    this.extend(start + PAGE);
    history.replaceState(null, "", addressWith({ shown: start + PAGE }));
    $("grid").children[start].firstElementChild.focus();
  }

  save() {
    const { table } = this;
    const line = (row) => [
      table.nameOf(row), table.classes[table.label[row]], table.classes[table.answer[row]],
      table.doubt[row] / 1000, table.misledBy(row).join(" "),
    ];
    download("examples.csv", csv([["path", "label", "answer", "label_doubt", "misled_by"], ...this.rows.map(line)]));
  }

  card(row) {
    const { table } = this;
    const right = table.label[row] === table.answer[row];
    const said = right ? "✓ right" : `✗ called ${table.className(table.answer[row])}`;
    const face = table.picture(row)
      ? make("img", { src: table.picture(row), alt: table.nameOf(row) })
      : make("span", { className: "name" }, table.nameOf(row));
    const button = make("button", { type: "button", className: "card", onclick: () => this.go({ open: row }) },
      face, make("strong", {}, table.className(table.label[row])),
      `${said}, ${percent(table.confidence[row] / 1000, 0)}`);
    return make("li", { className: right ? "" : "wrong" }, button, ...(this.marking ? this.marks.buttons(row) : []));
  }
}

if ($("explorer")) readTable().then((table) => new Explorer(table));
