// Marking examples on either side of a cue, for --ignore examples:FILE.csv.

const SIDES = ["with", "without"];
const WANTED = 5;

/** They are kept in the browser, for every report on the same data. If it refuses, the page keeps them. */
class Marks {
  constructor(table, onchange) {
    Object.assign(this, { table, onchange, cues: new Map(), earlier: [] });
    this.key = `causal-jax-cues:${$("marking").dataset.key}`;
    this.rows = new Map(table.names.map((name, row) => [name, row]));
    this.command = $("marking").querySelector("pre");
    this.template = this.command.textContent;
    $("undo").onclick = () => this.change(...this.earlier.pop(), false);
    $("unmark").onclick = () => confirm(`Remove every mark of “${this.cue}”?`) &&
      this.change(this.cue, [...this.sides.keys()].map((name) => [name, null]));
    $("download").onclick = () => download(`${this.cue}.csv`, csv([["path", "side"], ...this.usable()]));
    $("cue").onchange = () => (this.show(), onchange());
    addEventListener("storage", () => this.show());
    this.show();
  }

  get cue() {
    return $("cue").value.trim().replace(/[^\p{L}\p{N}]+/gu, "-") || "marks";
  }

  get sides() {
    return new Map(this.cues.get(this.cue));
  }

  buttons(row) {
    const name = this.table.names[row];
    return SIDES.map((side) => {
      const onclick = () => this.change(this.cue, [[name, this.sides.get(name) === side ? null : side]]);
      const button = make("button", { type: "button", className: "side", value: side, name, onclick }, side);
      button.ariaLabel = `${name}: ${side} the cue`;
      button.ariaPressed = this.sides.get(name) === side;
      return button;
    });
  }

  /** It reads the stored marks first, as another tab may have added to them. */
  change(cue, edits, undoable = true) {
    this.read();
    const sides = new Map(this.cues.get(cue));
    if (undoable) this.earlier.push([cue, edits.map(([name]) => [name, sides.get(name)])]);
    for (const [name, side] of edits) side ? sides.set(name, side) : sides.delete(name);
    this.cues.set(cue, [...sides]);
    this.stored(() => localStorage.setItem(this.key, JSON.stringify([...this.cues])));
    this.show();
  }

  read() {
    this.stored(() => (this.cues = new Map(JSON.parse(localStorage.getItem(this.key)))));
  }

  stored(use) {
    try {
      if (!this.refused) use();
    } catch {
      this.refused = true;
    }
  }

  /** A mark from another report may be of an example that this run can't train on. */
  usable() {
    return [...this.sides].filter(([name]) => this.table.markable[this.rows.get(name)]);
  }

  show() {
    this.read();
    const { table, sides } = this;
    const counts = table.classes.map(() => SIDES.map(() => 0));
    for (const [name, side] of this.usable()) counts[table.label[this.rows.get(name)]][SIDES.indexOf(side)]++;
    const wanted = Math.ceil((2 * WANTED) / counts.length);
    const lacking = counts.slice(0, 2 * WANTED).flatMap((own, at) => SIDES.flatMap((side, i) =>
      (own[i] < wanted ? [`${wanted - own[i]} ${table.className(at)} ${side} it`] : [])));
    const lines = counts.map((own, at) => [table.className(at), ...own.map(String)]);
    $("counts").replaceChildren(makeTable(["Marked", ...SIDES], lines.slice(0, 2 * WANTED)));
    $("lacking").textContent = (lacking.length ? `Still wanted: ${lacking.join(", ")}.` : "That is enough.") +
      (this.refused ? " This browser won't store marks, so download them before you leave." : "");
    $("cues-so-far").replaceChildren(...[...this.cues.keys()].map((value) => make("option", { value })));
    $("download").textContent = `Download ${this.cue}.csv`;
    this.command.textContent = this.template.replace("examples:marks.csv", `examples:${this.cue}.csv`);
    $("undo").disabled = !this.earlier.length;
    $("unmark").disabled = $("download").disabled = !this.usable().length;
    for (const button of document.querySelectorAll(".side")) button.ariaPressed = sides.get(button.name) === button.value;
  }
}
