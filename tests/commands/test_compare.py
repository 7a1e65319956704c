"""`compare`, and what results show in a notebook."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest
import synthetic
from scipy import stats

import causal_jax
from causal_jax.data.record import Subset
from causal_jax.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::causal_jax.errors.DataWarning")
DATA = synthetic.cued((0.9,), each=750, seed=1)
DATA = dataclasses.replace(DATA, parts=np.where(np.arange(1500) % 3, Subset.TRAIN, Subset.TEST))
QUICK = {"method": "erm-balanced", "trials": 1, "by": "cue"}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The second reads the rows in another order."""
    home = tmp_path_factory.mktemp("secret")
    causal_jax.fit(DATA, out=home / "plain", **QUICK)
    causal_jax.fit(DATA.take(np.arange(1500)[::-1]), out=home / "<b>", ignore="column:cue", **QUICK)
    return home / "plain", home / "<b>"


@pytest.mark.parametrize("data", [None, DATA], ids=["tables", "data"])
def test_each_group_changes_as_a_paired_test_says(runs, data):
    found, test = (
        causal_jax.compare(*runs, data=data, by="cue"),
        DATA.take(DATA.listed(Subset.TEST)),
    )
    right = [causal_jax.load(run).probabilities(test).argmax(axis=1) == test.labels for run in runs]
    rows = (test.labels == 0) & (test.columns["cue"] == "0")
    [line] = [line for line in found.lines if line.name == "cat, cue=0"]
    assert [rate.value for rate in line.accuracy] == pytest.approx([r[rows].mean() for r in right])
    oracle = stats.ttest_rel(1.0 * right[1][rows], 1.0 * right[0][rows]).confidence_interval()
    assert (line.change[0].low, line.change[0].high) == pytest.approx(tuple(oracle), abs=2e-3)
    [change] = found.differences
    assert (change.went, change.came) == (["column:cue"], [])
    assert (change.mended, change.broken) == (
        (right[1] > right[0]).sum(),
        (right[1] < right[0]).sum(),
    )
    assert len(found.to_arrow()) == 500


def test_the_command_prints_a_table_and_writes_a_page_but_never_over_a_run(runs, command):
    code, shown = command(f"compare {runs[0]} {runs[1]} --out both")
    assert code == 0 and "column:cue, where it misleads" in shown
    page = Path("both/report.html").read_text(encoding="utf-8")
    assert "called dog → cat" in page and "<b>" not in page
    assert command("report both --no-images")[0] == 0
    assert "secret" not in Path("both/report.html").read_text(encoding="utf-8")
    assert "already exists" in command(f"compare {runs[0]} {runs[1]} --out both")[0]
    assert "holds a run" in command(f"compare {runs[0]} {runs[1]} --out {runs[0]} --overwrite")[0]
    assert "holds a comparison" in command("fit data.npz --out both --overwrite")[0]


def test_runs_that_share_no_honest_examples_are_refused(runs, tmp_path):
    causal_jax.fit(synthetic.cued((0.9,), seed=5), out=tmp_path / "other", method="lda")
    seen = DATA.take(causal_jax.load(runs[0]).to_arrow()["split"].to_numpy() == "training")
    for data, message in ((None, "none of them trained on"), (seen, "nothing honest")):
        with pytest.raises(InputError, match=message):
            causal_jax.compare(runs[0], tmp_path / "other", data=data)
    old = shutil.copytree(Path(__file__).parents[1] / "formats/v2/fit", tmp_path / "old")
    with pytest.raises(InputError, match="with --data"):
        causal_jax.compare(runs[0], old)
    with pytest.raises(InputError, match="two or more"):
        causal_jax.compare(runs[0], runs[0])


def test_every_result_shows_itself_in_a_notebook_and_gives_its_table(runs, tmp_path):
    (table := tmp_path / "answers.csv").write_text(
        "path,label\n"
        + "".join(f"{n},{DATA.classes[label]}\n" for n, label in enumerate(DATA.labels))
    )
    results = {
        "Verdict: shortcut": (causal_jax.load(runs[0]), 1500),
        "Classes weighted equally": (causal_jax.evaluate(runs[0], DATA), 500),
        "Verdict:": (causal_jax.audit(DATA, predictions=table), 500),
        "&lt;b&gt;": (causal_jax.compare(*runs), 500),
        "PNS": (causal_jax.score(DATA, segments=3), 3),
    }
    for words, (result, rows) in results.items():
        assert words in result._repr_html_() and "<b>" not in result._repr_html_()
        assert len(result.to_arrow()) == rows
