"""What some phrases describe, as a model of images and text judges it."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Sequence
from typing import Self

import numpy as np

from causal_jax._internal.wording import warn
from causal_jax.backbones.phrases import Describer
from causal_jax.bases.vocabulary import VOCABULARY, caption
from causal_jax.data.record import Dataset
from causal_jax.suspects.protocol import Context, Suspect

PREFIX = "words:"


@dataclasses.dataclass(frozen=True, eq=False)
class PhraseMatcher:
    """Scores images against phrases. Each set of images is embedded once."""

    describer: Describer
    _embedded: dict[Dataset, np.ndarray] = dataclasses.field(default_factory=dict)

    def scores(self, data: Dataset, phrases: Sequence[str]) -> np.ndarray:
        """`[n, phrases]`, how much better each phrase fits than those of the vocabulary do."""
        if data not in self._embedded:
            assert data.images is not None
            self._embedded[data] = self.describer.of_images(data.images)
        vectors = dict(zip(VOCABULARY, self._vocabulary, strict=True))
        if new := [phrase for phrase in phrases if phrase not in vectors]:
            vectors |= zip(new, self.describer.of_phrases(list(map(caption, new))), strict=True)
        centred = np.stack([vectors[phrase] for phrase in phrases]) - self._vocabulary.mean(axis=0)
        return self._embedded[data] @ centred.T

    @functools.cached_property
    def _vocabulary(self) -> np.ndarray:
        return self.describer.of_phrases(list(map(caption, VOCABULARY)))


class Words(Suspect):
    """Several phrases are set against each other, and one alone against the vocabulary."""

    kind = "words"
    needs = "images, to match with the words"
    reads = ("words",)
    reason = None

    def __init__(self, phrases: Sequence[str], matcher: PhraseMatcher) -> None:
        self.name, self.phrases, self.matcher = PREFIX + ", ".join(phrases), tuple(phrases), matcher

    @classmethod
    def spelling(cls, text: str) -> str | None:
        """Phrases are marked by a comma or by `words:`, so a mistyped name downloads nothing.

        >>> Words.spelling("forest,water"), Words.spelling("words:snow"), Words.spelling("snow")
        ('words:forest, water', 'words:snow', None)
        """
        marked = text.startswith(PREFIX) or ("," in text and not re.match(r"\w+:", text))
        return PREFIX + ", ".join(_phrases(text)) if marked and _phrases(text) else None

    @classmethod
    def choices(cls, context: Context) -> list[str]:
        return [] if context.data.images is None else [f"{PREFIX}PHRASE"]

    @classmethod
    def accepts(cls, name: str, context: Context) -> bool:
        for phrase, label in itertools.product(_phrases(name), context.data.classes):
            if re.search(rf"\b{re.escape(label.replace('_', ' '))}s?\b", phrase, re.IGNORECASE):
                warn(f"{phrase!r} names the class {label}, so ignoring it removes a true cause")
        return True

    @classmethod
    def named(cls, name: str, context: Context) -> Self:
        assert context.setup.describer is not None
        return cls(_phrases(name), PhraseMatcher(context.setup.describer))

    @classmethod
    def find(cls, context: Context) -> list[Self]:
        """They need a download, so they are examined only by name."""
        return []

    @classmethod
    def subject(cls, name: str) -> str:
        return f"what “{name.removeprefix(PREFIX)}” describes"

    def values(self, data: Dataset) -> np.ndarray:
        scores = self.matcher.scores(data, self.phrases)
        return scores - scores.mean(axis=1, keepdims=True) if self.phrases[1:] else scores

    def pictures(self, data: Dataset, count: int) -> dict[str, np.ndarray]:
        """The images that fit each phrase best, and worst."""
        found: dict[str, np.ndarray] = {}
        for index, order in enumerate(np.argsort(-self.values(data), axis=0).T):
            found |= {f"most.{index}": order[: count // 2], f"least.{index}": order[-count // 2 :]}
        return found


def _phrases(text: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, text.removeprefix(PREFIX).split(",")))))
