"""One model gives the same figures in every form, and each figure is of the data that it names."""

import csv
import dataclasses
from pathlib import Path

import numpy as np
import pytest
import synthetic
from sklearn import metrics
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax import Dataset
from causal_jax.data import splits
from causal_jax.errors import InputError
from causal_jax.evidence.accuracy import evaluation
from causal_jax.evidence.examples import Examples
from causal_jax.removal import cross_fitting
from causal_jax.rule import Rule

pytestmark = pytest.mark.filterwarnings("ignore::causal_jax.errors.DataWarning")


def patients(n, seed=0, share=0.5, gap=1.5, width=6):
    rng = np.random.default_rng(seed)
    labels, z = 1 * (rng.random(n) < share), rng.normal(size=(n, width))
    z[:, 0] += gap * labels
    return Dataset.from_arrays(z, labels, paths=[f"{row}.png" for row in range(n)])


def write_table(path, data, **columns):
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows(
            [["path", *columns], *zip(data.paths, *columns.values(), strict=True)]
        )
    return path


def figures(test):
    [found] = test.diagnoses
    kinds = ("auc", "average_precision", "sensitivity", "specificity", "calibration_error")
    return [test.accuracy, test.balanced_accuracy, *(found[kind].value for kind in kinds)]


@pytest.mark.parametrize("seed", range(20))
def test_the_cutoffs_behind_any_answers_give_those_answers(seed):
    rng = np.random.default_rng(seed)
    chances = rng.dirichlet(np.ones(classes := 2 + seed % 4), 200)
    answers = (chances / rng.uniform(0.05, 1, classes)).argmax(axis=1)
    assert (Rule.behind(chances, answers).answers(chances) == answers).all()
    assert Rule.behind(chances, rng.permutation(answers)) is None


def test_a_run_its_onnx_file_and_its_predictions_give_the_same_figures(command, tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(420) % 2
    images = rng.integers(60, 140, (420, 32, 32, 3))
    images[..., 1] += np.clip(14 * (1.4 * labels + rng.normal(size=420)), -50, 90).astype(int)[
        :, None, None
    ]
    data = Dataset.from_arrays(images.astype("u1"), labels)
    new = synthetic.write_folder(tmp_path / "new", data.take(np.arange(260, 420))) or "new"
    tiny = {"backbone": str(write_tiny_backbone(tmp_path / "tiny", "dinov2"))}
    causal_jax.fit(
        data.take(np.arange(260)), size=32, trials=1, sensitivity=0.95, out="plain", **tiny
    )
    model = causal_jax.adapt("plain", prevalence=0.3, out="run")
    causal_jax.export("run", out="run.onnx")
    command(f"predict run {new} --probabilities --out run.csv")

    truth = causal_jax.evaluate("run", new)
    assert truth.diagnoses[0].sensitivity.value > truth.diagnoses[0].specificity.value + 0.2
    for form in ({"model": "run"}, {"model": "run.onnx"}, {"predictions": "run.csv"}):
        audited = causal_jax.audit(new, draws=400, **form, **tiny)
        np.testing.assert_allclose(figures(audited.test), figures(truth), atol=2e-3)
        table = audited.to_arrow().to_pydict()
        assert table["answer"] == table["answer_judged"]
    for image in images[260:268].astype("u1"):
        assert model.explain(image).answer == model.predict(image[None]).labels[0]


def test_every_answer_in_the_table_of_a_fit_follows_its_threshold():
    model = causal_jax.fit(patients(900), sensitivity=0.95, trials=1)
    table, threshold = model.to_arrow().to_pydict(), model.summary["threshold"]["value"]
    for ending in ("", "_judged"):
        pairs = zip(table[f"answer{ending}"], table[f"probabilities{ending}"], strict=True)
        assert all((said == "1") == (p[1] > threshold) for said, p in pairs if said)


def test_a_threshold_keeps_its_aim_where_the_training_rows_are_learnt_by_heart():
    model = causal_jax.fit(patients(600, gap=2, width=400), sensitivity=0.9, trials=1)
    fresh = causal_jax.evaluate(model, patients(2000, 1, gap=2, width=400))
    assert fresh.diagnoses[0].sensitivity.value > 0.82


def test_a_patient_with_many_easy_images_has_one_vote():
    data = patients(1400)
    data.inputs[1000:, 0], data.labels[1000:] = 4 + data.inputs[1000:, 0] / 10, 1
    listed = np.where(np.arange(1400) < 600, 1, 2)
    data = dataclasses.replace(data, groups=np.arange(1400).clip(0, 1000), parts=listed)
    crowded, plain = (
        causal_jax.fit(d, sensitivity=0.9, trials=1) for d in (data, data.take(np.arange(1001)))
    )
    assert crowded.cutoffs == pytest.approx(plain.cutoffs, abs=0.02)
    assert crowded.temperature == pytest.approx(plain.temperature, rel=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_the_figures_of_a_sample_are_scikit_learns_under_its_weights(seed):
    whole = patients(3000, seed, share=0.05)
    some = splits.sample(whole, 300, seed)
    assert np.bincount(some.labels, some.weights) == pytest.approx(np.bincount(whole.labels))
    p = 1 / (1 + np.exp(2 - some.inputs[:, 0].round(1)))
    found, given = (
        evaluation(Examples(some, np.c_[1 - p, p]), None, "all"),
        {"sample_weight": some.weights},
    )
    assert figures(found)[:4] == pytest.approx(
        [
            metrics.accuracy_score(some.labels, p > 0.5, **given),
            metrics.balanced_accuracy_score(some.labels, p > 0.5, **given),
            metrics.roc_auc_score(some.labels, p, **given),
            metrics.average_precision_score(some.labels, p, **given),
        ]
    )


def test_a_model_that_is_asked_about_a_sample_gets_the_accuracy_of_the_whole():
    rng = np.random.default_rng(0)
    labels = 1 * (rng.random(1500) < 0.06)
    images = (
        rng.integers(0, 60, (1500, 8, 8, 3))
        + (45 * labels + rng.integers(0, 90, 1500))[:, None, None, None]
    )

    def model(x):
        return np.c_[np.full(len(x), 125), x.mean(axis=(1, 2, 3))]

    found = causal_jax.audit((images.astype("u1"), labels), model=model, size=8, draws=300)
    assert found.test.examples == 150 and "1,500" in found.test.on
    assert found.test.accuracy == pytest.approx(
        (model(images).argmax(1) == labels).mean(), abs=0.02
    )


def test_every_example_is_judged_however_few_the_folds_learn_from(monkeypatch):
    monkeypatch.setattr(cross_fitting, "TAUGHT", 100)
    table = causal_jax.fit(patients(1000), trials=1).to_arrow()
    assert table["answer_judged"].null_count < 250 and len(table) == 1000


def test_the_true_labels_are_never_read_as_the_answers(tmp_path):
    data = patients(400)
    p = 1 / (1 + np.exp(0.7 - data.inputs[:, 0]))
    both = write_table(tmp_path / "a.csv", data, label=data.labels, p_0=1 - p, p_1=p)
    assert causal_jax.audit(data, predictions=both).test.accuracy == np.mean(
        (p > 0.5) == data.labels
    )
    with pytest.raises(InputError, match="is the true label"):
        causal_jax.audit(
            data, predictions=write_table(tmp_path / "b.csv", data, label=data.labels, score=p)
        )
    only = write_table(tmp_path / "c.csv", data, label=data.labels)
    assert causal_jax.audit(data, predictions=only).verdict == "unclear"


def test_classes_that_differ_by_a_sign_keep_their_own_scores_which_need_not_add_up(tmp_path):
    data = synthetic.features("a", classes=("-1", "1", "B"), noise=2)
    data = dataclasses.replace(data, paths=np.arange(len(data)).astype(str))
    p = 0.3 * np.eye(3)[data.labels] + np.random.default_rng(0).uniform(0, 0.4, (len(data), 3))
    table = write_table(
        tmp_path / "a.csv", data, **{"p_1": p[:, 1], "p_-1": p[:, 0], "p_B": p[:, 2]}
    )
    assert causal_jax.audit(data, predictions=table).test.accuracy == np.mean(
        p.argmax(1) == data.labels
    )


def test_a_site_with_one_class_has_no_part_in_the_accuracy_to_expect(tmp_path):
    data = patients(900, gap=3)
    sites = np.where((data.labels == 1) & (data.inputs[:, 0] < 1.6), 2, np.arange(900) % 2)
    data = dataclasses.replace(data, domains=sites, domain_names=("a", "b", "c"))
    unseen = causal_jax.fit(data, trials=1, out=tmp_path).summary["unseen"]
    expected = np.mean([unseen[name]["by_class"] for name in "ab"])
    text = causal_jax.write_report(tmp_path)
    text += (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"Expect about {expected:.0%}" in text and "c has only 1" in text


def test_a_class_that_the_model_never_saw_is_not_taken_for_negative(tmp_path):
    data = synthetic.features("a", classes=("bcc", "mel", "nv"))
    for name in ("mel", "nv"):
        causal_jax.fit(data, columns={"positive": name}, trials=1, out=tmp_path / name)
    new = synthetic.features("a", classes=("bcc", "melanoma", "nv"), noise=0.6)
    with pytest.raises(InputError, match="never have seen melanoma"):
        causal_jax.evaluate(tmp_path / "mel", new)
    assert (
        causal_jax.evaluate(tmp_path / "mel", new, columns={"positive": "melanoma"}).accuracy > 0.9
    )
    with pytest.raises(InputError, match="different classes as positive"):
        causal_jax.compare(tmp_path / "mel", tmp_path / "nv")
