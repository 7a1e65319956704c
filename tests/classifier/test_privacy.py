"""A model's file gives away no example, and shows any damage."""

import base64
import dataclasses
import gzip
import hashlib
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import synthetic
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax import Dataset
from causal_jax.algorithms.linear import Scaling
from causal_jax.classifier.familiar import Familiar
from causal_jax.errors import InputError

V2 = Path(__file__).parents[1] / "formats/v2/fit"


def rows_in(file, width):
    arrays = (np.atleast_2d(a) for a in safetensors.numpy.load_file(file).values() if a.ndim < 3)
    return np.vstack([m for a in arrays for m in (a, a.T) if m.shape[1] == width])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("patients", "each"), [(300, 1), (20, 15)])
def test_no_stored_vector_is_an_example_a_patient_or_an_outlier(tmp_path, patients, each):
    rng, who = np.random.default_rng(0), np.arange(patients).repeat(each)
    z = rng.normal(size=(patients, 64))[who] + 0.01 * rng.normal(size=(300, 64))
    z[:3] *= 12 if each == 1 else 1
    data = dataclasses.replace(Dataset.from_arrays(z, who % 2), groups=who)
    causal_jax.fit(data, out=tmp_path, trials=1)
    likeness = abs(1 - cdist(z, rows_in(tmp_path / "model.safetensors", 64), "correlation"))
    assert np.nanmax(likeness) < 0.9


@pytest.mark.filterwarnings("ignore")
def test_names_stay_in_the_run_folder_and_out_of_the_model(tmp_path):
    ward, data = tmp_path / "secret_ward", synthetic.images("a", each=10, side=16, channels=3)
    files = sorted(synthetic.write_folder(ward, data).rglob("*.png"))
    shutil.copy(files[1], files[0])
    rows = [
        f"{file},{i % 2},{'train' if i % 3 else 'test'},secret{i % 2}"
        for i, file in enumerate(f.rename(f.with_stem(f"secret{f.stem}")) for f in files)
    ]
    (table := ward / "secret.csv").write_text("\n".join(["path,label,split,doctor", *rows]))
    backbone = str(write_tiny_backbone(ward / "tiny", "dinov2"))
    model = causal_jax.fit(table, out=tmp_path / "run", backbone=backbone, size=32, by="doctor")
    assert "secret" in model.summary["test"]["mistakes"][0]["path"]
    assert causal_jax.load(tmp_path / "run").summary == model.summary
    model.save(tmp_path / "shared")
    assert [file.name for file in tmp_path.glob("shared/[!.]*")] == ["model.safetensors"]
    for file in ("run/model.safetensors", "shared/model.safetensors", "run/seen.npz"):
        assert b"secret" not in (tmp_path / file).read_bytes()
    moved = causal_jax.load(tmp_path / "shared")
    assert moved.summary["test"]["accuracy"] == model.summary["test"]["accuracy"]


def test_saving_a_model_of_format_2_again_drops_its_training_rows(tmp_path):
    run = shutil.copytree(V2, tmp_path / "run")
    old, images = causal_jax.load(run), synthetic.images("a", each=5, side=16, channels=3).inputs
    old.save(run, overwrite=True)
    references = old.familiar.references
    stored = rows_in(run / "model.safetensors", references.shape[1])
    assert cdist(references, stored).min() > 1e-3
    before, after = (m.predict(images, trust=True) for m in (old, causal_jax.load(run)))
    np.testing.assert_array_equal(before.probabilities, after.probabilities)
    assert after.unfamiliar.mean() < 0.4


def test_the_distance_is_that_of_a_gaussian_with_those_axes():
    rng = np.random.default_rng(0)
    z, others = rng.normal(size=(2, 40, 12)) * np.arange(1, 13)
    found = Familiar.around(z, scaling := Scaling.of(z, embedded=True), 40, others)
    *along, rest = found.variances.astype(float)
    covariance = found.axes.T @ np.diag(np.subtract(along, rest)) @ found.axes + rest * np.eye(12)
    gaussian = multivariate_normal(cov=covariance)
    expected = 2 * (gaussian.logpdf(np.zeros(12)) - gaussian.logpdf(scaling(others)))
    x = scaling(z)
    x *= np.minimum(1, np.median(lengths := np.linalg.norm(x, axis=1)) / lengths)[:, None]
    falling = np.linalg.svd(x, compute_uv=False) ** 2 / len(x)
    np.testing.assert_allclose(found.variances, [*falling[3::-1], falling[4:].mean()], rtol=1e-3)
    np.testing.assert_allclose(found.distances(others) ** 2, expected, rtol=1e-3)


def test_one_changed_bit_anywhere_is_refused(tmp_path):
    """But for one in the last digit of a number in the header, which is still the same float."""
    data = synthetic.features("a", each=10, width=8)
    model = causal_jax.fit(data, method="lda")
    model.save(tmp_path)
    whole = (file := tmp_path / "model.safetensors").read_bytes()
    ends = {number.end() - 1 for number in re.finditer(rb"\d{15,}", whole)}
    for at in set(np.random.default_rng(0).integers(len(whole), size=400).tolist()) - ends:
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :])
        with pytest.raises(InputError):
            causal_jax.load(file)


def ward(folder):
    """Sixty patients, whose sex goes with the class."""
    data, who = synthetic.cued((0.9,), each=150), np.arange(300) // 5
    columns = {"patient_id": 1000 + who, "zz": np.char.add("Smithers", who.astype(str))}
    columns |= {"surname": np.char.add("Jones", (who % 7).astype(str)), "sex": data.columns["cue"]}
    np.savez(folder / "ward.npz", features=data.inputs, labels=data.labels, **columns)
    return folder / "ward.npz"


def rows_of(page):
    [packed] = re.findall(r"H4sI[\w+/=]+", page.read_text())
    return json.loads(gzip.decompress(base64.b64decode(packed)))


@pytest.mark.filterwarnings("ignore")
def test_no_result_holds_a_name_or_a_number_of_a_patient(tmp_path):
    model = causal_jax.fit(
        ward(tmp_path), trials=1, out=tmp_path / "run", then=causal_jax.write_report
    )
    held = str(model.to_arrow().to_pydict()) + str(rows_of(tmp_path / "run/report.html"))
    assert "column:sex" in held and not re.search("Smithers|Jones", held)
    assert max(model.to_arrow()["group"].to_pylist()) < 300
    stored = np.load(tmp_path / "run/seen.npz")["groups"].tobytes()
    assert not any(hashlib.sha256(b"%d" % n).digest()[:8] in stored for n in range(1000, 1060))


@pytest.mark.filterwarnings("ignore")
def test_patients_are_known_again_only_with_the_key_and_its_lack_is_said(tmp_path, monkeypatch):
    monkeypatch.delenv("CAUSAL_JAX_KEY")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    causal_jax.fit(ward(tmp_path), trials=1, out=tmp_path / "run")
    new = synthetic.cued((0.9,), each=50, seed=1)
    np.savez(
        later := tmp_path / "later.npz",
        features=new.inputs,
        labels=new.labels,
        mrn=1050 + np.arange(100) // 2,
    )
    assert sum(causal_jax.evaluate(tmp_path / "run", later).left_out.values()) == 20
    monkeypatch.setenv("CAUSAL_JAX_KEY", "another")
    assert "CAUSAL_JAX_KEY" in causal_jax.evaluate(tmp_path / "run", later).concerns[0]
    monkeypatch.setenv("CAUSAL_JAX_KEY", next(tmp_path.rglob("key")).read_text())
    assert not causal_jax.evaluate(tmp_path / "run", later).concerns


@pytest.mark.filterwarnings("ignore")
def test_the_page_with_no_images_has_nothing_of_a_column_and_keeps_the_models_flags(tmp_path):
    causal_jax.fit(ward(tmp_path), trials=1, sensitivity=0.8, out=tmp_path / "run")
    causal_jax.write_report(tmp_path / "run", images=False)
    assert "sex" not in str(rows := rows_of(page := tmp_path / "run/report.html"))
    assert np.abs(np.diff(rows["label"])).sum() > 1  # The data is in the order of its classes.
    assert "fit DATA --sensitivity 0.8 --trials 1" in re.sub("<.*?>", "", page.read_text())
