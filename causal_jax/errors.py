"""Errors that a user can act on. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable


class CausalJaxError(Exception):
    """The base of every error whose message names a cause and a fix."""


class InputError(CausalJaxError, ValueError):
    """Data, a setting or a file can't be used as given."""


class CannotExamine(InputError):
    """The examples or the answers are too few or too poor, whatever the flags say.

    With many labels an image, the label in question is skipped and the others go on.
    """


class DownloadError(CausalJaxError, OSError):
    """A download failed, or did not pass its check."""


class StorageError(CausalJaxError, OSError):
    """Output could not be written, or its folder is in use."""


class DivergedError(CausalJaxError, ArithmeticError):
    """A loss became NaN or grew without bound."""


class DataWarning(UserWarning):
    """The data can be used, but something in it deserves a look."""


def unknown(kind: str, name: object, choices: Iterable[object]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one as a hint."""
    names = [str(choice) for choice in choices]
    near = difflib.get_close_matches(str(name).lower(), names, n=1)
    hint = f" (did you mean {near[0]!r}?)" if near else ""
    return InputError(f"unknown {kind} {name!r}{hint}; choose from {', '.join(names)}")
