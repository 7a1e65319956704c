"""`training_set`: what `fit --ignore` trains on, for a training loop of one's own."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from causal_jax.backbones.backbone import unchanging
from causal_jax.commands import stages
from causal_jax.commands.fit_plan import FitOptions, plan_fit
from causal_jax.commands.options import AuditOptions, Reading, Training
from causal_jax.data.readers import Columns, Data
from causal_jax.data.record import Dataset, joined
from causal_jax.errors import InputError
from causal_jax.removal.debiasing import crossed_copies
from causal_jax.removal.loop import context_of
from causal_jax.suspects import registry
from causal_jax.suspects.expert import offsets_for
from causal_jax.suspects.pasting import enlarged
from causal_jax.suspects.protocol import Suspect

MAX_WEIGHT = 50
"""Against the lightest example. One whose label is wrong would otherwise outweigh the rest."""


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingSet:
    """A sequence of `(input, label, offsets)`: the training examples, and then crossed copies.

    Add the `offsets` to the logits in the loss, or else multiply each loss by its example's weight.

    Attributes:
        inputs: takes an array of rows, and gives uint8 images `[rows, side, side, 3]` or features.
        labels: `[n]`, places in `classes`.
        offsets: `[n, classes]`, the log-probability of each class, from the ignored cues alone.
        hosts: `[n]`, the training example that each was made from, which is itself if it is intact.
    """

    inputs: Any = dataclasses.field(repr=False)
    labels: np.ndarray = dataclasses.field(repr=False)
    offsets: np.ndarray = dataclasses.field(repr=False)
    hosts: np.ndarray = dataclasses.field(repr=False)
    classes: tuple[str, ...]
    _intact: Dataset = dataclasses.field(repr=False)
    _suspects: Sequence[Suspect] = dataclasses.field(repr=False)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> tuple[np.ndarray, int, np.ndarray]:
        return self.inputs[np.array([row])][0], int(self.labels[row]), self.offsets[row]

    @property
    def names(self) -> list[str]:
        """The path or the row of each example's host, in the data as it was given."""
        return [self._intact.name_of(row) for row in self.hosts]

    @property
    def weights(self) -> np.ndarray:
        """`[n]` with a mean of 1, under which the cues say nothing of the class."""
        weights = 1 / softmax(self.offsets, axis=1)[np.arange(len(self)), self.labels].clip(1e-9)
        weights = weights.clip(max=MAX_WEIGHT * weights.min())
        return weights / weights.mean()

    def masks(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """`[rows, side, side]`, true where an ignored cue lies in the hosts of these rows."""
        some = self._intact.take(self.hosts[np.asarray(rows)])
        each = [masks for suspect in self._suspects if (masks := suspect.masks(some)) is not None]
        if not each:
            raise InputError(
                "only a mark, a part or the background has a mask; ignore one of those"
            )
        shape = self.inputs.shape[1:]
        return np.any([[enlarged(mask, shape) > 0.5 for mask in own] for own in each], axis=0)


@unchanging()
def training_set(
    data: Data,
    *,
    ignore: str | Sequence[str] = (),
    review: str | os.PathLike | None = None,
    targets: Sequence[str] = (),
    backbone: Any = None,
    size: int | None = None,
    splits: str | os.PathLike | None = None,
    columns: Columns = None,
    encoding: str | None = None,
    seed: int = 0,
) -> TrainingSet:
    """The examples outside any test split and targets, set up so that some cues earn nothing.

    The arguments are those of `fit`, and a cue has the name that it has there.
    """
    task = FitOptions(targets=targets, seed=seed)
    audit_options = AuditOptions(ignore, review=review)
    plan = plan_fit(
        data, task, Reading(splits, columns, encoding), Training(backbone, size=size), audit_options
    )
    if plan.data.tasks:
        raise InputError("this data has many labels; choose one with columns={'label': NAME}")
    whole = plan.with_features()
    workspace = stages.split(whole, plan.of_label(None, whole).split.sources, plan.setup, seed)
    if not (suspects := registry.answered(context_of(workspace))[0]):
        raise InputError("nothing is to be ignored in this data; pass `ignore`, or a `review`")

    train = workspace.sources.both or workspace.sources.train
    inputs = train.inputs if train.images is None else train.images
    intact = dataclasses.replace(train, inputs=inputs, offsets=offsets_for(suspects, train)(train))
    crossed = list(crossed_copies(suspects, train, seed))
    every = joined(pieces := [intact, *(images for _, images, _ in crossed)])
    return TrainingSet(
        every.inputs,
        every.labels,
        every.offsets + np.concatenate([piece.log_priors() for piece in pieces]),
        np.concatenate([np.arange(len(train)), *(rows for *_, rows in crossed)]),
        train.classes,
        train,
        suspects,
    )
