"""The flags that commands share, and handing them to the Python function of the same name."""

import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import causal_jax
from causal_jax.cli import options
from causal_jax.cli.runtime import started

READING = "column encoding skip_unreadable"
LABELLED = f"splits positive {READING}"
SUSPECTS = "ignore accept review describe describer by"
RUNNING = "seed overwrite no_images precision backend"

_OF_THE_TERMINAL = ("backend", "distributed", "as_json", "no_images", "column", "positive")

Command = Callable[..., None]


def _shared(
    ignore: options.Ignore = None,
    accept: options.Accept = None,
    review: options.Review = None,
    describe: options.Describe = False,
    describer: options.Describer = None,
    by: options.By = None,
    splits: options.Splits = None,
    column: options.Columns = None,
    positive: options.Positive = "",
    encoding: options.Encoding = None,
    skip_unreadable: options.SkipUnreadable = False,
    draws: options.Draws = 4000,
    size: options.ModelSize = None,
    mean: options.Mean = "",
    std: options.Std = "",
    classes: options.Classes = "",
    architecture: options.Architecture = None,
    backbone: options.PartsBackbone = None,
    sensitivity: options.Sensitivity = None,
    as_json: options.Json = False,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
    no_images: options.NoImages = False,
    precision: options.Precision = "auto",
    backend: options.Backend = "auto",
    distributed: options.Distributed = None,
) -> None:
    """Only its signature is used."""


def also_takes(*names: str) -> Callable[[Command], Command]:
    """Gives a command some shared flags after its own. It receives them in `**flags`."""
    shared = inspect.signature(_shared).parameters

    def extended(command: Any) -> Command:
        *own, _ = (signature := inspect.signature(command)).parameters.values()
        more = [shared[name] for name in " ".join(names).split()]
        command.__signature__ = signature.replace(parameters=own + more)
        return command

    return extended


def forward(name: str, given: Mapping[str, Any], *inputs: Any, **converted: Any) -> Any:
    """Starts JAX, and calls the function with what is `given`: the command's `locals()`.

    A flag that was not given is left to the function's default. `converted` replaces or adds some.
    """
    flags = {**given, **given["flags"], "flags": None}
    flags["columns"] = options.with_positive(flags.get("column"), flags.get("positive", ""))
    passed = {k: v for k, v in (flags | converted).items() if v is not None}
    with started(flags["backend"], flags.get("distributed")):
        function = getattr(causal_jax, name)
        return function(*inputs, **{k: v for k, v in passed.items() if k not in _OF_THE_TERMINAL})


def drawing(flags: Mapping[str, Any]) -> Callable[[Path], object]:
    """The last step of a command that prints its own result."""
    return functools.partial(causal_jax.write_report, images=not flags["no_images"])
