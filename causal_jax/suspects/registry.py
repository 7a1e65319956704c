"""Every kind of suspect, and the way from a name to one."""

import contextlib
import dataclasses
from collections.abc import Sequence

from causal_jax._internal import storage
from causal_jax.data.readers import tables
from causal_jax.errors import InputError, unknown
from causal_jax.suspects.background import Background
from causal_jax.suspects.column import Column
from causal_jax.suspects.domain_cue import DomainCue
from causal_jax.suspects.mark import Mark
from causal_jax.suspects.marked import Marked
from causal_jax.suspects.parts import Part
from causal_jax.suspects.protocol import Context, NotHere, Suspect
from causal_jax.suspects.site import Site
from causal_jax.suspects.statistic import Statistic
from causal_jax.suspects.trait import Trait
from causal_jax.suspects.words import Words
from causal_jax.training.setup import Reviewed, Setup

KINDS: list[type[Suspect]] = [
    Background,
    Mark,
    Part,
    Site,
    DomainCue,
    Statistic,
    Column,
    Trait,
    Marked,
    Words,
]


def register(kind: type[Suspect]) -> type[Suspect]:
    """Has `fit` and `audit` examine a subclass of `Suspect`, and `--ignore` take its name."""
    if not (isinstance(kind, type) and issubclass(kind, Suspect)):
        raise InputError(f"{kind!r} is not a kind of suspect; pass a subclass of Suspect")
    # A notebook's cell may well run twice.
    others = [k for k in KINDS if (k.__module__, k.__name__) != (kind.__module__, kind.__name__)]
    if (name := getattr(kind, "name", None)) and any(other.spelling(name) for other in others):
        raise InputError(f"the name {name!r} is taken; choose another")
    KINDS[:] = [*others, kind]
    return kind


def kind_of(name: str) -> type[Suspect]:
    """A name from a run that had other kinds registered gets the plain `Suspect`."""
    return next((kind for kind in KINDS if kind.spelling(name)), Suspect)


def parse(
    texts: str | Sequence[str], context: Context, flag: str = "ignore"
) -> tuple[Reviewed, ...]:
    """The names in their usual spelling. One that can't be used is refused, with the choices."""
    choices, names = [name for kind in KINDS for name in kind.choices(context)], []
    for text in map(str.strip, [texts] if isinstance(texts, str) else texts):
        if (kind := kind_of(text)) is not Suspect and not kind.choices(context):
            raise InputError(
                f"--{flag} {text} needs {kind.needs}; here, choose from "
                f"{', '.join(choices) or 'nothing'}"
            )
        if kind is Suspect or not kind.accepts(name := str(kind.spelling(text)), context):
            nothing = ["nothing, as the data has no other columns"]
            raise unknown(f"thing to {flag}", text, choices or nothing)
        names.append(name)
    return tuple(map(Reviewed, dict.fromkeys(names)))


def found(reviewed: Reviewed, context: Context) -> Suspect | None:
    """What a name stands for here. One from another run may stand for nothing."""
    kind, (name, signature) = kind_of(reviewed.name), reviewed
    if signature is None:
        return kind.named(name, context)
    with contextlib.suppress(NotHere):
        if kind is not Suspect and kind.choices(context):
            return kind.named(name, dataclasses.replace(context, signature=signature))
    return None


def answered(context: Context) -> tuple[list[Suspect], list[Suspect]]:
    """Those that the setup ignores, and those that it accepts.

    Where answers disagree, a flag overrules a review, and within a review `ignore` does.
    """
    setup, answers = context.setup, dict[str, tuple[Suspect, bool]]()
    given = [*((each, False) for each in setup.accept), *((each, True) for each in setup.ignore)]
    for reviewed, is_ignored in sorted(given, key=lambda pair: pair[0].signature is None):
        if suspect := found(reviewed, context):
            answers[suspect.name] = suspect, is_ignored
    return (
        [suspect for suspect, is_ignored in answers.values() if is_ignored],
        [suspect for suspect, is_ignored in answers.values() if not is_ignored],
    )


def signed(suspects: Sequence[Suspect]) -> tuple[Reviewed, ...]:
    """What finds these again in other examples."""
    return tuple(Reviewed(suspect.name, suspect.signature() or {}) for suspect in suspects)


def usual(context: Context, *, removable: bool = False) -> list[Suspect]:
    """All that are examined unasked, or only those that may be removed unasked."""
    kinds = (kind for kind in KINDS if kind.removed_unasked or not removable)
    return [suspect for kind in kinds for suspect in kind.find(context)]


def are_read(what: str, setup: Setup) -> bool:
    """Whether any suspect that the user named `reads` that."""
    return any(what in kind_of(each.name).reads for each in (*setup.ignore, *setup.accept))


def file_in(name: str) -> str | None:
    """The table that a name such as `examples:marks.csv` refers to."""
    rest = name.partition(":")[2]
    return rest if rest.lower().endswith((*tables.SUFFIXES, ".txt")) else None


def contents(setup: Setup) -> list[object]:
    """Changes when any signature does, or any file that a name refers to."""
    named = (*setup.ignore, *setup.accept)
    files = (storage.as_path(file) for each in named if (file := file_in(each.name)))
    signatures = (each.signature for each in named if each.signature)
    return [*(storage.checksum(file) for file in files if file.is_file()), *signatures]
