"""The names that `--ignore` takes, and the suspects that they stand for."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from causal_jax._internal.wording import warn
from causal_jax.audit import suspects, words
from causal_jax.audit.suspects import DOMAIN_CUE, Cut, Suspect
from causal_jax.bases.parts import COUNT, SMALLEST_GRID
from causal_jax.data.record import Dataset
from causal_jax.data.statistics import STATISTICS
from causal_jax.errors import InputError, unknown
from causal_jax.training.setup import Setup

_ALSO_CALLED = {"blur": "sharpness", "darkness": "brightness", "color": "colour", "cast": "colour"}
_REGIONS = ("background", "object", "mark")


def checked(names: str | Sequence[str], data: Dataset, setup: Setup) -> tuple[str, ...]:
    """The names in their usual spelling. One that can't be used is refused, with the choices."""
    choices = [f"column:{name}" for name in data.columns]
    if len(data.domain_names) > 1:
        choices += ["column:domain", *[DOMAIN_CUE] * (not setup.trains_on_images)]
    if data.holds_images:
        choices += [*STATISTICS]
        choices += ["words:PHRASE"]
    if has_parts(setup):
        choices = [*_REGIONS, f"part:0 to part:{COUNT - 1}", *choices]
    found = []
    for given in [names] if isinstance(names, str) else names:
        name = _ALSO_CALLED.get(given.strip().lower(), given.strip())
        name = name.lower() if name.lower() in (*_REGIONS, *STATISTICS) else name
        if phrases := words.phrases_in(name):
            found.append(_checked_phrases(phrases, data))
            continue
        if is_region(name) and not has_parts(setup):
            raise InputError(
                f"--ignore {name} needs images, and a backbone that cuts them into {SMALLEST_GRID} "
                f"× {SMALLEST_GRID} patches or more; here, choose from "
                f"{', '.join(choices) or 'nothing'}"
            )
        if name not in choices and not (_numbers(name) and max(_numbers(name)) < COUNT):
            raise unknown(
                "thing to ignore", given, choices or ["nothing, as the data has no other columns"]
            )
        if name.startswith("column:"):
            suspects.from_column(name.removeprefix("column:"), data)
        found.append(name)
    return tuple(dict.fromkeys(found))


def _checked_phrases(phrases: list[str], data: Dataset) -> str:
    if not data.holds_images:
        raise InputError("words are matched to images, and the data holds features; give images")
    for phrase, name in itertools.product(phrases, data.classes):
        if re.search(rf"\b{re.escape(name.replace('_', ' '))}s?\b", phrase, re.IGNORECASE):
            warn(f"{phrase!r} names the class {name}, so ignoring it removes a true cause")
    return words.PREFIX + ", ".join(phrases)


def has_parts(setup: Setup) -> bool:
    """Whether the backbone gives enough patches to cut into parts."""
    return setup.backbone is not None and min(setup.backbone.grid[:2]) >= SMALLEST_GRID


def is_region(name: str) -> bool:
    return name in _REGIONS or bool(_numbers(name))


def _numbers(name: str) -> list[int]:
    is_parts = re.fullmatch(r"part: ?\d+(, ?\d+)*", name)
    return [int(number) for number in re.findall(r"\d+", name)] if is_parts else []


def suspects_named(
    train: Dataset, setup: Setup, cut: Cut | None, shown: Cut | None = None
) -> list[Suspect]:
    """What `setup.ignore` stands for on these sources.

    Args:
        cut: their parts.
        shown: the parts whose numbers the user has seen, if those were fitted on more sources.
    """
    found = []
    for name in setup.ignore:
        if name.startswith("column:"):
            found.append(suspects.from_column(name.removeprefix("column:"), train))
        elif (phrases := words.phrases_in(name)) and setup.describer:
            found.append(words.Words(setup.describer).suspect(phrases))
        elif name == DOMAIN_CUE:
            found.append(suspects.domain_cue(train, embedded=setup.backbone is not None))
        elif name in STATISTICS:
            found += [suspect for suspect in suspects.from_statistics() if suspect.name == name]
        elif cut is not None:
            found.append(cut.suspect(_chosen(name, cut, shown or cut), name))
    return found


def _chosen(name: str, cut: Cut, shown: Cut) -> list[int]:
    if name not in _REGIONS:
        alike, numbers = cut.parts.centres @ shown.parts.centres.T, _numbers(name)
        nearest = np.flatnonzero(np.isin(alike.argmax(axis=1), numbers))
        return np.union1d(nearest, alike[:, numbers].argmax(axis=0)).tolist()
    if name == "mark":
        if not cut.marks.any():
            raise InputError(
                "no part of these images keeps to one place in the frame, as a mark does; fit "
                "without --ignore, look at the parts in the report, and name some, as in "
                "--ignore part:7"
            )
        return np.flatnonzero(cut.marks).tolist()
    if not cut.parts.background.any():
        raise InputError(
            f"these images have no central object, and so no {name} to presume; fit without "
            "--ignore, look at the parts in the report, and name some, as in --ignore part:7"
        )
    return np.flatnonzero(cut.parts.background == (name == "background")).tolist()
