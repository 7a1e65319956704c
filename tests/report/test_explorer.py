"""The report's script, in a real browser."""

import csv
import dataclasses
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
import synthetic
from PIL import Image
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax.data.record import Subset
from causal_jax.results import thumbnails

expect = pytest.importorskip("playwright.sync_api").expect
HOSTILE = '</script><img src=x onerror="window.hacked=1">'
pytestmark = pytest.mark.filterwarnings("ignore::causal_jax.errors.DataWarning")


@pytest.fixture(scope="module")
def run(tmp_path_factory, browser):
    """Patients with two images each, a test split, and names that could do harm."""
    home, data = tmp_path_factory.mktemp("explored"), synthetic.scenes((0.88,), each=180, signal=7)
    with (home / "scenes.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["path", "label", "split", "patient", "ground", "age", HOSTILE])
        for row, image in enumerate(data.inputs):
            Image.fromarray(image).save(home / (name := f'=secret,"{row}".png'))
            split, label = "train" if row // 2 % 4 else "test", ["cat", HOSTILE][data.labels[row]]
            table.writerow(
                [name, label, split, row // 2, data.columns["ground"][row], row % 90, row % 2]
            )
    options = {
        "backbone": str(write_tiny_backbone(home / "tiny", "dinov2")),
        "size": 48,
        "trials": 1,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAUSAL_JAX_CACHE", str(home / "cache"))
        causal_jax.fit(
            home / "scenes.csv",
            out=home / "run",
            by="ground",
            then=causal_jax.write_report,
            **options,
        )
    return home / "run"


def visit(page, run, view=""):
    page.goto((run / "report.html").as_uri() + view)
    page.wait_for_selector("#grid li")


def figures(page, examples):
    expect(page.locator("#figures")).to_contain_text(re.compile(f"^{examples} example"))
    text = page.locator("#figures").inner_text().replace("95% interval", "")
    return [float(number) / 100 for number in re.findall(r"\d+\.\d", text)]


def test_links_lead_to_the_reports_own_figures_and_the_address_keeps_the_view(page, run):
    test = json.loads((run / "summary.json").read_text())["test"]
    visit(page, run)
    page.select_option("[name=split]", "test")
    expected = [x for name, ends in test["intervals"].items() for x in (test[name], *ends)]
    assert figures(page, test["examples"]) == pytest.approx(expected, abs=6e-4)
    for group in test["groups"]:
        page.get_by_role("link", name=group["name"], exact=True).click()
        expected = [group[key] for key in ("accuracy", "low", "high")]
        assert figures(page, group["examples"]) == pytest.approx(expected, abs=6e-4)
    page.locator("a[href*='answer=']").first.click()
    right = test["confusion"][0][0]
    assert figures(page, right)[0] == 1
    page.reload()
    figures(page, right)
    page.go_back()
    figures(page, group["examples"])
    expect(page.locator("select[name='column:ground']")).to_have_value(group["condition"])


def test_a_finding_a_range_and_an_order_agree_with_the_table(page, run):
    rows = pyarrow.parquet.read_table(run / "examples.parquet").to_pylist()
    name = json.loads((run / "summary.json").read_text())["shortcuts"][0]["name"]
    visit(page, run, f"#misleads={name}&sort=against:{name}")
    figures(page, sum(row[f"conflicts:{name}"] for row in rows))
    first = page.locator("#grid img").first
    support = {row["name"]: row[f"support:{name}"] for row in rows}
    assert support[first.get_attribute("alt")] == pytest.approx(min(support.values()), abs=0.01)
    assert first.evaluate("image => image.decode().then(() => image.naturalWidth)") == 48
    visit(page, run, "#column:age=40..60")
    figures(page, sum(40 <= int(row["column:age"]) <= 60 for row in rows))
    page.fill("[name='column:age']", "70.. ")
    page.keyboard.press("Enter")
    figures(page, sum(int(row["column:age"]) >= 70 for row in rows))


def test_the_doubtful_labels_download_as_a_table(page, run):
    rows = pyarrow.parquet.read_table(run / "examples.parquet").to_pylist()
    visit(page, run, "#result=wrong")
    with page.expect_download() as download:
        page.click("#save-view")
    found = list(csv.DictReader(download.value.path().read_text("utf-8").splitlines()))
    doubts = [float(row["label_doubt"]) for row in found]
    expected = sorted(
        (row["label_doubt"] for row in rows if row["label_doubt"] > 0.5), reverse=True
    )
    assert doubts == pytest.approx(expected, abs=1e-3)
    assert all(row["path"].startswith("'=secret") for row in found)


def test_the_page_keeps_its_place(page, run):
    visit(page, run, "#label=cat")
    page.click("#more")
    assert page.evaluate("document.activeElement === grid.children[60].firstElementChild")
    page.reload()
    expect(page.locator("#grid li")).to_have_count(120)
    page.locator(".card").nth(70).click()
    place = page.evaluate("scrollY")
    page.keyboard.press("Escape")
    page.wait_for_url(lambda url: "open=" not in url)
    assert page.evaluate("scrollY") == place > 0
    page.click("#clear")
    assert page.evaluate("scrollY") > 0
    page.go_back()
    expect(page.locator("#detail")).to_be_hidden()


def test_a_mistake_is_explained_by_a_real_swap_by_keyboard_on_a_phone(page, run):
    rows = pyarrow.parquet.read_table(run / "examples.parquet").to_pylist()
    at, row = next((at, r) for at, r in enumerate(rows) if r["swap:answer"] == r["label"])
    page.set_viewport_size({"width": 360, "height": 700})
    visit(page, run, f"#open={at}")
    expect(page.locator("#detail-title")).to_have_text(row["name"])
    expect(page.locator("#detail strong")).to_contain_text(f"({row['swap:confidence']:.0%})")
    assert page.locator("#detail img").count() == 2
    page.keyboard.press("Escape")
    page.locator(".card").first.focus()
    page.keyboard.press("Enter")
    expect(page.locator("#detail")).to_be_visible()
    page.keyboard.press("Escape")
    page.wait_for_url(lambda url: "open=" not in url)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator("img:not([alt])").count() == 0


def test_marks_survive_a_reload_can_be_undone_and_give_a_command_that_runs(page, run, command):
    rows = pyarrow.parquet.read_table(run / "examples.parquet").to_pylist()
    for ground, side in (("water", "with"), ("grass", "without")):
        visit(page, run, f"#mark=1&column:ground={ground}")
        figures(page, sum(r["column:ground"] == ground and r["split"] != "test" for r in rows))
        for at in range(10):
            page.locator(f".side[value={side}]").nth(at).click()
    expect(page.locator("#lacking")).to_have_text("That is enough.")
    page.locator(".side[value=without]").first.click()
    expect(page.locator("#lacking")).to_contain_text("Still wanted: 1 ")
    page.once("dialog", lambda question: question.accept())
    page.click("#unmark")
    page.click("#undo")
    page.click("#undo")
    page.reload()
    expect(page.locator(".side[aria-pressed=true]")).to_have_count(10)
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as("marks.csv")
    marks = list(csv.DictReader(Path("marks.csv").read_text().splitlines()))
    assert len(marks) == 20 and all(mark["path"].startswith("'=secret") for mark in marks)
    assert command(page.locator("#marking pre").inner_text().removeprefix("causal-jax"))[0] == 0
    summary = json.loads(Path(f"{run}-round-2/summary.json").read_text())
    assert [s["name"] for s in summary["shortcuts"] if s["asked"]] == ["examples:marks.csv"]


def test_two_tabs_and_two_cues_keep_their_own_marks(page, run):
    for at, tab in enumerate((page, other := page.context.new_page())):
        visit(tab, run, "#mark=1")
        tab.locator(".side[value=with]").nth(at).click()
    page.locator(".side[value=with]").nth(2).click()
    expect(other.locator(".side[aria-pressed=true]")).to_have_count(3)
    page.fill("#cue", "hair")
    page.keyboard.press("Enter")
    expect(page.locator(".side[aria-pressed=true]")).to_have_count(0)
    visit(other, run, "#marked=with")
    figures(other, 3)


def test_marks_work_where_storage_is_refused(page, run):
    page.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw 1; }})")
    visit(page, run, "#mark=1")
    page.locator(".side").first.click()
    expect(page.locator(".side[aria-pressed=true]")).to_have_count(1)
    expect(page.locator("#lacking")).to_contain_text("download them before you leave")


def test_the_first_screen_reads_without_a_script_and_prints_on_one_page(browser, run):
    page = browser.new_page(java_script_enabled=False, offline=True)
    page.goto((run / "report.html").as_uri())
    for part in (".headline", "#overview img", "#next .command"):
        assert page.locator(part).first.bounding_box()["y"] < 720
    assert len(re.findall(rb"/Type /Page\b", page.pdf())) == 1
    page.close()


def test_with_no_images_the_page_has_no_picture_and_no_name(page, run, command):
    shutil.copytree(run, "secret")
    assert command("report secret --no-images")[0] == 0
    visit(page, Path("secret").absolute(), "#open=1")
    expect(page.locator("#detail")).to_contain_text("Example 2")
    rows = page.evaluate(
        """() => new Response(
        new Blob([Uint8Array.from(atob(rows.textContent), c => c.charCodeAt(0))])
        .stream().pipeThrough(new DecompressionStream("gzip"))).text()"""
    )
    for text in (rows, page.content()):
        assert not re.search(r"secret|scenes\.csv|explored\d|image/jpeg|UklGR", text)
    assert "column:age" not in json.loads(rows)["facets"]


def test_features_get_the_same_page_and_its_figures_cover_rows_that_it_keeps_no_details_of(
    page, tmp_path, monkeypatch
):
    monkeypatch.setattr(thumbnails, "MAX_PICTURES", 50)
    data = synthetic.cued((0.9,), seed=1)
    data = dataclasses.replace(data, parts=np.where(np.arange(600) % 3, Subset.TRAIN, Subset.TEST))
    test = causal_jax.fit(
        data, out=tmp_path, method="erm-balanced", trials=1, then=causal_jax.write_report
    ).summary["test"]
    visit(page, tmp_path, "#split=test")
    expected = [x for name, ends in test["intervals"].items() for x in (test[name], *ends)]
    assert figures(page, 200) == pytest.approx(expected, abs=6e-4)
    page.locator(".card").first.click()
    expect(page.locator("#detail")).to_contain_text("pointed to the wrong class")
