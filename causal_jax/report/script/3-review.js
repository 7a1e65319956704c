// The answers to the cards, which give the next command and review.json.

function startReview(section) {
  const { flags, starts, end, python, file } = JSON.parse(section.dataset.review);
  const buttons = [...document.querySelectorAll(".answers button")];
  const answers = () =>
    new Map(buttons.filter((button) => button.ariaPressed === "true").map(({ name, value }) => [name, value]));

  function show() {
    const given = answers();
    const left = Object.keys(flags).length - given.size;
    const removes = [...given.values()].includes("ignore");
    const words = [...given].map(([name, answer]) => flags[name][answer]);
    const then = starts ? "Run this:" : "Download review.json, and run this with your data:";
    $("progress").textContent = left ? `${counted(left, "card")} to answer.` : `All are answered. ${then}`;
    section.querySelector("pre").textContent = starts ? [starts[Number(removes)], ...words, end].join(" ") : python;
    section.querySelector(".command").hidden = left > 0;
  }

  for (const button of buttons) {
    button.parentElement.hidden = false;
    button.onclick = () => {
      for (const other of button.parentElement.children) other.ariaPressed = other === button;
      section.classList.add("started");
      show();
    };
  }
  $("save-review")?.addEventListener("click", () => {
    const cues = file.cues.map((cue) => ({ ...cue, answer: answers().get(cue.name) ?? cue.answer }));
    download("review.json", JSON.stringify({ ...file, cues }));
  });
  section.hidden = false;
  show();
}

if ($("answered")) startReview($("answered"));
