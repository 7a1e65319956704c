"""Handing a command's flags to the Python function of the same name."""

from collections.abc import Mapping
from typing import Any

import causal_jax
from causal_jax.cli import options
from causal_jax.cli.runtime import started

_OF_THE_TERMINAL = ("backend", "distributed", "as_json", "no_images", "column", "positive")


def forward(name: str, flags: Mapping[str, Any], **converted: Any) -> Any:
    """Starts JAX, and calls the function with the `flags`, which are the command's `locals()`.

    A flag that was not given is left to the function's default. `converted` replaces or adds some.
    """
    columns = options.with_positive(flags.get("column"), flags.get("positive", ""))
    given = {**flags, "columns": columns, **converted}
    given = {k: v for k, v in given.items() if v is not None and k not in _OF_THE_TERMINAL}
    with started(flags["backend"], flags.get("distributed")):
        return getattr(causal_jax, name)(**given)
