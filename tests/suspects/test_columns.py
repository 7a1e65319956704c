"""Columns and marked examples, as users really give them."""

import dataclasses

import numpy as np
import pytest
import synthetic

import causal_jax
from causal_jax.errors import DataWarning, InputError

DATA, FAIR = synthetic.cued((0.92,), each=900, seed=1), synthetic.cued((0.5,), each=500, seed=2)
CUE = DATA.columns["cue"].astype(int)
MARKED = np.concatenate(
    [
        np.flatnonzero((DATA.labels == label) & (side == CUE))[:5]
        for label in (0, 1)
        for side in (0, 1)
    ]
)
BARE = dataclasses.replace(DATA, columns={}, paths=np.array([f"d/é {n}.png" for n in range(1800)]))


def fit(data=BARE, columns=None, **options):
    data = dataclasses.replace(data, columns=columns or {})
    return causal_jax.fit(data, method="erm-balanced", trials=1, **options)


def worst(model):
    return causal_jax.evaluate(model, FAIR, by="cue").worst_group.accuracy


def marks(folder, rows=MARKED, header="path,side", comma=","):
    lines = [f"d/é {row}.png{comma}{['plain', 'ruler'][CUE[row]]}" for row in rows]
    (file := folder / "marks.csv").write_text("\n".join([header, *lines]), encoding="utf-8")
    return f"examples:{file}"


def test_numbers_are_examined_and_identifiers_and_the_class_again_are_passed_over():
    rng, rows = np.random.default_rng(0), np.arange(len(DATA))
    columns = {
        "age": np.where(
            rows % 50, (30 + 30 * CUE + rng.integers(25, size=len(rows))).astype(str), "n/a"
        ),
        "dx": np.array([["nv", "bkl"], ["mel", "bcc"]])[DATA.labels, rows % 2],
        "serial": rows.astype(str),
        "scan": np.char.add("s", (rows // 2).astype(str)),
    }
    summary = fit(columns=columns).summary
    assert [found["name"] for found in summary["shortcuts"]] == ["column:age"]
    assert summary["passed_over"].keys() == {"column:dx", "column:serial", "column:scan"}
    with pytest.raises(InputError, match="only repeats the class"):
        fit(columns=columns, ignore="column:dx")


def test_ten_examples_a_side_remove_the_cue_from_a_file_or_a_sparse_column(tmp_path):
    sparse = np.where(np.isin(np.arange(len(DATA)), MARKED), DATA.columns["cue"], "")
    assert worst(fit()) < 0.6
    assert worst(fit(ignore=marks(tmp_path))) > 0.75
    assert worst(fit(columns={"seen": sparse}, ignore="column:seen")) > 0.75


def test_a_file_saved_another_way_gives_the_same_model_and_a_changed_one_another(tmp_path):
    plain = fit(ignore=marks(tmp_path), out=tmp_path / "run")
    other = fit(ignore=marks(tmp_path, header="\ufeffPath;Side\n", comma=";"))
    assert synthetic.same_weights(plain.network, other.network)
    with pytest.raises(InputError, match="overwrite"):
        fit(ignore=marks(tmp_path, MARKED[1:]), out=tmp_path / "run")
    assert tmp_path.name.encode() not in (tmp_path / "run/model.safetensors").read_bytes()


def test_poor_marks_are_refused_or_warned_of(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        fit(ignore="examples:nowhere.csv")
    with pytest.raises(InputError, match="needs path and side"):
        fit(ignore=marks(tmp_path, header="path,colour"))
    with pytest.raises(InputError, match="5 examples of plain"):
        fit(ignore=marks(tmp_path, MARKED[:5]))
    with pytest.warns(DataWarning, match="only one class"):
        fit(ignore=marks(tmp_path, [*MARKED[:5], *MARKED[-5:]]))
    with pytest.warns(DataWarning, match="skipped 5 marks of no training example"):
        fit(BARE.take(np.delete(np.arange(1800), MARKED[::4])), ignore=marks(tmp_path))
