"""The commands that take a model from elsewhere."""

import functools
import json
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Exit, Option

from causal_jax.cli import options
from causal_jax.cli.commands import show_report
from causal_jax.cli.forwarding import (
    LABELLED,
    RUNNING,
    SUSPECTS,
    also_takes,
    drawing,
    forward,
)

FAILED = 3
"""The exit code of `--fail-on`. That of an error is 1, and of a wrong flag 2."""

MODEL = "draws size mean std classes architecture backbone as_json"


@also_takes(SUSPECTS, MODEL, LABELLED, RUNNING)
def audit(
    data: options.Data,
    out: options.Out,
    model: Annotated[
        str | None,
        Option(help="An ONNX or PyTorch file, a hub classifier, a run, or file.py:function."),
    ] = None,
    predictions: Annotated[
        Path | None, Option(help="In place of the model, a table of its answers or probabilities.")
    ] = None,
    fail_on: Annotated[
        Literal["shortcut", "unclear"] | None,
        Option(
            help=f"Exit with {FAILED} at this verdict or a worse one, or if a label is skipped."
        ),
    ] = None,
    **flags: Any,
) -> None:
    """Find the shortcuts of a model that you trained elsewhere, and write a report."""
    summary = _forward("audit", locals())
    if flags["as_json"]:
        print(json.dumps(summary.to_json(), indent=1))
    if fail_on and (summary.verdict in ("shortcut", fail_on) or summary.skipped):
        raise Exit(FAILED)


@also_takes(SUSPECTS, MODEL, LABELLED, RUNNING)
def repair(
    data: options.Data,
    out: options.Out,
    model: Annotated[str, Option(help="An ONNX or PyTorch file, or a hub classifier or folder.")],
    fine_tune: Annotated[
        bool, Option("--fine-tune", help="Train the whole network, and not only its last layer.")
    ] = False,
    steps: Annotated[int | None, Option(help="Of --fine-tune, with 32 images each.")] = None,
    **flags: Any,
) -> None:
    """Remove the shortcuts of a model that you trained elsewhere, and hand it back."""
    repaired = _forward("repair", locals())
    if flags["as_json"]:
        print(json.dumps(repaired.summary.to_json(), indent=1))


def _forward(name: str, given: dict[str, Any]) -> Any:
    flags = given["flags"]
    shown = functools.partial(show_report, no_images=flags["no_images"])
    lists: Any = {name: options.numbers(flags[name]) for name in ("mean", "std")}
    lists["classes"] = options.names(flags["classes"]) or None
    then = drawing(flags) if flags["as_json"] else shown
    return forward(name, given, **lists, then=then, fail_on=None)
