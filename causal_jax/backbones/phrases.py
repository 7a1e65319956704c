"""A SigLIP that embeds images and phrases in one space."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from causal_jax._internal import cache, progress, storage
from causal_jax.backbones import checkpoint
from causal_jax.backbones.backbone import Backbone
from causal_jax.backbones.checkpoint import CONFIG, Checkpoint
from causal_jax.backbones.extraction import extract_features
from causal_jax.backbones.hub import load_backbone
from causal_jax.backbones.siglip import TextTower, tower_layout
from causal_jax.data.images import Images
from causal_jax.data.streaming import map_batches
from causal_jax.errors import InputError
from causal_jax.models.precision import run_in
from causal_jax.models.weights import build_with

DEFAULT_DESCRIBER, DOWNLOAD = "google/siglip-base-patch16-224", "813 MB"
_TOKENIZER = ("tokenizer.json", "tokenizer_config.json")
_forward = jax.jit(functools.partial(run_in, "float32"))


@dataclasses.dataclass(frozen=True, eq=False)
class Describer:
    """`name` is a hub name or a folder. Nothing is loaded until it is needed."""

    name: str = DEFAULT_DESCRIBER
    precision: str = "auto"

    @functools.cached_property
    def checkpoint(self) -> Checkpoint:
        if self.name == DEFAULT_DESCRIBER and not checkpoint.downloaded(self.name, _TOKENIZER):
            progress.note(f"Downloading {self.name} ({DOWNLOAD}), to match images with words")
        found = Checkpoint.find(self.name, _TOKENIZER)
        if found.json(CONFIG).get("model_type") != "siglip":
            raise InputError(f"{self.name} has no text tower; give a SigLIP as --describer")
        return found

    @functools.cached_property
    def backbone(self) -> Backbone:
        tower = self.checkpoint.json(CONFIG).get("vision_config", {})
        return load_backbone(self.checkpoint.folder, size=tower.get("image_size", 224))

    def of_images(self, images: Images | np.ndarray) -> np.ndarray:
        """`[n, width]`, of unit length."""
        features = extract_features(self.backbone, images, precision=self.precision)
        return _unit(features[:, : self.backbone.width // 2])

    def of_phrases(self, phrases: Sequence[str]) -> np.ndarray:
        """`[phrases, width]`, of unit length. They are kept in the cache."""
        name = storage.fingerprint([self.fingerprint, list(phrases)])
        file = storage.cache_folder() / "phrases" / f"{name}.npz"
        [found] = cache.kept(file, ["embeddings"], lambda: [self._embedded(phrases)])
        return found

    def _embedded(self, phrases: Sequence[str]) -> np.ndarray:
        with self.checkpoint.reading():
            vectors = TextTower.look_up(self.checkpoint, self._ids(phrases))
            step = functools.partial(_forward, self._tower)
        return _unit(np.concatenate(list(map_batches(step, vectors, np.arange(len(phrases)), 4))))

    @functools.cached_property
    def fingerprint(self) -> str:
        """Changes when either tower or the tokenizer does."""
        return self.checkpoint.fingerprint(_TOKENIZER)

    @functools.cached_property
    def _tower(self) -> TextTower:
        layout = tower_layout(self.checkpoint.json(CONFIG).get("text_config", {}))
        weights = dict(TextTower.read_weights(self.checkpoint, layout))
        return jax.device_put(build_with(lambda rngs: TextTower(**layout, rngs=rngs), weights))

    def _ids(self, phrases: Sequence[str]) -> np.ndarray:
        """The tower reads its last position, and was trained on lower case padded to its length."""
        import tokenizers

        library: Any = tokenizers
        tokenizer = library.Tokenizer.from_file(str(self.checkpoint.folder / _TOKENIZER[0]))
        if hasattr(tokenizer, "compile"):  # From 1.0. Transformers still needs an older release.
            tokenizer = tokenizer.compile()
        length = len(self.checkpoint["text_model.embeddings.position_embedding.weight"])
        pad = tokenizer.token_to_id(self.checkpoint.json(_TOKENIZER[1])["pad_token"])
        padded = np.full((len(phrases), length), pad)
        for row, phrase in zip(padded, phrases, strict=True):
            ids = tokenizer.encode(phrase.lower()).ids[:length]
            row[: len(ids)] = ids
        return padded


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
