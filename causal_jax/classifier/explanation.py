"""Why a classifier gave one input its answer: the input is changed, and the classifier is asked."""

import base64
import html
import io
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from causal_jax._internal import cells
from causal_jax._internal.wording import class_name
from causal_jax.bases.parts import Parts
from causal_jax.bases.traits import SAMPLE, Traits
from causal_jax.data.images import to_pillow
from causal_jax.data.splits import stratified
from causal_jax.rule import Rule
from causal_jax.suspects.pasting import painted_out
from causal_jax.suspects.protocol import Context

REGIONS, SHOWN = 6, 4
_QUARTERS = ("top left", "top right", "bottom left", "bottom right")


class Alteration(NamedTuple):
    """`what` was done to an input, the `answer` then, and what was `left` for the first answer."""

    what: str
    answer: str
    confidence: float
    left: float
    image: np.ndarray | None


class Explanation(NamedTuple):
    """An `answer`, and the `changes` that were tried, those that weakened it most first."""

    name: str
    answer: str
    probabilities: dict[str, float]
    changes: list[Alteration]
    image: np.ndarray | None

    @property
    def sentence(self) -> str:
        if self.changes and (best := self.changes[0]).answer != self.answer:
            return f"With {best.what}, it is called {_called(best.answer, best.confidence)}."
        return "No single cue explains it: no change that was tried alters the answer."

    def __str__(self) -> str:
        tried = (
            f"  with {c.what}: {_called(c.answer, c.confidence)}" for c in self.changes[:SHOWN]
        )
        return "\n".join([f"{self._title} {self.sentence}", *tried])

    def _repr_html_(self) -> str:
        said = _called(self.answer, self.probabilities[self.answer])
        figures = [_figure(self.image, f"As it is: {said}")]
        figures += [
            _figure(c.image, f"With {c.what}: {_called(c.answer, c.confidence)}")
            for c in self.changes[:SHOWN]
        ]
        title, sentence = html.escape(self._title), html.escape(self.sentence)
        return f"<div><p>{title} <strong>{sentence}</strong></p>{''.join(figures)}</div>"

    @property
    def _title(self) -> str:
        return f"{self.name} is called {_called(self.answer, self.probabilities[self.answer])}."


class Explainer(NamedTuple):
    """The `traits` of a model's sources.

    Attributes:
        means: `[classes, traits]`, each class's usual values.
        patterns: `[traits, features]`, how the features move with each, within a class.
    """

    traits: Traits
    means: np.ndarray
    patterns: np.ndarray

    @classmethod
    def of(cls, context: Context) -> Self | None:
        """None unless the model itself reads the features that the traits were found in."""
        if (traits := context.traits) is None or context.data.general is not None:
            return None
        data = context.data.take(stratified(context.data, SAMPLE, context.seed))
        values, z = traits(data.vectors), traits.centred(np.asarray(data.vectors))
        means = np.zeros((len(data.classes), values.shape[1]))
        within = cells.residuals(values, data.labels)
        means[np.unique(data.labels)] = cells.means(values, data.labels)[0]
        patterns = within.T @ z / np.square(within).sum(axis=0).clip(1e-9)[:, None]
        return cls(traits, means.astype(np.float32), patterns.astype(np.float32))

    def moved(self, z: np.ndarray, other: int, name: str) -> dict[str, np.ndarray]:
        """One vector, with each trait in turn set to what is usual in the class `other`."""
        gaps = self.means[other] - self.traits(z[None])[0]
        each = enumerate(z + gaps[:, None] * self.patterns)
        return {f"trait:{at} as in a typical {class_name(name)}": x for at, x in each}


def painted(
    pixels: np.ndarray, parts: Parts | None, nearest: np.ndarray | None
) -> dict[str, np.ndarray]:
    """One image, with each region in turn painted out. `nearest` has the part of each patch."""
    regions = _quarters() if parts is None or nearest is None else _regions(parts, nearest)
    return {f"{name} painted out": painted_out(pixels, mask) for name, mask in regions}


def explanation(
    name: str,
    original: np.ndarray,
    changed: dict[str, np.ndarray],
    ask: Callable[[np.ndarray], np.ndarray],
    rule: Rule,
    classes: tuple[str, ...],
) -> Explanation:
    """`ask` gives the probabilities for a batch of inputs."""
    own, *after = chances = ask(np.stack([original, *changed.values()]))
    first, *answers = rule.answers(chances)
    changes = [
        Alteration(what, classes[said], float(p[said]), float(p[first]), x if x.ndim == 3 else None)
        for (what, x), p, said in zip(changed.items(), after, answers, strict=True)
    ]
    changes.sort(key=lambda change: (change.answer == classes[first], change.left))
    each = dict(zip(classes, own.tolist(), strict=True))
    return Explanation(
        name, classes[first], each, changes, original if original.ndim == 3 else None
    )


def _regions(parts: Parts, nearest: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The background, and a few regions whose patches are alike."""
    from scipy.cluster import hierarchy

    centres = np.asarray(parts.centres)[nearest.ravel()]
    kinds = hierarchy.fcluster(hierarchy.ward(centres), REGIONS, "maxclust").reshape(nearest.shape)
    votes = ndimage.gaussian_filter(np.eye(kinds.max() + 1)[kinds], (0.7, 0.7, 0))
    if 0 < (background := parts.background[nearest]).mean() < 1:
        yield "the background", ndimage.gaussian_filter(1.0 * background, 0.6) > 0.5
    for number, kind in enumerate(np.unique(kinds := votes.argmax(axis=2)), 1):
        yield f"region {number}", kinds == kind


def _quarters() -> Iterator[tuple[str, np.ndarray]]:
    for at, name in enumerate(_QUARTERS):
        yield f"the {name}", np.kron(np.arange(4).reshape(2, 2) == at, np.ones((8, 8), bool))
    yield "the middle", np.pad(np.ones((8, 8), bool), 4)


def _called(answer: str, confidence: float) -> str:
    return f"{class_name(answer)} ({confidence:.0%})"


def _figure(image: np.ndarray | None, caption: str) -> str:
    if image is None:
        return f"<p>{html.escape(caption)}</p>"
    to_pillow(image).save(file := io.BytesIO(), "JPEG")
    return (
        '<figure style="display:inline-block;width:160px;margin:4px;vertical-align:top">'
        '<img width="160" alt="" '
        f'src="data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}">'
        f"<figcaption>{html.escape(caption)}</figcaption></figure>"
    )
