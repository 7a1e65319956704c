"""`export`: a saved model as one ONNX file, checked against our own predictions."""

import json
import os

import jax
import numpy as np
from PIL import Image

from causal_jax._internal import run_folder, storage
from causal_jax._internal.wording import warn
from causal_jax.backbones.runtimes import onnx_session
from causal_jax.bases.masked_backbone import MaskedBackbone
from causal_jax.classifier.loading import load
from causal_jax.classifier.many import ManyLabels, members
from causal_jax.classifier.model import Classifier
from causal_jax.data.readers.tasks import positive_of
from causal_jax.errors import CausalJaxError, InputError

MAX_GAP, MAX_GAP_WITH_PARTS = 1e-3, 5e-2
"""The largest gap in a probability. Rounding can move a patch into another part."""
LARGEST = 2**31 - 2**20


def export(
    run: Classifier | ManyLabels | str | os.PathLike,
    *,
    out: str | os.PathLike,
    overwrite: bool = False,
) -> float:
    """Writes `out`, and returns the largest gap between its probabilities and ours.

    The input is `images`, uint8 `[n, side, side, 3]`, or `features`, float32 `[n, features]`. The
    output is `probabilities`. The metadata holds `image_size`, and as JSON the `classes` and
    any `cutoffs`, or for many labels the `labels`. A yes-or-no task has `thresholds`.
    """
    whole, file = load(run) if isinstance(run, str | os.PathLike) else run, storage.as_path(out)
    model = members(whole)[0]
    if model.network.architecture.context != "none":
        raise InputError(
            f"{model.summary['method']} can't be exported, as its answer for one example depends "
            "on all the others of its domain; fit with another method"
        )
    if file.is_dir():
        raise InputError(f"{file} is a folder; name a file, such as {file / 'model.onnx'}")
    if file.suffix.lower() != ".onnx":
        raise InputError(f"export writes ONNX, so {file.name} would mislead; use {file.stem}.onnx")
    run_folder.refuse_strangers(file.parent, [file.name])
    run_folder.refuse_finished(file.parent, [file.name], overwrite)
    if model.depth.levels:
        low, high = model.depth.levels
        warn(f"the model reads 8 bits; stretch images so that {low:g} is 0 and {high:g} is 255")
    whole, samples = whole.in_float32(), _samples(model)
    source, content = "images" if samples.ndim == 4 else "features", _serialised(whole, samples)
    session, ours = onnx_session(content), whole.predict(samples).probabilities
    theirs = [session.run(None, {source: part})[0] for part in np.split(samples, [1])]
    gap = float(abs(np.concatenate(theirs) - ours).max())
    masked = any(isinstance(each.backbone, MaskedBackbone) for each in members(whole))
    if not gap <= (MAX_GAP_WITH_PARTS if masked else MAX_GAP):
        raise CausalJaxError(
            f"ONNX Runtime's probabilities differ from ours by {gap:.2g}, so nothing was written; "
            "this is a fault of ours, so please report it, and predict in JAX meanwhile"
        )
    run_folder.write(file.parent, {file.name: content})
    return gap


def _decisions(model: Classifier | ManyLabels) -> dict[str, object]:
    """What the outputs are, and how they give an answer."""
    if isinstance(model, ManyLabels):
        return {"labels": list(model.labels), "thresholds": model.thresholds}
    found: dict[str, object] = {"classes": model.classes}
    if model.cutoffs and (positive := positive_of(model.classes)) is not None:
        found["thresholds"] = {model.classes[positive]: model.cutoffs[positive]}
    return found | ({"cutoffs": model.cutoffs} if model.cutoffs else {})


def _serialised(whole: Classifier | ManyLabels, samples: np.ndarray) -> bytes:
    try:
        from causal_jax.classifier.onnx_graph import helper, to_onnx
    except ImportError:
        raise InputError("export needs `pip install '.[onnx]'` in the checkout") from None

    model = members(whole)[0]

    def probabilities(x: jax.Array) -> jax.Array:
        if x.ndim == 4 and model.input_shape[2] == 1:
            x = jax.numpy.round(x @ np.array([[0.299], [0.587], [0.114]], np.float32))
        z, tokens = model.base.features_and_map(x) if model.backbone else (x, x)
        found = []
        for each in members(whole):
            masked = isinstance(each.backbone, MaskedBackbone) and each.backbone
            logits = each.network(masked.pooled(z, tokens)[0] if masked else z)
            found.append(jax.nn.softmax(each.rule.calibrated(logits)))
        if isinstance(whole, Classifier):
            return found[0]
        return jax.numpy.concatenate([sides[:, 1:] for sides in found], axis=1)

    if sum(leaf.nbytes for leaf in jax.tree.leaves((model.network, model.backbone))) > LARGEST:
        raise InputError(
            "the model is over 2 GB, which one ONNX file can't hold; use a smaller one"
        )
    runner = getattr(model.base.net, "runner", None) if model.backbone else None
    source = "images" if samples.ndim == 4 else "features"
    found = to_onnx(probabilities, samples[0], source, "probabilities", runner)
    about = {
        name: json.dumps(value, ensure_ascii=False) for name, value in _decisions(whole).items()
    }
    about |= {"image_size": str(samples.shape[1])} if samples.ndim == 4 else {}
    about |= {"levels": json.dumps(model.depth.levels)} if model.depth.levels else {}
    helper.set_model_props(found, about)
    return found.SerializeToString()


def _samples(model: Classifier) -> np.ndarray:
    """Inputs on which the probabilities vary: smooth pictures, or features like the model's own."""
    rng, shape = np.random.default_rng(0), model.input_shape
    if len(shape) == 3:
        coarse = (Image.fromarray(rng.integers(0, 256, (n, n, 3), np.uint8)) for n in range(2, 8))
        return np.array([image.resize(shape[1::-1], Image.Resampling.BICUBIC) for image in coarse])
    scaler = model.network.encoder.scaler
    mean, scale = np.asarray(scaler.mean[...]), np.asarray(scaler.scale[...])
    return (mean + scale * rng.normal(size=(16, *shape)) / np.arange(1, 17)[:, None]).astype("f4")
