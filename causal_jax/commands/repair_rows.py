"""Which examples a repair learns from, which choose what it removes, and which judge it."""

from typing import NamedTuple

from causal_jax._internal.wording import some
from causal_jax.data import gate
from causal_jax.data.record import Dataset, Subset
from causal_jax.data.seen import Admitted, admit
from causal_jax.data.splits import deal, stratified
from causal_jax.errors import InputError

MAX_TRAINING_EXAMPLES = 4000
"""To train on."""
FEWEST_TO_CHOOSE = 100


class RepairRows(NamedTuple):
    """Those to `train` on, those that `choose`, which the model never saw, and those to `score`."""

    train: Dataset
    choose: Dataset
    score: Admitted
    notes: list[str]


def divided(data: Dataset, seed: int, *, choosing: bool) -> RepairRows:
    """The test split is scored, or else two fifths of what the model has not seen.

    A model hides its shortcuts on its training images. So if there are no others for `choosing`
    what to remove, half of the test does that, and is then neither trained on nor scored.
    """
    test, fold = data.listed(Subset.TEST), deal(data, 10, seed)
    unseen = gate.seen(data, data.listed(Subset.TRAIN)) == 0
    if not unseen.any():
        raise InputError(
            "the model has seen every example, by the data's splits, so nothing could show that a "
            "repair helps; add a validation or test split"
        )
    score = test if test.any() and not test.all() else unseen & (fold < 4)
    train, choose, notes = ~score, unseen & ~score, []
    if choosing and choose.sum() < FEWEST_TO_CHOOSE and (score & unseen).sum() > 2 * choose.sum():
        choose, score = choose | (score & unseen & (fold % 2 == 1)), score & (fold % 2 == 0)
        notes.append(
            "half of the test examples chose what to remove, and were neither trained on nor "
            "scored; to score them all, add a validation split, or name it with --ignore"
        )
    if lacking := [c for at, c in enumerate(data.classes) if at not in data.labels[train]]:
        raise InputError(f"there is no example of {some(lacking)} to train on; add some")
    admitted, taught = admit(data, score, gate.seen(data, train | choose)), data.take(train)
    taught = taught.take(stratified(taught, MAX_TRAINING_EXAMPLES, seed))
    return RepairRows(taught, data.take(choose), admitted, notes)
