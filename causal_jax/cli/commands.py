"""The commands for a user's own data. Each hands its flags to the function of the same name."""

import functools
import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import causal_jax
from causal_jax._internal import storage
from causal_jax.cli import options
from causal_jax.cli.forwarding import (
    LABELLED,
    RUNNING,
    SUSPECTS,
    also_takes,
    forward,
)
from causal_jax.cli.runtime import started
from causal_jax.errors import InputError


def demo(
    out: Annotated[
        Path | None, Option(help="The folder to write to. Default: runs/demo or runs/shortcut.")
    ] = None,
    shortcut: Annotated[
        bool,
        Option(
            "--shortcut",
            help="Draw images with a misleading background, find it and remove it. This "
            "downloads DINOv2-small, 88 MB.",
        ),
    ] = False,
    backbone: Annotated[str | None, Option(help="Another backbone, for --shortcut.")] = None,
    steps: options.Steps = None,
    seed: options.Seed = 0,
    backend: options.Backend = "auto",
) -> None:
    """Run both stages of segment PNS on handwritten digits, with no download."""
    if (steps is not None) if shortcut else backbone:
        raise InputError("--steps is for the plain demo, and --backbone for --shortcut; drop it")
    with started(backend):
        from causal_jax.commands import demo

        folder = storage.as_path(out or ("runs/shortcut" if shortcut else "runs/demo"))
        if shortcut:
            demo.run_shortcut_demo(folder, backbone=backbone, seed=seed, then=show_report)
        else:
            demo.run_demo(folder, steps=steps, seed=seed, then=_report_demo)


def inspect(
    data: options.Data,
    as_json: options.Json = False,
    splits: options.Splits = None,
    column: options.Columns = None,
    positive: options.Positive = "",
    encoding: options.Encoding = None,
) -> None:
    """Count the examples by domain and class, and list what is wrong with them."""
    from causal_jax._internal import progress

    with progress.showing():
        found = causal_jax.inspect(
            data, splits=splits, columns=options.with_positive(column, positive), encoding=encoding
        )
    if as_json:
        print(json.dumps(found, indent=1))
    else:
        from causal_jax.report import formats, overviews

        print(formats.terminal(overviews.counts_table(found)), end="")


@also_takes(SUSPECTS, "sensitivity", LABELLED, RUNNING, "distributed")
def fit(
    data: options.Data,
    out: options.Out,
    targets: options.Targets = "",
    sample: Annotated[
        int | None, Option(metavar="N", help="Use only N examples, for a quick first verdict.")
    ] = None,
    method: Annotated[
        str | None, Option(help="erm, cace-nd or any other method. Default: segment PNS.")
    ] = None,
    backbone: options.Backbone = None,
    fine_tune: options.FineTune = False,
    size: options.Size = None,
    settings: options.Settings = None,
    trials: options.Trials = None,
    steps: options.Steps = None,
    batch_size: options.BatchSize = None,
    **flags: Any,
) -> None:
    """Fit a classifier, find its shortcuts, test it, and write a report."""
    forward(
        "fit",
        locals(),
        targets=options.names(targets),
        settings=options.settings(settings),
        then=functools.partial(show_report, no_images=flags["no_images"]),
    )


@also_takes("column encoding seed overwrite no_images backend distributed")
def score(
    data: Annotated[
        str, Argument(help="An .npz file of features, labels and domains.", metavar="FEATURES")
    ],
    out: options.Out,
    head: Annotated[
        Path | None, Option(help="Your linear head: kernel or weight, and bias.")
    ] = None,
    segments: Annotated[int, Option(help="How many segments to cut the features into.")] = 8,
    basis: Annotated[str, Option(help="raw for the columns as they are, or aligned.")] = "raw",
    draws: Annotated[int, Option(help="Donors for each example.")] = 64,
    **flags: Any,
) -> None:
    """Score the segments of your own features by PNS, and write a report."""
    forward("score", locals(), then=functools.partial(_report_scores, no_images=flags["no_images"]))


def report(
    folder: Annotated[Path, Argument(help="What fit, score or sweep wrote.", metavar="DIR")],
    no_images: options.NoImages = False,
) -> None:
    """Draw the tables, figures and HTML report again from saved results."""
    show_report(folder, no_images)


def cache(
    clear: Annotated[bool, Option("--clear", help="Delete all that it lists.")] = False,
) -> None:
    """Show the size of the cache of features, or clear it."""
    from causal_jax._internal import cache

    sizes = cache.sizes()
    if clear:
        cache.clear()
        print(f"Cleared {sum(sizes.values()) / 1e9:,.2f} GB from {storage.cache_folder()}")
        return
    print(f"The cache is in {storage.cache_folder()}")
    for part, size in sizes.items():
        print(f"  {part:<10}{size / 1e9:8,.2f} GB")
    print(
        f"Features are kept up to {cache.limit() / 1e9:g} GB; CAUSAL_JAX_CACHE_GB sets that. To "
        "delete all of the above, add --clear."
    )


def show_report(folder: Path, no_images: bool = False) -> None:
    print(causal_jax.write_report(folder, images=not no_images))
    print(f"The report is {storage.shown(folder / 'report.html')}")


def _report_demo(folder: Path) -> None:
    from causal_jax.report import formats, overviews
    from causal_jax.results.result import read_summary

    causal_jax.write_report(folder)
    print(formats.terminal(overviews.segments_table(read_summary(folder)[0])))
    print(f"The report is {storage.shown(folder / 'report.html')}")


def _report_scores(folder: Path, no_images: bool) -> None:
    from causal_jax.report import formats, overviews

    scores = causal_jax.pns.Scores.load(folder / "scores.npz")
    print(formats.terminal(overviews.scores_table(scores)))
    show_report(folder, no_images)
