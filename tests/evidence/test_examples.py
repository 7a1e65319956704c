"""A summary's figures follow from `examples.parquet`, by scikit-learn and plain arithmetic."""

import dataclasses
import json

import numpy as np
import pyarrow.parquet
import pytest
import synthetic
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

import causal_jax
from causal_jax.data.record import Subset

DATA = synthetic.cued((0.95, 0.7), each=120)
DATA = dataclasses.replace(DATA, parts=np.tile([Subset.ANY] * 3 + [Subset.TEST], 120))


def read(folder):
    columns = pyarrow.parquet.read_table(folder / "examples.parquet").to_pydict()
    table = {name: np.fromiter(cells, object) for name, cells in columns.items()}
    return table, json.loads((folder / "summary.json").read_text())


def check_test(figures, table, rows, answer="answer"):
    truth, said = table["label"][rows].astype(str), table[answer][rows].astype(str)
    assert figures["confusion"] == confusion_matrix(truth, said).tolist()
    assert figures["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(truth, said))
    cells = np.char.add(truth, table["column:cue"][rows].astype(str))
    worst = min((truth == said)[cells == cell].mean() for cell in set(cells))
    assert figures["worst_group"]["accuracy"] == pytest.approx(worst)


def check_cost(shortcut, table):
    judged = np.not_equal(table["answer_judged"], None)
    right = (table["answer_judged"] == table["label"])[judged]
    conflicts = table[f"conflicts:{shortcut['name']}"][judged].astype(bool)
    labels, gaps, says = table["label"][judged], [], []
    for own in (labels == label for label in set(labels)):
        gaps.append(right[own & ~conflicts].mean() - right[own & conflicts].mean())
        says.append(min((own & conflicts).sum(), (own & ~conflicts).sum(), 30))
    assert shortcut["conflicts"] == conflicts.sum()
    cost = shortcut.get("remains", shortcut["cost"])
    assert cost["value"] == pytest.approx(np.average(gaps, weights=says))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    causal_jax.fit(DATA, out=folder, ignore="column:cue", by="cue", trials=1)
    return folder


def test_the_figures_of_a_fit(run):
    table, summary = read(run)
    assert table["row"].tolist() == list(range(len(DATA)))
    assert (table["column:cue"] == DATA.columns["cue"]).all()
    test = table["split"] == "test"
    check_test(summary["test"], table, test)
    check_test(summary["test_before"], table, test, "answer_before")
    check_cost(summary["shortcuts"][0], table)
    for domain in "ab":
        held, left = ((table["domain"] == domain) & s for s in (table["split"] == "held out", test))
        for figures, rows, ending in (("sources", held, ""), ("unseen", left, "_left_out")):
            right, found = table[f"answer{ending}"][rows] == table["label"][rows], summary[figures]
            assert found[domain]["accuracy"] == pytest.approx(right.mean())
            before = table[f"control{ending}:before"][rows].mean()
            assert found[domain]["controls"]["before"] == pytest.approx(before)


def test_the_saved_model_answers_no_row_that_it_trained_on_and_gives_those_probabilities(run):
    table = read(run)[0]
    answered = np.not_equal(table["answer"], None)
    assert (answered == (table["split"] != "training")).all()
    expected = causal_jax.load(run).predict(DATA.inputs[answered]).probabilities
    np.testing.assert_allclose(np.stack(table["probabilities"][answered]), expected, atol=1e-5)


def test_evaluate_and_audit_give_the_figures_of_the_fit(run, tmp_path):
    causal_jax.evaluate(run, DATA, by="cue", out=tmp_path / "evaluate")
    table, fitted = read(run)
    test = table["split"] == "test"
    lines = [
        f"{row},{said}" for row, said in zip(table["row"][test], table["answer"][test], strict=True)
    ]
    (answers := tmp_path / "answers.csv").write_text("\n".join(["path,label", *lines]))
    with pytest.warns(match="have no answer"):
        causal_jax.audit(DATA, predictions=answers, by="cue", out=tmp_path / "audit")
    for command in ("evaluate", "audit"):
        own, summary = read(tmp_path / command)
        check_test(summary["test"], own, slice(None))
        assert summary["test"]["groups"] == fitted["test"]["groups"]
        assert summary["test"]["intervals"] == fitted["test"]["intervals"]
    every = (each for key in ("shortcuts", "open", "cleared") for each in summary[key])
    check_cost(next(each for each in every if each["name"] == "column:cue"), own)


def test_a_mistake_in_features_is_named_by_its_row_in_the_data(run):
    table, summary = read(run)
    for mistake in summary["test"]["mistakes"]:
        row = int(mistake["path"].removeprefix("row "))
        assert (table["label"][row], table["answer"][row]) == (
            mistake["label"],
            mistake["predicted"],
        )
