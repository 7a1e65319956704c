"""Yes-or-no tasks: some classes against the rest, or each of an image's many labels."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from causal_jax._internal.wording import some
from causal_jax.data.readers import names
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError, unknown

SIDES = NEGATIVE, POSITIVE = "negative", "positive"
MIN_EXAMPLES_PER_SIDE = 5
"""Examples of either side."""
_SAY_NO = re.compile(r"0|-1|no|false|neg(ative)?|benign|normal|healthy|control|absent")


def against_the_rest(data: Dataset, positive: Sequence[str], *, strict: bool = True) -> Dataset:
    """With these classes as one. Unless `strict`, the data may lack any of them, or all others."""
    known = list(map(names.key, data.classes))
    strangers = [name for name in positive if names.key(name) not in known]
    if strangers and strict:
        raise unknown("class", strangers[0], data.classes)
    is_positive = np.isin(known, list(map(names.key, positive)))
    if strict and is_positive.all():
        raise InputError(f"--positive leaves no class to be negative; name fewer of {some(known)}")
    labels = is_positive[data.labels].astype(np.int32)
    negative = tuple(np.array(data.classes)[~is_positive].tolist())
    return dataclasses.replace(
        data, classes=SIDES, labels=labels, positive=tuple(positive), negative=negative
    )


def positive_of(classes: Sequence[str]) -> int | None:
    """Which of two classes is the finding, if their names show it.

    >>> positive_of(["abnormal", "normal"]), positive_of(["0", "1"]), positive_of(["cat", "dog"])
    (0, 1, None)
    """
    says_no = [bool(_SAY_NO.fullmatch(names.key(name))) for name in classes]
    return says_no.index(False) if sorted(says_no) == [False, True] else None


def of_label(data: Dataset, label: str) -> Dataset:
    """The examples for which one of the `tasks` is known. The other labels stay as columns."""
    others = {name: cells for name, cells in data.columns.items() if name != label}
    labels = (data.columns[label] == POSITIVE).astype(np.int32)
    one = dataclasses.replace(data, classes=SIDES, labels=labels, columns=others, tasks=())
    one = one if (known := np.isin(data.columns[label], SIDES)).all() else one.take(known)
    used = [name for at, name in enumerate(one.domain_names) if at in one.domains]
    return one.only(used) if len(one) else one


def too_few(one: Dataset) -> str | None:
    """Why what `of_label` gave can't be learned, if it can't."""
    negative, positive = one.counts().sum(axis=0)
    if min(negative, positive) >= MIN_EXAMPLES_PER_SIDE:
        return None
    counts = f"{positive} positive and {negative} negative examples"
    return f"it has {counts}; give {MIN_EXAMPLES_PER_SIDE} or more of each"


def refuse_many(data: Dataset) -> None:
    if data.tasks:
        raise InputError(
            f"the data has many labels an image ({some(data.tasks)}), and this takes one; choose "
            "it with --column label=NAME"
        )
