"""The commands that take a trained model. Each hands its flags to the function of the same name."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import causal_jax
from causal_jax._internal import storage
from causal_jax._internal.wording import printable_lines
from causal_jax.cli import options
from causal_jax.cli.forwarding import forward
from causal_jax.cli.runtime import started


def evaluate(
    run: options.Run,
    data: options.Data,
    by: options.By = None,
    as_json: options.Json = False,
    out: Annotated[Path | None, Option(help="A folder for a report with pictures.")] = None,
    splits: options.Splits = None,
    column: options.Columns = None,
    positive: options.Positive = "",
    encoding: options.Encoding = None,
    skip_unreadable: options.SkipUnreadable = False,
    overwrite: options.Overwrite = False,
    no_images: options.NoImages = False,
    backend: options.Backend = "auto",
) -> None:
    """Score a saved model on labelled data: in all, and group by group."""
    found = forward("evaluate", locals(), then=_report(no_images))
    from causal_jax.report import clinical, formats, overviews

    each = found if isinstance(found, dict) else {"": found}
    if as_json:
        contents = {label: one.to_json() for label, one in each.items()}
        print(json.dumps(contents.get("", contents), indent=1))
        return
    tables = (
        [clinical.of_each_label(found)]
        if isinstance(found, dict)
        else overviews.evaluation_tables(found)
    )
    print("\n".join(map(formats.terminal, tables)), end="")
    if out:
        print(f"\nThe report is {storage.shown(out / 'report.html')}")


def predict(
    run: options.Run,
    paths: Annotated[
        list[Path], Argument(help="Images, or data in any form that fit takes.", metavar="PATH...")
    ],
    out: Annotated[Path, Option(help="The CSV file: path, label, confidence.")] = Path(
        "predictions.csv"
    ),
    trust: Annotated[
        bool, Option("--trust", help="Add the column unfamiliar: 1 if unlike the training data.")
    ] = False,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column with the probability of each class.")
    ] = False,
    explain: Annotated[
        bool, Option("--explain", help="Say what decides each of the first 100 answers, in a page.")
    ] = False,
    column: options.Columns = None,
    encoding: options.Encoding = None,
    skip_unreadable: options.SkipUnreadable = False,
    overwrite: options.Overwrite = False,
    backend: options.Backend = "auto",
) -> None:
    """Classify images or features with a saved model."""
    with started(backend):
        from causal_jax.commands import predict as command
        from causal_jax.commands.options import Reading

        reading = Reading(None, column, encoding, skip_unreadable)
        if explain:
            page = storage.as_path(out).with_name(f"{out.stem}.explained.html")
            explained = command.explain(run, paths, page, reading, overwrite)
            print(printable_lines("\n\n".join(map(str, explained[:3]))))
            print(f"\nExplained {len(explained)} in {storage.shown(page)}")
        written = command.predict(run, paths, out, reading, trust, overwrite, probabilities)
        print(f"Wrote {written:,} predictions to {storage.shown(out)}")


def compare(
    runs: Annotated[list[str], Argument(help="Folders that fit or audit wrote.", metavar="RUN...")],
    data: Annotated[
        str | None, Option(help="Labelled data to run the models on. Default: the runs' own.")
    ] = None,
    by: options.By = None,
    out: Annotated[Path | None, Option(help="A folder for a page with pictures.")] = None,
    splits: options.Splits = None,
    column: options.Columns = None,
    encoding: options.Encoding = None,
    overwrite: options.Overwrite = False,
    no_images: options.NoImages = False,
    backend: options.Backend = "auto",
) -> None:
    """Set runs against the first, group by group, on the examples that they share."""
    with started(backend):
        from causal_jax.report import formats, overviews

        found = causal_jax.compare(
            *runs,
            data=data,
            by=by,
            out=out,
            splits=splits,
            columns=column,
            encoding=encoding,
            overwrite=overwrite,
            then=_report(no_images),
        )
    print(formats.terminal(overviews.comparison_table(found)), end="")
    if out:
        print(f"\nThe page is {storage.shown(out / 'report.html')}")


def export(
    run: options.Run,
    out: Annotated[Path, Option(help="The ONNX file.")] = Path("model.onnx"),
    overwrite: options.Overwrite = False,
) -> None:
    """Write a saved model as one ONNX file, and check it against our own predictions."""
    with started("cpu"):
        gap = causal_jax.export(run, out=out, overwrite=overwrite)
    print(
        f"Wrote {storage.shown(out)}. In ONNX Runtime it is within {gap:.1g} of our probabilities."
    )


def _report(no_images: bool) -> Callable[[Path], object]:
    return functools.partial(causal_jax.write_report, images=not no_images)
