"""The three verdicts, on features whose shortcuts the tests have planted."""

import dataclasses

import numpy as np
import pytest
import synthetic
from sklearn.metrics import roc_auc_score

import causal_jax
from causal_jax import Dataset, Head
from causal_jax.algorithms.linear import Objective
from causal_jax.data.record import Subset
from causal_jax.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::causal_jax.errors.DataWarning")


def world(n=3000, cues=(), gap=5.0, signal=2.2, named=False, seed=1):
    """Each cue agrees with the class as often as given. A rotation hides every axis."""
    rng, y = np.random.default_rng([seed, 7]), np.arange(n) % 2
    states = [np.where(rng.random(n) < agrees, y, 1 - y) for agrees in cues]
    z = rng.normal(size=(n, 12))
    z[:, 0] += signal * y
    for at, state in enumerate(states, 1):
        z[:, at] += gap * state
    columns = {f"cue{at}": state.astype(str) for at, state in enumerate(states)}
    return dataclasses.replace(Dataset.from_arrays(z @ TURN, y), columns=columns if named else {})


TURN = np.linalg.qr(np.random.default_rng(0).normal(size=(12, 12)))[0]


def fit(data, **options):
    return causal_jax.fit(data, **{"method": "erm-balanced", "trials": 1} | options)


def names(summary, key="shortcuts"):
    return sorted(each["name"] for each in summary[key])


def worst(model, cues=1):
    fair = world(cues=[0.5] * cues, named=True, seed=2)
    right = model.probabilities(fair).argmax(axis=1) == fair.labels
    cells = np.unique(
        np.column_stack([fair.labels, *fair.columns.values()]), axis=0, return_inverse=True
    )[1]
    return min(right[cells == cell].mean() for cell in np.unique(cells))


def test_clean_data_is_clear_once_its_question_is_answered_and_a_little_of_it_is_not():
    first = fit(data := world(2000, [0.5], named=True)).summary
    assert (first["verdict"], len(first["open"])) == ("unclear", 1)
    assert "column:cue0" in names(first, "cleared")
    assert fit(data, accept=names(first, "open")).summary["verdict"] == "clear"
    little = fit(world(90), accept=[f"trait:{at}" for at in range(8)]).summary
    assert little["verdict"] == "unclear" and "it takes 100" in little["gaps"][0]


def test_wrong_labels_are_no_shortcut_and_get_the_most_doubt():
    data, wrong = world(signal=7), np.random.default_rng(0).random(3000) < 0.05
    model = fit(dataclasses.replace(data, labels=data.labels ^ wrong))
    assert model.summary["shortcuts"] == []
    assert roc_auc_score(wrong, model.to_arrow()["label_doubt"].to_numpy()) > 0.99


def test_data_that_cannot_tell_a_class_from_a_cue_says_so_and_removes_nothing(tmp_path):
    data = world(1000, [1.0], named=True)
    for at, ignore in enumerate(((), "domain")):
        sited = Dataset.from_arrays(data.inputs, data.labels, data.columns["cue0"])
        summary = fit(sited, out=tmp_path / str(at), ignore=ignore).summary
        text = causal_jax.write_report(tmp_path / str(at))
        assert summary["verdict"] == "unclear" and "This data cannot tell the class" in text
        assert "More of the same examples would not help" in text
        assert not any(each["removed"] for each in summary["shortcuts"])


def test_a_review_holds_on_new_examples_and_fails_only_on_what_is_new(tmp_path):
    first = fit(data := world(cues=[0.9])).summary
    answers = {"ignore": names(first), "accept": names(first, "open")}
    assert fit(data, out=tmp_path, **answers).summary["verdict"] == "clear"
    review = tmp_path / "review.json"
    later = fit(world(cues=[0.9], seed=4), review=review)
    assert [each["removed"] for each in later.summary["shortcuts"]] == [True]
    assert worst(later) > 0.75
    assert fit(world(cues=[0.9, 0.9], seed=5), review=review).summary["verdict"] != "clear"


@pytest.mark.parametrize("text", ["", "[]", '{"format_version": 1, "cues": [{"name": 3}]}'])
def test_a_file_that_is_no_review_is_refused(tmp_path, text):
    (file := tmp_path / "review.json").write_text(text)
    with pytest.raises(InputError, match=r"review\.json"):
        fit(world(200), review=file)


def test_five_questions_are_asked_at_once_the_weightiest_first():
    data, rng = world(signal=3), np.random.default_rng(0)
    along = data.inputs @ TURN.T
    along[:, 1:8] += np.linspace(0.8, 2, 7) * data.labels[:, None]
    along[:, 0] = rng.normal(size=3000)
    columns = {f"c{at}": along[:, at].round(2).astype(str) for at in range(8)}
    summary = fit(dataclasses.replace(data.with_inputs(along), columns=columns)).summary
    asked = [each["name"] for each in summary["open"] if each["kind"] == "column"]
    assert len(summary["open"]) <= 5 and asked == sorted(asked, reverse=True) != []
    assert "column:c0" in names(summary, "cleared")


@pytest.mark.parametrize("seed", range(2))
def test_a_faint_cue_that_seldom_misleads_among_many_features_is_not_cleared(seed):
    rng, y = np.random.default_rng(seed), np.arange(6000) % 3
    state = np.where(rng.random(len(y)) < 0.96, y, (y + rng.integers(1, 3, len(y))) % 3)
    z = rng.normal(size=(len(y), 64))
    z[:, :6] += np.hstack([1.8 * np.eye(3)[y], 2 * np.eye(3)[state]])
    model = fit((z @ np.linalg.qr(rng.normal(size=(64, 64)))[0], y))
    assert model.summary["verdict"] != "clear"


def test_a_true_cause_that_comes_by_degrees_and_a_subtype_are_not_accused():
    data, rng = world(), np.random.default_rng(3)
    data.inputs[:] += np.outer(rng.choice([-3, 3], len(data)) * data.labels, TURN[5])
    assert fit(data).summary["shortcuts"] == []


def test_a_cue_that_nobody_named_is_a_trait_and_ignoring_it_mends_the_worst_group():
    plain = fit(data := world(cues=[0.92]))
    assert (plain.summary["verdict"], names(plain.summary)) == ("shortcut", ["trait:0"])
    assert not plain.summary["shortcuts"][0]["removed"]
    mended = fit(data, ignore="trait:0")
    assert mended.summary["shortcuts"][0]["removed"]
    assert worst(plain) < 0.6 and worst(mended) > 0.78


@pytest.mark.parametrize(("n", "gap"), [(200, 5), (4000, 2.4)])
def test_a_costly_cue_is_never_clear_though_it_is_faint_or_the_examples_few(n, gap):
    for seed in range(2):
        assert fit(world(n, [0.88], gap, seed=seed)).summary["verdict"] != "clear"


@pytest.mark.parametrize("named", [True, False])
def test_two_cues_that_cover_for_each_other_are_two_findings(named):
    plain = fit(data := world(4000, [0.93, 0.93], named=named))
    expected = ["column:cue0", "column:cue1"] if named else ["trait:0", "trait:1"]
    assert names(plain.summary) == expected
    assert worst(plain, 2) < 0.45 and worst(fit(data, ignore=expected), 2) > 0.77


def test_one_cause_in_three_guises_is_one_finding():
    data = world(cues=[0.9], named=True)
    twin = np.where(np.arange(len(data)) % 15 == 0, "0", data.columns["cue0"])
    data = dataclasses.replace(data, columns=data.columns | {"twin": twin})
    [found] = fit(data).summary["shortcuts"]
    assert found["name"] == "column:cue0" and {"column:twin", "trait:0"} <= {*found["faces"]}


def test_answers_alone_show_two_columns_that_cover_for_each_other(tmp_path):
    data = world(4000, [0.95, 0.95], named=True)
    both_mislead = np.all([c.astype(int) != data.labels for c in data.columns.values()], axis=0)
    wrong = np.random.default_rng(0).random(4000) < np.where(both_mislead, 0.8, 0.01)
    rows = (f"{row},{label}\n" for row, label in enumerate(data.labels ^ wrong))
    (table := tmp_path / "answers.csv").write_text("path,label\n" + "".join(rows))
    found = causal_jax.audit(data, predictions=table).to_json()
    assert names(found, "open") == ["column:cue0", "column:cue1"]
    assert all(each["relied_on"] for each in found["open"])


def test_a_head_that_cheats_is_caught_on_examples_where_the_cue_tells_nothing(tmp_path):
    fair = world(cues=[0.5])
    for name, weights, bias in (("cheat", [1, 1], -3.6), ("honest", [1, 0], -1.1)):
        head = Head(np.outer(weights @ TURN[:2], [0, 1]), np.array([0, bias]))
        causal_jax.score(fair, head=head, segments=2, out=tmp_path / name)
    assert causal_jax.write_report(tmp_path / "cheat").startswith("Shortcut:")
    assert not causal_jax.write_report(tmp_path / "honest").startswith("Shortcut:")


def test_removed_is_not_said_if_the_saved_model_still_leans_on_it(monkeypatch):
    plain = Objective.of
    monkeypatch.setattr(Objective, "of", lambda data, _, **more: plain(data, None, **more))
    summary = fit(world(cues=[0.9], named=True), ignore="column:cue0").summary
    [asked] = summary["shortcuts"]
    assert (summary["verdict"], asked["asked"], asked["removed"]) == ("shortcut", True, False)


def sites(shows, n=4000, seed=0):
    """Most of one site's examples are of one class. The features may show the site."""
    rng, site = np.random.default_rng([seed, 1]), np.arange(n) % 2
    y = (rng.random(n) < np.where(site, 0.008, 0.5)).astype(int)
    z = rng.normal(size=(n, 12)) + np.outer(1.5 * y, TURN[0]) + np.outer(shows * site, TURN[1])
    return Dataset.from_arrays(z, y, site)


def test_a_site_that_plain_training_reads_is_found_and_class_shares_alone_are_not():
    assert "domain" in names(fit(sites(4), method="erm").summary)
    assert fit(sites(0), method="erm").summary["shortcuts"] == []


@pytest.mark.parametrize(
    ("data", "name"),
    [(sites(4), "domain"), (synthetic.cued((0.97, 0.7), 600, 1, 1.4), "domain-cue")],
    ids=["site", "cue"],
)
def test_the_default_removes_unasked_what_the_sources_speak_against(data, name):
    summary = fit(dataclasses.replace(data, columns={}), method=None).summary
    assert [s["name"] for s in summary["shortcuts"] if s["removed"]] == [name]
    assert summary["verdict"] != "shortcut"


def test_the_test_split_reaches_neither_the_traits_nor_the_verdict():
    data = world(1500, [0.9])
    data = dataclasses.replace(
        data, parts=np.where(np.arange(1500) < 1200, Subset.TRAIN, Subset.TEST)
    )
    noise = np.random.default_rng(0).normal(size=(300, 12)).astype("f4")
    other = data.with_inputs(np.vstack([data.inputs[:1200], noise]))
    first, second = (fit(each, ignore="trait:0") for each in (data, other))
    assert synthetic.same_weights(first.network, second.network)
    assert first.summary["shortcuts"] == second.summary["shortcuts"]
