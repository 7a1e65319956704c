"""The commands that take a model from elsewhere."""

import functools
import json
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Exit, Option

import causal_jax
from causal_jax.cli import options
from causal_jax.cli.commands import show_report
from causal_jax.cli.forwarding import forward

FAILED = 3
"""The exit code of `--fail-on`. That of an error is 1, and of a wrong flag 2."""

Draws = Annotated[int, Option(help="The most images to give the model in an audit.")]
Size = Annotated[int | None, Option(help="The side of the images that it reads.")]
Mean = Annotated[str, Option(help="Its normalisation, as 0.485,0.456,0.406.")]
Std = Annotated[str, Option(help="The same, as 0.229,0.224,0.225.")]
Classes = Annotated[str, Option(help="Its outputs in order, as a,b or FILE.txt.")]
Architecture = Annotated[str | None, Option(help="timm's name, for a state dict.")]
Backbone = Annotated[str | None, Option(help="The one that finds the images' parts.")]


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
    ignore: options.Ignore = None,
    accept: options.Accept = None,
    review: options.Review = None,
    draws: Draws = 4000,
    size: Size = None,
    mean: Mean = "",
    std: Std = "",
    classes: Classes = "",
    architecture: Architecture = None,
    as_json: options.Json = False,
    fail_on: Annotated[
        Literal["shortcut", "unclear"] | None,
        Option(
            help=f"Exit with {FAILED} at this verdict or a worse one, or if a label is skipped."
        ),
    ] = None,
    by: options.By = None,
    backbone: Backbone = None,
    describe: options.Describe = False,
    describer: options.Describer = None,
    splits: options.Splits = None,
    column: options.Columns = None,
    positive: options.Positive = "",
    encoding: options.Encoding = None,
    seed: options.Seed = 0,
    skip_unreadable: options.SkipUnreadable = False,
    overwrite: options.Overwrite = False,
    no_images: options.NoImages = False,
    precision: options.Precision = "auto",
    backend: options.Backend = "auto",
) -> None:
    """Find the shortcuts of a model that you trained elsewhere, and write a report."""
    summary = _forward("audit", locals())
    if as_json:
        print(json.dumps(summary.to_json(), indent=1))
    if fail_on and (summary.verdict in ("shortcut", fail_on) or summary.skipped):
        raise Exit(FAILED)


def repair(
    data: options.Data,
    out: options.Out,
    model: Annotated[str, Option(help="An ONNX or PyTorch file, or a hub classifier or folder.")],
    ignore: options.Ignore = None,
    accept: options.Accept = None,
    review: options.Review = None,
    fine_tune: Annotated[
        bool, Option("--fine-tune", help="Train the whole network, and not only its last layer.")
    ] = False,
    steps: Annotated[int | None, Option(help="Of --fine-tune, with 32 images each.")] = None,
    draws: Draws = 4000,
    size: Size = None,
    mean: Mean = "",
    std: Std = "",
    classes: Classes = "",
    architecture: Architecture = None,
    as_json: options.Json = False,
    by: options.By = None,
    backbone: Backbone = None,
    describe: options.Describe = False,
    describer: options.Describer = None,
    splits: options.Splits = None,
    column: options.Columns = None,
    positive: options.Positive = "",
    encoding: options.Encoding = None,
    seed: options.Seed = 0,
    skip_unreadable: options.SkipUnreadable = False,
    overwrite: options.Overwrite = False,
    no_images: options.NoImages = False,
    precision: options.Precision = "auto",
    backend: options.Backend = "auto",
) -> None:
    """Remove the shortcuts of a model that you trained elsewhere, and hand it back."""
    repaired = _forward("repair", locals())
    if as_json:
        print(json.dumps(repaired.summary.to_json(), indent=1))


def _forward(name: str, flags: dict[str, Any]) -> Any:
    then: Any = functools.partial(show_report, no_images=flags["no_images"])
    if flags["as_json"]:
        then = functools.partial(causal_jax.write_report, images=not flags["no_images"])
    lists = {name: options.numbers(flags[name]) for name in ("mean", "std")}
    classes = options.names(flags["classes"]) or None
    return forward(name, flags, **lists, classes=classes, then=then, fail_on=None)
