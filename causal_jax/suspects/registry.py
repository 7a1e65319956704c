"""Every kind of suspect, and the way from a name to one."""

from collections.abc import Sequence

from causal_jax._internal import storage
from causal_jax.errors import InputError, unknown
from causal_jax.suspects.background import Background
from causal_jax.suspects.column import Column
from causal_jax.suspects.domain_cue import DomainCue
from causal_jax.suspects.mark import Mark
from causal_jax.suspects.marked import Marked
from causal_jax.suspects.parts import SomeParts
from causal_jax.suspects.protocol import Context, Suspect
from causal_jax.suspects.site import Site
from causal_jax.suspects.statistic import Statistic
from causal_jax.suspects.trait import Trait
from causal_jax.suspects.words import Words

KINDS: list[type[Suspect]] = [
    Background,
    Mark,
    SomeParts,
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


def parse(texts: str | Sequence[str], context: Context) -> tuple[str, ...]:
    """The names in their usual spelling. One that can't be used is refused, with the choices."""
    choices, names = [name for kind in KINDS for name in kind.choices(context)], []
    for text in map(str.strip, [texts] if isinstance(texts, str) else texts):
        if (kind := kind_of(text)) is not Suspect and not kind.choices(context):
            raise InputError(
                f"--ignore {text} needs {kind.needs}; here, choose from "
                f"{', '.join(choices) or 'nothing'}"
            )
        if kind is Suspect or not kind.accepts(name := str(kind.spelling(text)), context):
            nothing = ["nothing, as the data has no other columns"]
            raise unknown("thing to ignore", text, choices or nothing)
        names.append(name)
    return tuple(dict.fromkeys(names))


def ignored(context: Context) -> list[Suspect]:
    """What the setup's `ignore` stands for on these sources."""
    return [kind_of(name).named(name, context) for name in context.setup.ignore]


def usual(context: Context) -> list[Suspect]:
    """All that are examined unasked."""
    return [suspect for kind in KINDS for suspect in kind.find(context)]


def passed_over(context: Context) -> dict[str, str]:
    """What was not examined, though it could be named, and why."""
    return {name: why for kind in KINDS for name, why in kind.passed_over(context).items()}


def contents(names: Sequence[str]) -> list[str]:
    """Changes when a file that any of the names refers to does."""
    files = (name.partition(":")[2] for name in names if kind_of(name).names_a_file)
    return [storage.checksum(storage.as_path(file)) for file in files]
