"""A notebook shows the report itself, and data in memory goes wherever a path does."""

import html
import pickle
import re
import shutil

import numpy as np
import pyarrow as pa
import pytest
import synthetic

import causal_jax

pytestmark = pytest.mark.filterwarnings("ignore::causal_jax.errors.DataWarning")
DATA = synthetic.cued((0.9,))
NAMES = [f"scan-{row}" for row in range(len(DATA))]
TABLE = pa.table(
    {"features": list(DATA.inputs), "path": NAMES, "cue": DATA.columns["cue"]}
    | {"label": np.array(DATA.classes)[DATA.labels]}
)


@pytest.fixture(scope="module")
def model():
    return causal_jax.fit(TABLE, trials=1)


def page_in(result):
    return html.unescape(html.unescape(re.search('srcdoc="(.*?)"', result._repr_html_(), re.S)[1]))


def test_a_fit_shows_its_report_and_advises_a_call_that_runs(model, tmp_path):
    page = page_in(model)
    assert "column:cue" in page and "--accept NAME" not in page and "causal-jax fit" not in page
    call = re.search(r"causal_jax\.fit\(…, ignore=\[.*?\], accept=\[.*?\]\)", page)[0]
    call = call.replace("…", "TABLE, trials=1, out=tmp_path").replace("=[", "=['column:cue', ", 1)
    again = eval(call)
    assert "removed" in page_in(again) and "removed" in page_in(causal_jax.load(tmp_path))
    assert not (tmp_path / "report.html").exists()


def test_a_pickle_leaves_the_report_behind(model):
    assert model.report and pickle.loads(pickle.dumps(model.report)) is None


def test_the_other_commands_take_a_table(model, tmp_path):
    said = model.predict(TABLE)
    assert said.paths == NAMES
    np.testing.assert_array_equal(said.probabilities, model.predict(DATA.inputs).probabilities)
    audit = causal_jax.audit(TABLE, predictions={"path": NAMES, "prediction": said.labels})
    assert audit.test.accuracy == pytest.approx((said.labels == TABLE["label"].to_numpy()).mean())
    assert "causal_jax.audit(…" in page_in(audit)
    other = synthetic.cued((0.5,), each=40, seed=1)
    new = pa.table({"features": list(other.inputs), "label": np.array(DATA.classes)[other.labels]})
    assert causal_jax.evaluate(model, new).accuracy == causal_jax.evaluate(model, other).accuracy
    assert causal_jax.site(model, new) == causal_jax.site(model, other.inputs)
    adapted = causal_jax.adapt(model, new, out=tmp_path / "there")
    assert adapted.summary["adaptation"] == causal_jax.adapt(model, other).summary["adaptation"]
    assert "<iframe" not in adapted._repr_html_()
    np.testing.assert_array_equal(*(causal_jax.score(d, segments=3).pns for d in (new, other)))


def test_the_page_works_inside_its_frame(model, tmp_path):
    sync_api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on the PATH")
    (notebook := tmp_path / "notebook.html").write_text(model._repr_html_(), "utf-8")
    with sync_api.sync_playwright() as playwright:
        flags = ["--no-first-run", "--disable-background-networking", "--disable-gpu"]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        page, errors = browser.new_context(offline=True).new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(notebook.as_uri())
        frame = page.frame_locator("iframe")
        frame.get_by_role("link", name="The examples", exact=True).click()
        before = frame.locator("#figures").inner_text()
        frame.locator("[name=label]").select_option("cat")
        sync_api.expect(frame.locator("#figures")).not_to_have_text(before, use_inner_text=True)
        assert page.url == notebook.as_uri() and not errors
