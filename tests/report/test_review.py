"""From a first report to `clear` by pressing buttons, and links that open what they counted."""

import dataclasses
import json
import re
from pathlib import Path

import numpy as np
import pytest
import synthetic
from conftest import slow_but_for
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax.data.record import Subset

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.filterwarnings("ignore::causal_jax.errors.DataWarning")
TASKS = {
    "a stamp, on a phone": (synthetic.stamped(1.0), "mark", 360),
    "the background": (synthetic.scenes(), "background", 1200),
    "clean images": (synthetic.stamped(0.5, signal=40), None, 1200),
}


def verdict(page, run):
    page.goto(Path(run, "report.html").absolute().as_uri())
    return page.locator("#overview").get_attribute("class")


@pytest.mark.parametrize("task", slow_but_for(TASKS, "a stamp, on a phone"))
def test_a_review_ends_in_two_rounds(page, command, task):
    data, cue, width = TASKS[task]
    synthetic.write_folder(Path("d"), data)
    write_tiny_backbone(Path("tiny"), "dinov2")
    page.set_viewport_size({"width": width, "height": 740})
    line = "fit d --backbone tiny --size 48 --trials 1 --out run"
    for _ in range(3):
        assert command(line)[0] == 0
        if verdict(page, run := line.split()[-1]) == "clear":
            break
        for card in page.locator(".answers").all():
            is_the_cue = card.locator("button").first.get_attribute("name") == cue
            card.get_by_text("It should not" if is_the_cue else "It should count").click()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        line = page.locator("#answered pre").inner_text().removeprefix("causal-jax")
    expect(page.locator("#next")).to_contain_text("You are done")
    expect(page.locator("#next pre")).to_be_in_viewport()
    shortcuts = json.loads(Path(run, "summary.json").read_text())["shortcuts"]
    assert [(s["name"], s["removed"]) for s in shortcuts] == [(cue, True)] * bool(cue)


def test_the_downloaded_review_gives_the_answers(page, tmp_path):
    fit = {"method": "erm-balanced", "trials": 1, "then": causal_jax.write_report}
    causal_jax.fit(data := synthetic.cued((0.9,), each=700, seed=1), out=tmp_path, **fit)
    assert verdict(page, tmp_path) == "shortcut"
    for button in page.locator(".cue:has(.question) button[value=accept]").all():
        button.click()
    with page.expect_download() as download:
        page.click("#save-review")
    causal_jax.fit(data, review=download.value.path(), out=tmp_path / "next", **fit)
    assert verdict(page, tmp_path / "next") == "clear"


@pytest.mark.parametrize("kind", ["fit", "removal", "evaluate", "audit", "score"])
def test_every_link_opens_what_it_counted(page, tmp_path, kind):
    data, out = synthetic.cued((0.9, 0.9), each=200, seed=1), tmp_path / "run"
    data = dataclasses.replace(data, parts=np.where(np.arange(800) % 3, Subset.TRAIN, Subset.TEST))
    fit = {"method": "erm-balanced", "trials": 1, "by": "cue"}
    if kind == "audit":
        said = np.array(data.classes)[1 * (data.inputs[:, :2].sum(axis=1) > 0)]
        rows = "".join(f"{row},{answer}\n" for row, answer in enumerate(said))
        (table := tmp_path / "answers.csv").write_text(f"path,label\n{rows}")
        causal_jax.audit(data, predictions=table, by="cue", out=out)
    elif kind == "evaluate":
        causal_jax.evaluate(causal_jax.fit(data, **fit), data, by="cue", out=out)
    elif kind == "score":
        causal_jax.score(data, segments=2, out=out)
    else:
        causal_jax.fit(data, ignore=["column:cue"] * (kind == "removal"), out=out, **fit)
    causal_jax.write_report(out)
    verdict(page, out)
    page.wait_for_selector("#grid li")
    for link in (links := page.locator("a[href^='#'][href*='=']").all()):
        text = link.inner_text()
        counts = re.findall(r"(?<![\w=])\d+(?![\d%])", text.replace(",", ""))
        if link.evaluate("a => a.parentElement.tagName") == "TH":
            counts = [link.evaluate("a => a.closest('tr').lastElementChild.textContent")]
        link.evaluate("a => a.click()")
        expected = f"^{counts[0]} examples?, " + (f"{counts[1]} right" if counts[1:] else "")
        expect(page.locator("#figures"), text).to_contain_text(re.compile(expected))
    assert links
