"""A fitted classifier, and its predictions."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax
import numpy as np
from PIL import Image

from causal_jax._internal import devices, notebook, progress, run_folder, storage
from causal_jax._internal.cache import can_be_written
from causal_jax._internal.layout import AUDIT, MODEL, SEEN, SUMMARY
from causal_jax.backbones.backbone import Backbone, unchanging
from causal_jax.backbones.extraction import extract_features, extract_tokens
from causal_jax.backbones.precision_timing import dtype_for
from causal_jax.bases import parts as cutting
from causal_jax.bases.masked_backbone import MaskedBackbone
from causal_jax.bases.parts import Parts
from causal_jax.classifier import model_file
from causal_jax.classifier.explanation import Explainer, Explanation, explanation, painted
from causal_jax.classifier.familiar import Familiar, Remembered, features_of, warn_of_strangers
from causal_jax.classifier.reference import Reference
from causal_jax.data import model_inputs
from causal_jax.data.depth import Depth
from causal_jax.data.images import Images
from causal_jax.data.readers.options import Columns, Options
from causal_jax.data.record import Dataset, Inputs
from causal_jax.data.seen import Seen
from causal_jax.errors import InputError
from causal_jax.evidence.examples import Examples, read_table
from causal_jax.evidence.records import at_hand
from causal_jax.models.network import Network
from causal_jax.models.weights import weights_digest
from causal_jax.results.result import Result, read_summary
from causal_jax.results.summary import Summary
from causal_jax.rule import Rule
from causal_jax.suspects.protocol import Context
from causal_jax.training.evaluation import logits
from causal_jax.training.fitted import Fitted
from causal_jax.training.workspace import Workspace

if TYPE_CHECKING:
    import pyarrow

CHUNK = 1024
"""Examples that `stream` holds at a time."""
CACHED_FROM = 16
"""Fewer files than this take less time to extract than to look up."""


class Predictions(NamedTuple):
    """For each example: its name, the model's answer, that class's probability, and them all.

    With `trust`, also whether it is `unfamiliar`: unlike the training data.
    """

    paths: list[str]
    labels: np.ndarray
    confidence: np.ndarray
    probabilities: np.ndarray
    unfamiliar: np.ndarray | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Classifier:
    """What `fit` and `load` return.

    Attributes:
        network: the trained part.
        classes: the name of each output.
        backbone: the frozen backbone whose features the network reads, if there is one.
        summary: how the model was fitted, and how well it did.
        parts: those that were fitted on the sources, if any were.
        depth: how images of more than eight bits are read.
        temperature: what the logits are divided by, so that the probabilities are calibrated.
        familiar: what tells inputs that are unlike the training data.
        explainer: the traits, which `explain` changes in a vector.
        shift: what is then added to the logits, for a site's class shares.
        cutoffs: what the probabilities are divided by, before the largest gives the answer.
        reference: what a new site is set against.
        seen: the record of its data, which is no part of the model's file.
        examples: the table of its fit, or that table's file. It is no part of the model's either.
        report: what a notebook shows of it. Nor is that.
    """

    network: Network = dataclasses.field(repr=False)
    classes: tuple[str, ...]
    backbone: Backbone | MaskedBackbone | None = dataclasses.field(repr=False)
    summary: dict[str, Any] = dataclasses.field(repr=False)
    parts: Parts | None = dataclasses.field(default=None, repr=False)
    depth: Depth = dataclasses.field(default=Depth(), repr=False)
    temperature: float = 1.0
    familiar: Familiar | Remembered | None = dataclasses.field(default=None, repr=False)
    explainer: Explainer | None = dataclasses.field(default=None, repr=False)
    shift: tuple[float, ...] | None = dataclasses.field(default=None, repr=False)
    cutoffs: tuple[float, ...] | None = None
    reference: Reference | None = dataclasses.field(default=None, repr=False)
    seen: Seen | None = dataclasses.field(default=None, repr=False)
    examples: "pyarrow.Table | Path | None" = dataclasses.field(default=None, repr=False)
    report: notebook.Report | None = dataclasses.field(default=None, repr=False)

    @classmethod
    def of(
        cls,
        fitted: Fitted,
        rule: Rule,
        context: Context,
        workspace: Workspace,
        result: Result,
        overconfidence: float,
    ) -> Self:
        """What is kept of a fit. New domains call for `overconfidence` times its temperature."""
        sources, frozen, parts = workspace.sources, workspace.setup.frozen, context.parts
        explainer = Explainer.of(context)
        held_out = Examples.answered_by(fitted.alone, sources.validation, rule)
        return cls(
            network=fitted.network,
            classes=sources.train.classes,
            backbone=fitted.backbone or frozen,
            summary=result.summary.to_json(),
            parts=parts.parts if parts and parts.pooled and frozen else None,
            temperature=rule.temperature,
            familiar=Familiar.of(fitted, workspace),
            explainer=explainer,
            cutoffs=rule.cutoffs,
            reference=Reference.of(held_out, explainer and explainer.traits, overconfidence),
            seen=Seen.of(sources, str(result.summary.request)),
            examples=result.examples,
            report=notebook.Report(result),
        )

    def predict(
        self, inputs: Any, *, skip_unreadable: bool = False, trust: bool = False, **reading: Any
    ) -> Predictions:
        """Classifies an array of images or features, or data in any form that `fit` takes.

        MTL and ARM adapt to the inputs as a whole, so give them one domain at a time. With
        `trust`, the result also has `unfamiliar`. `reading` is `fit`'s `columns` and `encoding`.
        """
        chunks = self.stream(inputs, skip_unreadable=skip_unreadable, trust=trust, **reading)
        return Predictions(*joined(chunks))

    def stream(
        self,
        inputs: Any,
        *,
        skip_unreadable: bool = False,
        trust: bool = False,
        columns: Columns = None,
        encoding: str | None = None,
    ) -> Iterator[Predictions]:
        """`predict`, a chunk at a time, in memory that does not grow with the number of files."""
        if trust and self.familiar is None:
            raise InputError(
                "this model was saved before --trust existed; fit it again to use that"
            )
        options = Options.checked(columns, encoding, labelled=False)
        paths, examples = model_inputs.gather(inputs, options, skip_unreadable)
        examples = self.shaped(examples)
        chunk = CHUNK if self.network.architecture.context == "none" else len(paths)
        strangers, cache, known = 0, uses_cache(examples), dict[Backbone, str]()
        with progress.bar("Predicting", len(paths)) as advance:
            for start in range(0, len(paths), chunk):
                rows = np.arange(start, min(start + chunk, len(paths)))
                part = examples.take(rows) if isinstance(examples, Images) else examples[rows]
                with unchanging(known):
                    chances = self.chances(read := self._features(part, cache=cache))
                said = self.rule.answers(chances)
                advance(len(rows))
                names, sure = paths[start : start + chunk], chances[np.arange(len(rows)), said]
                found = Predictions(names, np.array(self.classes)[said], sure, chances)
                if trust:
                    found = found._replace(unfamiliar=(strange := self.is_unfamiliar(read)))
                    strangers += strange.sum()
                yield found
        warn_of_strangers(strangers, len(paths))

    def explain(self, image: Any) -> Explanation:
        """Changes one file, Pillow image, array or vector in a few ways, and asks the model again.

        Each region of an image is painted out in turn. Each trait of a vector is set to what is
        usual in the second likeliest class.
        """
        image = np.asarray(image.convert("RGB")) if isinstance(image, Image.Image) else image
        given = image if isinstance(image, str | os.PathLike | Images) else np.asarray(image)[None]
        names, inputs = model_inputs.gather(given, Options(labelled=False), False)
        if len(names) > 1:
            raise InputError(f"explain takes one image, and got {len(names):,}; give one at a time")
        [x] = (inputs := self.shaped(inputs))[np.arange(1)]
        if x.ndim == 3:
            nearest = np.asarray(self.parts.assign(self.tokens(x[None])))[0] if self.parts else None
            changed = painted(x, self.parts, nearest)
        elif self.backbone:
            raise InputError(
                "this model is explained by its images; give one, and not its features"
            )
        elif self.explainer is None:
            raise InputError("this model was saved with no traits to explain it by; fit it again")
        else:
            other = np.argsort(-self.rule.weighed(self.chances(inputs))[0], kind="stable")[1]
            changed = self.explainer.moved(x, other, self.classes[other])
        name = "The input" if isinstance(given, np.ndarray) else names[0]

        def ask(some: np.ndarray) -> np.ndarray:
            return self.chances(self._features(some, cache=False))

        return explanation(name, x, changed, ask, self.rule, self.classes)

    def to_arrow(self) -> "pyarrow.Table":
        """The table of examples that the figures of its fit come from."""
        table = self.examples
        return read_table(table) if isinstance(table, Path) else at_hand(table)

    def _repr_html_(self) -> str:
        tables = Summary.from_json(self.summary)._repr_html_()
        return self.report.above(tables) if self.report and self.examples else tables

    @property
    def input_shape(self) -> tuple[int, ...]:
        """`(height, width, channels)` for a model of images, and otherwise `(features,)`."""
        side = self.backbone.config.size if self.backbone else None
        return (side, side, 3) if side else self.network.architecture.input_shape

    def in_float32(self) -> Self:
        """The same model, at full precision on any machine."""
        network = jax.tree.map(lambda leaf: leaf, self.network)
        network.encoder.dtype = "float32"
        return dataclasses.replace(
            self, network=network, summary=self.summary | {"precision": "float32"}
        )

    def probabilities(self, data: Dataset) -> np.ndarray:
        """`[n, classes]`, a domain at a time, with the features that the cache already holds."""
        seen = data.with_inputs(self._features(self.shaped(data.inputs), cache=True))
        chances = np.empty((len(data), len(self.classes)), np.float32)
        for domain in np.unique(data.domains):
            chances[data.domains == domain] = self.chances(seen.take(data.domains == domain).inputs)
        return chances

    def tokens(self, inputs: Any) -> np.ndarray:
        """Patch tokens `[n, rows, columns, channels]`, with like ones merged, for `parts`."""
        if self.backbone is None:
            raise InputError("the model has no frozen backbone, and so no patch tokens")
        images = self.shaped(model_inputs.gather(inputs, Options(labelled=False), False)[1])
        return cutting.unpacked(extract_tokens(self.base, images, precision=self.precision)[1])

    def fingerprint(self) -> str:
        """Changes when the model's answers could."""
        made: list[Any] = [self.classes, self.temperature, self.depth, self.summary.get("request")]
        made += (self.shift, self.cutoffs) if self.cutoffs else ()
        return storage.fingerprint([weights_digest(self.network), *made])

    @property
    def base(self) -> Backbone:
        assert self.backbone is not None
        return self.backbone.base if isinstance(self.backbone, MaskedBackbone) else self.backbone

    @property
    def precision(self) -> str:
        """Format 1 records no request, and its `auto` was float32 on every CPU."""
        precision = self.summary["precision"]
        if not self.summary.get("request"):
            return devices.compute_dtype(precision)
        return dtype_for(self.base, precision)

    def shaped(self, inputs: Inputs) -> Inputs:
        side = self.backbone.config.size if self.backbone else None
        return model_inputs.shaped(inputs, self.network.architecture.input_shape, side, self.depth)

    def _features(self, inputs: Inputs, *, cache: bool) -> Inputs:
        if self.backbone is None or len(inputs.shape) != 4:
            return inputs
        if cache and isinstance(self.backbone, MaskedBackbone) and self.backbone.merges:
            stored = extract_tokens(self.backbone.base, inputs, precision=self.precision)
            # A copy, as a masked backbone remembers every image that it has pooled.
            return dataclasses.replace(self.backbone).from_stored(*stored)
        backbone: Any = self.backbone
        return extract_features(backbone, inputs, precision=self.precision, cache=cache)

    def chances(self, inputs: Inputs) -> np.ndarray:
        """The probabilities, from what the network reads."""
        return self.rule.probabilities(logits(self.network, inputs))

    @property
    def rule(self) -> Rule:
        """What turns the network's logits into probabilities and answers."""
        return Rule(self.temperature, self.shift, self.cutoffs)

    def is_unfamiliar(self, inputs: Inputs) -> np.ndarray:
        """For what the network reads."""
        assert self.familiar is not None
        return self.familiar.distances(features_of(self.network, inputs)) > self.familiar.limit

    def features(self, data: Dataset) -> tuple[Inputs, Dataset]:
        """What the network reads, and the data with the features that traits are found in."""
        read = self._features(inputs := self.shaped(data.inputs), cache=True)
        if self.backbone is None or not data.holds_images:
            return read, data
        general = extract_features(self.base, inputs, precision=self.precision)
        return read, dataclasses.replace(data, general=general)

    def save(self, folder: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Writes one file into `folder`. It holds all that `load` needs, and no example."""
        with saving(folder, self.summary, overwrite) as draft:
            self.write(draft)

    def write(self, draft: Path) -> None:
        """Writes the model's file into an empty folder."""
        model_file.write(draft / MODEL, self.stored)

    def write_record(self, draft: Path) -> None:
        if self.seen:
            self.seen.save(draft / SEEN)

    @property
    def stored(self) -> dict[str, Any]:
        """The fields that its file holds."""
        return {k: v for k, v in vars(self).items() if k not in ("seen", "examples", "report")}


def uses_cache(inputs: Inputs) -> bool:
    """Whether predictions share their features with other runs. They never need the cache."""
    return isinstance(inputs, Images) and len(inputs) >= CACHED_FROM and can_be_written()


def joined(chunks: Iterable[tuple[Any, ...]]) -> list[Any]:
    """The paths, and then each array that was asked for, from a stream of predictions."""
    paths, *arrays = zip(*chunks, strict=True)
    given = (np.concatenate(parts) for parts in arrays if parts[0] is not None)
    return [[path for part in paths for path in part], *given]


def saving(
    folder: str | os.PathLike, summary: dict[str, Any], overwrite: bool
) -> contextlib.AbstractContextManager[Path]:
    """Gives the draft to write a model into, unless something in `folder` is in its way."""
    run_folder.refuse_strangers(folder := storage.as_path(folder), [MODEL])
    run_folder.refuse_finished(folder, [MODEL], overwrite)
    if summary_in(folder, summary) is None:
        for name in AUDIT:
            run_folder.refuse_other_kind(folder, name, "the results of another run")
    return run_folder.writing(folder, request=summary.get("request"))


def summary_in(folder: Path, own: dict[str, Any]) -> dict[str, Any] | None:
    """The summary in `folder`, if it is the whole of a model's `own`."""
    if (folder / SUMMARY).is_file():
        with contextlib.suppress(InputError):
            found = read_summary(folder)[0].to_json()
            if all(found.get(key) == own.get(key) for key in ("request", "provenance")):
                return found
    return None
