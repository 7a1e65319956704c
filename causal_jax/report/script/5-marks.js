// Marking examples on either side of a cue, for --ignore examples:marks.csv.

const SIDES = ["with", "without"];
const WANTED = 5;

/** They are kept in the browser, for every report on the same data. */
class Marks {
  constructor(table) {
    this.table = table;
    this.key = `causal-jax-marks:${$("marking").dataset.key}`;
    this.sides = new Map(JSON.parse(localStorage.getItem(this.key)));
    this.earlier = [];
    this.rows = new Map(table.names.map((name, row) => [name, row]));
    $("undo").onclick = () => this.keep(this.earlier.pop());
    $("unmark").onclick = () => this.change((sides) => sides.clear());
    $("download").onclick = () => this.download();
    this.show();
  }

  buttons(row) {
    const name = this.table.names[row];
    return SIDES.map((side) => {
      const onclick = () => this.change((sides) => (sides.get(name) === side ? sides.delete(name) : sides.set(name, side)));
      const button = make("button", { type: "button", className: "side", value: side, name, onclick }, side);
      button.ariaLabel = `${name}: ${side} the cue`;
      button.ariaPressed = this.sides.get(name) === side;
      return button;
    });
  }

  change(edit) {
    const sides = new Map(this.sides);
    edit(sides);
    this.earlier.push(this.sides);
    this.keep(sides);
  }

  keep(sides) {
    this.sides = sides;
    localStorage.setItem(this.key, JSON.stringify([...sides]));
    this.show();
  }

  /** A mark from another report may be of an example that this run can't train on. */
  usable() {
    return [...this.sides].filter(([name]) => this.table.markable[this.rows.get(name)]);
  }

  show() {
    const { table } = this;
    const counts = table.classes.map(() => SIDES.map(() => 0));
    for (const [name, side] of this.usable()) counts[table.label[this.rows.get(name)]][SIDES.indexOf(side)]++;
    const wanted = Math.ceil((2 * WANTED) / counts.length);
    const lacking = counts.slice(0, 2 * WANTED).flatMap((own, at) => SIDES.flatMap((side, i) =>
      (own[i] < wanted ? [`${wanted - own[i]} ${table.className(at)} ${side} it`] : [])));
    const lines = counts.map((own, at) => [table.className(at), ...own.map(String)]);
    $("counts").replaceChildren(makeTable(["Marked", ...SIDES], lines.slice(0, 2 * WANTED)));
    $("lacking").textContent = lacking.length ? `Still wanted: ${lacking.join(", ")}.` : "That is enough.";
    $("undo").disabled = !this.earlier.length;
    $("unmark").disabled = $("download").disabled = !this.usable().length;
    for (const button of document.querySelectorAll(".side")) {
      button.ariaPressed = this.sides.get(button.name) === button.value;
    }
  }

  download() {
    // An apostrophe keeps a spreadsheet from running a name as a formula.
    const cell = (text) => `"${text.replace(/^(?=[=+\-@\t\r])/, "'").replaceAll('"', '""')}"`;
    const lines = ["path,side", ...this.usable().map(([name, side]) => `${cell(name)},${side}`)];
    const file = new Blob([lines.join("\n") + "\n"], { type: "text/csv" });
    make("a", { href: URL.createObjectURL(file), download: "marks.csv" }).click();
  }
}
