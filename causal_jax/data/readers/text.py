"""Text files, as editors and spreadsheets on any system save them."""

from pathlib import Path

from causal_jax._internal.wording import warn
from causal_jax.errors import InputError

_UNSAID = ["utf_8", "utf_16", "utf_32", "cp1252"]
"""What is tried when no encoding is given. A few short names can't tell any others apart."""


def read_text(path: Path, encoding: str | None) -> str:
    """The text in `path`, with plain line endings."""
    from charset_normalizer import from_path

    tried = [encoding] if encoding else _UNSAID
    try:
        fits = from_path(path, cp_isolation=tried, threshold=99, preemptive_behaviour=False)
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}; check its permissions") from error
    best = min(fits, key=lambda fit: fit.encoding == "cp1252", default=None)
    if best is None or "\0" in str(best):
        raise InputError(
            f"{path} is not text in {encoding or 'a known encoding'}; save it as UTF-8, or name "
            "its encoding, as in --encoding shift_jis"
        )
    if best.encoding == "cp1252" and not encoding:
        warn(
            f"{path} is not Unicode, and is read in the encoding Windows-1252; if names look "
            "wrong, name another, as in --encoding shift_jis"
        )
    return str(best).replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "").rstrip("\x1a")
