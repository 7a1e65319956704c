"""The fitted classifier that every method returns."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from causal_jax.bases.masked_backbone import MaskedBackbone
from causal_jax.data.record import Dataset
from causal_jax.errors import DivergedError
from causal_jax.models.network import Network
from causal_jax.training.selection import History
from causal_jax.training.state import Model


@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    """A classifier fitted on the sources.

    Attributes:
        network: the weights that source validation chose.
        last: the whole model after the last step, which the oracle rule uses. With SWAD it
            holds the average.
        validation: `network`'s accuracy on the held-out part of each source.
        history: at each check, the step, the loss terms, the validation accuracy and loss, and
            what the observer saw.
        controls: classifiers trained alike, that differ in the one thing that the method claims.
        backbone: what stands in for the frozen backbone, if some parts were removed.
        is_balanced_head: whether it is the plain linear head, which is quick to fit again.
    """

    network: Network
    last: Model
    validation: np.ndarray
    history: History = dataclasses.field(default_factory=list)
    controls: Mapping[str, Sequence["Fitted"]] = dataclasses.field(default_factory=dict)
    backbone: MaskedBackbone | None = None
    is_balanced_head: bool = False

    def inputs_of(self, data: Dataset) -> Any:
        """What the network reads of prepared data."""
        if self.backbone is None:
            return data.inputs
        return self.backbone.from_stored(np.asarray(data.inputs), data.tokens)

    @property
    def alone(self) -> "Fitted":
        """This classifier, without its controls."""
        return dataclasses.replace(self, controls={})

    @property
    def family(self) -> dict[str, Sequence["Fitted"]]:
        """This classifier, as `model`, and its controls."""
        return {"model": [self], **self.controls}


Outcome = Fitted | DivergedError
