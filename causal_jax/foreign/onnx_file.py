"""A model in an ONNX file, with what its metadata and the files beside it say."""

import json
import shutil
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path

import numpy as np

from causal_jax._internal.wording import some
from causal_jax.backbones.checkpoint import CONFIG, PREPROCESSING, Checkpoint
from causal_jax.backbones.family import Tensors
from causal_jax.backbones.pixels import Pixels
from causal_jax.backbones.runtimes import OnnxRunner
from causal_jax.data.readers.text import read_text
from causal_jax.errors import InputError
from causal_jax.foreign.last_layer import LastLayer, Saved, Weights
from causal_jax.foreign.model import Foreign
from causal_jax.foreign.onnx_layer import OnnxLayer, maker
from causal_jax.foreign.outputs import names_in, stated_names
from causal_jax.foreign.pixels import Overrides

_NAMES = ("classes", "labels", "names", "class_names")
_BESIDE = (CONFIG, PREPROCESSING, "labels.txt")


def open_onnx(path: Path, overrides: Overrides) -> Foreign:
    runner, beside = OnnxRunner(str(path), path), Checkpoint(str(path), path.parent)
    about = (stated := runner.session.get_modelmeta()).custom_metadata_map
    with beside.reading():
        outputs = _stated_names(about, beside)
        cutoffs = _stated_cutoffs(about) if stated.producer_name == "causal-jax" else None
    if runner.dtype == "u1":
        overrides.refuse_normalisation("a model with uint8 input")
    pixels = overrides.applied_to(Pixels.of_onnx(runner, beside), str(path))
    [output] = runner.wanted = [_scores(runner, path)]

    def ask(runner: OnnxRunner, images: np.ndarray) -> np.ndarray:
        return runner(pixels.normalised(images))[0].reshape(len(images), -1)

    def run(runner: OnnxRunner, images: np.ndarray) -> np.ndarray:
        found = ask(runner, images)
        return _as_two(found, last_step()) if found.shape[1] == 1 else found

    def last_layer() -> LastLayer:
        layer = OnnxLayer(path, output)

        def save(folder: Path, weights: Weights, _: Tensors) -> Saved:
            layer.save(folder / path.name, weights)
            for file in filter(Path.is_file, (path.parent / name for name in _BESIDE)):
                shutil.copyfile(file, folder / file.name)
            mended = OnnxRunner(str(path), folder / path.name, [output])
            return Saved(path.name, "ONNX Runtime", partial(run, mended))

        tapped = OnnxRunner(str(path), layer.tapped(), [layer.reads])
        return LastLayer(layer.weights, partial(ask, tapped), save)

    last_step = cache(partial(_last_step, path, output))
    return Foreign(str(path), partial(run, runner), pixels, outputs, last_layer, cutoffs)


def _stated_names(about: Mapping[str, str], beside: Checkpoint) -> list[str] | None:
    listed = beside.folder / "labels.txt"
    inside = next(filter(None, (stated_names(about.get(key)) for key in _NAMES)), None)
    return (
        inside or names_in(beside.json(CONFIG)) or (lines_of(listed) if listed.is_file() else None)
    )


def _stated_cutoffs(about: Mapping[str, str]) -> list[float] | None:
    """As `export` writes them."""
    if "labels" in about:
        return list(json.loads(about["thresholds"]).values())
    return json.loads(about.get("cutoffs", "null"))


def lines_of(file: Path) -> list[str]:
    """The names in a text file, one to a line."""
    return list(filter(None, map(str.strip, read_text(file, None).splitlines())))


def _scores(runner: OnnxRunner, path: Path) -> str:
    """The name of the output that holds them."""
    names, likely = runner.wanted, runner.named_for_scores
    if names[1:] and not likely:
        raise InputError(
            f"{path} has the outputs {some(names)}, and none is named for its scores; call that "
            "one `logits`, or wrap the model in a file.py:function"
        )
    return (likely or names)[0]


def _last_step(path: Path, output: str) -> str:
    """The operator that gives an output its values."""
    import onnx

    return maker(onnx.load(path, load_external_data=False).graph, output).op_type


def _as_two(score: np.ndarray, last_step: str) -> np.ndarray:
    """One score is the second class's. It is left as it is if the graph doesn't show its kind."""
    first = {"Sigmoid": 1 - score} | dict.fromkeys(("Gemm", "MatMul", "Add", "Conv"), 0 * score)
    return np.hstack([first[last_step], score]) if last_step in first else score
