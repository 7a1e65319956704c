"""`review.json`: the user's answers about suspects, with enough to know each one again."""

import os
from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from causal_jax._internal import storage
from causal_jax._internal.layout import REVIEW
from causal_jax.errors import InputError
from causal_jax.evidence.audit import Audit
from causal_jax.evidence.cases import Status
from causal_jax.evidence.records import Record
from causal_jax.suspects import registry
from causal_jax.suspects.protocol import Context

FORMAT_VERSION = 1


class Cue(Record, frozen=True):
    """One suspect. Its `answer` is None while it waits for one.

    Attributes:
        label: which of many labels it is about.
        signature: what `Suspect.signature` gave.
    """

    name: str
    answer: Literal["ignore", "accept"] | None
    label: str | None = None
    signature: dict[str, Any] | None = None


def cues_of(audit: Audit, context: Context) -> list[Cue]:
    """What is answered or asked now, and the earlier answers about cues that aren't here."""
    found = []
    for finding in audit.findings:
        is_ignored = finding.name in audit.ignored and finding.case.suspect not in audit.unasked
        answer: Any = (
            "accept" if finding.state == Status.ACCEPTED else "ignore" if is_ignored else None
        )
        if answer or finding.state in (Status.SHORTCUT, Status.QUESTION):
            found.append(Cue(finding.name, answer, signature=finding.case.suspect.signature()))
    for answer, some in (("ignore", context.setup.ignore), ("accept", context.setup.accept)):
        absent = (
            each
            for each in some
            if each.signature is not None and not registry.found(each, context)
        )
        found += [Cue(name, answer, signature=dict(signature or {})) for name, signature in absent]
    return found


def to_json(cues: Sequence[Cue]) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, "cues": [cue.to_json() for cue in cues]}


def read_review(file: str | os.PathLike) -> list[Cue]:
    """From that file, or from the run folder that holds it."""
    path = storage.as_path(file)
    if not (path := path / REVIEW if path.is_dir() else path).is_file():
        raise InputError(f"there is no file {path}; give --review the {REVIEW} of an earlier run")
    try:
        return msgspec.convert(
            storage.read_json(path, newest=FORMAT_VERSION).get("cues"), list[Cue]
        )
    except msgspec.ValidationError as error:
        raise InputError(
            f'{path} is not a review ({error}); each of its "cues" needs a "name", and an '
            '"answer" of "ignore", "accept" or null'
        ) from error
