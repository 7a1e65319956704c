"""A fitted classifier: its predictions, and its file."""

import dataclasses
import json
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from flax import nnx
from scipy.special import softmax

from causal_jax._internal import progress, run_folder, storage
from causal_jax._internal.run_folder import MODEL
from causal_jax.backbones.backbone import Backbone, BackboneConfig
from causal_jax.backbones.extraction import extract_features
from causal_jax.data import model_inputs
from causal_jax.data.images import Images
from causal_jax.errors import InputError
from causal_jax.models.network import Architecture, Network
from causal_jax.models.weights import build_with, named_weights, weights_digest
from causal_jax.training.evaluation import logits

FORMAT_VERSION = 1
CHUNK = 1024
"""Examples that `stream` holds at a time."""


class Predictions(NamedTuple):
    """For each example: its name, its likeliest class, that one's probability, and them all."""

    paths: list[str]
    labels: np.ndarray
    confidence: np.ndarray
    probabilities: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Classifier:
    """What `fit` and `load` return.

    Attributes:
        network: the trained part.
        classes: the name of each output.
        backbone: the frozen backbone whose features the network reads, if there is one.
        summary: how the model was fitted, and how well it did.
    """

    network: Network = dataclasses.field(repr=False)
    classes: tuple[str, ...]
    backbone: Backbone | None = dataclasses.field(repr=False)
    summary: dict[str, Any] = dataclasses.field(repr=False)

    def predict(self, inputs: Any, *, skip_unreadable: bool = False) -> Predictions:
        """Classifies an array of images or features, or the paths of images, folders or features.

        MTL and ARM adapt to the inputs as a whole, so give them one domain at a time.
        """
        paths, *arrays = zip(*self.stream(inputs, skip_unreadable=skip_unreadable), strict=True)
        return Predictions([p for part in paths for p in part], *map(np.concatenate, arrays))

    def stream(self, inputs: Any, *, skip_unreadable: bool = False) -> Iterator[Predictions]:
        """`predict`, a chunk at a time, in memory that does not grow with the number of files."""
        shape = self.network.architecture.input_shape
        side = self.backbone.config.size if self.backbone else None
        paths, examples = model_inputs.gather(inputs, shape, side, skip_unreadable)
        chunk = CHUNK if self.network.architecture.context == "none" else len(paths)
        with progress.bar("Predicting", len(paths)) as advance:
            for start in range(0, len(paths), chunk):
                rows = np.arange(start, min(start + chunk, len(paths)))
                part = examples.take(rows) if isinstance(examples, Images) else examples[rows]
                if self.backbone and len(part.shape) == 4:
                    precision = self.summary["precision"]
                    part = extract_features(self.backbone, part, precision=precision, cache=False)
                chances = softmax(logits(self.network, part), axis=1)
                labels = np.array(self.classes)[chances.argmax(axis=1)]
                advance(len(rows))
                yield Predictions(
                    paths[start : start + chunk], labels, chances.max(axis=1), chances
                )

    def save(self, folder: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Writes one file into `folder`, which holds all that `load` needs."""
        folder = storage.as_path(folder)
        run_folder.refuse_strangers(folder, [MODEL])
        run_folder.refuse_finished(folder, [MODEL], overwrite)
        parts = {"network": self.network, "backbone": self.backbone}
        about = {
            "format_version": FORMAT_VERSION,
            "classes": self.classes,
            "architecture": dataclasses.asdict(self.network.architecture),
            "backbone": self.backbone and dataclasses.asdict(self.backbone.config),
            "sha256": weights_digest(parts),
            "summary": self.summary,
        }
        weights = {name: np.asarray(w, order="C") for name, w in named_weights(parts).items()}
        with storage.replacing(folder / MODEL) as scratch:
            scratch.write_bytes(safetensors.numpy.save(weights, {"causal-jax": json.dumps(about)}))


def load(path: str | os.PathLike) -> Classifier:
    """Opens a saved model, given its folder or its file. It needs no network and no cache."""
    file = storage.as_path(path)
    file = file / MODEL if file.is_dir() else file
    if not file.is_file():
        raise InputError(f"there is no model at {path}; give the folder that `fit --out` wrote")
    damaged = InputError(f"{file} is damaged, or is not a model; copy it again, or fit again")
    try:
        with safetensors.safe_open(file, "numpy") as opened:
            about = json.loads((opened.metadata() or {}).get("causal-jax", "{}"))
            storage.check_version(about.get("format_version"), FORMAT_VERSION, file)
            weights = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
        config, tuned = (
            stored and BackboneConfig.from_json(stored)
            for stored in (about["backbone"], about["architecture"]["backbone"])
        )
        architecture = Architecture.from_json(about["architecture"], tuned)
        classes, summary, digest = tuple(about["classes"]), about["summary"], about["sha256"]
    except (safetensors.SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise damaged from error

    def blank() -> dict[str, Any]:
        backbone = Backbone(config, rngs=nnx.Rngs(0)) if config else None
        return {"network": Network(architecture, rngs=nnx.Rngs(0)), "backbone": backbone}

    parts = build_with(blank, weights)
    if weights_digest(parts) != digest:
        raise damaged
    return Classifier(parts["network"], classes, parts["backbone"], summary)
