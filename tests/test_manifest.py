"""A file is ours because the manifest says so, and a run folder is always one whole run."""

import errno
import json
import re
import shutil
from pathlib import Path

import pytest
import synthetic
from PIL import Image

import causal_jax
from causal_jax._internal import storage
from causal_jax.errors import DataWarning, InputError, StorageError

DATA = synthetic.features("ab")
OTHER = synthetic.features("ab", classes=("ill", "well"))
FORMATS = Path(__file__).parent / "formats"
FIT = "fit data.npz --out run --method lda --trials 1"


def contents(folder):
    files = (path for path in Path(folder).rglob("[!.]*") if path.is_file())
    return {path: path.read_bytes() for path in files if not re.match("manifest|fold-", path.name)}


def fit(data, out, **options):
    return causal_jax.fit(data, out=out, method="lda", then=causal_jax.write_report, **options)


@pytest.mark.parametrize("name", ["report.html", "summary.json", "seen.npz"])
def test_a_file_that_was_changed_since_is_the_users(tmp_path, name):
    fit(DATA, tmp_path)
    with (tmp_path / name).open("ab") as file:
        file.write(b" ")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"{name}.*changed since"):
        fit(OTHER, tmp_path, overwrite=True)
    assert contents(tmp_path) == before


def test_a_report_from_another_run_is_the_users_and_a_copied_folder_is_ours(tmp_path):
    fit(DATA, tmp_path / "one")
    fit(OTHER, shutil.copytree(tmp_path / "one", tmp_path / "two"), overwrite=True)
    shutil.copy(tmp_path / "two/report.html", tmp_path / "one")
    with pytest.raises(InputError, match="did not write"):
        causal_jax.write_report(tmp_path / "one")


def test_a_file_that_appears_during_the_run_is_kept_and_so_is_the_run(tmp_path, monkeypatch):
    write_json = storage.write_json

    def intrude(path, content):
        if path.name == "summary.json":
            (tmp_path / path.name).write_text("mine")
        write_json(path, content)

    monkeypatch.setattr(storage, "write_json", intrude)
    with pytest.warns(DataWarning, match="kept as summary.earlier-1.json"):
        fit(DATA, tmp_path)
    assert (tmp_path / "summary.earlier-1.json").read_text() == "mine"


@pytest.mark.parametrize("name", ["summary.json", "model.safetensors", "seen.npz", "manifest.json"])
def test_a_full_disk_leaves_the_old_run_whole(tmp_path, monkeypatch, name):
    fit(DATA, tmp_path)
    before, replace = contents(tmp_path), Path.replace

    def full(source, target):
        if target.name == name:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", full)
    with pytest.raises(StorageError, match=f"disk is full, so {tmp_path}/(.causal-jax/)?{name}"):
        fit(OTHER, tmp_path, overwrite=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["model.safetensors", "seen.npz", "summary.json"])
def test_a_kill_between_two_renames_mixes_no_runs_and_the_same_command_goes_on(
    tmp_path, monkeypatch, name
):
    fit(DATA, tmp_path)
    replace = Path.replace
    with monkeypatch.context() as patch:
        patch.setattr(
            Path, "replace", lambda a, b: 1 / 0 if b == tmp_path / name else replace(a, b)
        )
        with pytest.raises(ZeroDivisionError):
            fit(OTHER, tmp_path, overwrite=True)
    assert not list(tmp_path.glob("summary.json")) + list(tmp_path.glob("report.html"))
    fit(OTHER, tmp_path, overwrite=True)
    assert causal_jax.load(tmp_path).seen is not None
    assert json.loads((tmp_path / "summary.json").read_text())["classes"] == ["ill", "well"]


def test_no_command_puts_its_results_beside_another_runs(tmp_path):
    fit(DATA, tmp_path)
    with pytest.raises(InputError, match="holds a fitted model"):
        causal_jax.score(OTHER, out=tmp_path, overwrite=True)
    with pytest.raises(InputError, match="results of another run"):
        causal_jax.fit(OTHER, method="lda").save(tmp_path, overwrite=True)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_unlisted_run_is_overwritten_only_as_far_as_is_certain(tmp_path, version):
    run = shutil.copytree(FORMATS / version / "fit", tmp_path / "run")
    (run / "figures").mkdir()
    Image.new("RGB", (9, 9)).save(mine := run / "figures/swaps.png", dpi=(130, 130))
    old = contents(run)
    with pytest.raises(InputError, match="--overwrite"):
        causal_jax.fit(DATA, method="lda", out=run)
    with pytest.warns(DataWarning, match="summary.json may hold your own changes"):
        causal_jax.fit(DATA, method="lda", out=run, overwrite=True)
    kept = {path.name: content for path, content in contents(run).items()}
    assert (kept.pop("swaps.png"), kept.pop("summary.earlier-1.json")) == (
        old[mine],
        old[run / "summary.json"],
    )
    assert kept.keys() == {
        "model.safetensors",
        "seen.npz",
        "summary.json",
        "examples.parquet",
        "review.json",
    }


def test_predict_replaces_unasked_only_its_own_answer_to_the_same_question(command):
    command(FIT)
    command(f"{FIT} --seed 1 --out other")
    synthetic.write_features("more.npz", DATA)
    assert [command("predict run data.npz")[0] for _ in range(2)] == [0, 0]
    for line in ("predict other data.npz", "predict run more.npz"):
        assert "--overwrite" in command(line)[0]
    table = Path("predictions.csv")
    table.write_text(corrected := table.read_text().replace("cat", "dog", 1))
    assert "--overwrite" in command("predict run data.npz")[0]
    assert command("predict run data.npz --overwrite")[0] == 0
    assert Path("predictions.earlier-1.csv").read_text() == corrected != table.read_text()


def test_export_replaces_only_an_untouched_file_and_misnames_none(command):
    command(FIT)
    assert "use x.onnx" in command("export run --out x.pt")[0]
    assert [command(f"export run{flag}")[0] for flag in ("", " --overwrite")] == [0, 0]
    with Path("model.onnx").open("ab") as file:
        file.write(b"\x32\x01x")  # A doc string, as an editor would add.
    assert "changed since" in command("export run --overwrite")[0]
