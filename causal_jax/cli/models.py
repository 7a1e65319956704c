"""The commands that take a trained model. Each hands its flags to the function of the same name."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import causal_jax
from causal_jax._internal import storage
from causal_jax._internal.wording import printable_lines
from causal_jax.cli import options
from causal_jax.cli.forwarding import (
    LABELLED,
    also_takes,
    drawing,
    forward,
)
from causal_jax.cli.runtime import started


@also_takes("by as_json", LABELLED, "overwrite no_images backend")
def evaluate(
    run: options.Run,
    data: options.Data,
    out: Annotated[Path | None, Option(help="A folder for a report with pictures.")] = None,
    **flags: Any,
) -> None:
    """Score a saved model on labelled data: in all, and group by group."""
    found = forward("evaluate", locals(), then=drawing(flags))
    from causal_jax.report import clinical, formats, overviews

    each = found if isinstance(found, dict) else {"": found}
    if flags["as_json"]:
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


@also_takes("by splits column encoding overwrite no_images backend")
def compare(
    runs: Annotated[list[str], Argument(help="Folders that fit or audit wrote.", metavar="RUN...")],
    data: Annotated[
        str | None, Option(help="Labelled data to run the models on. Default: the runs' own.")
    ] = None,
    out: Annotated[Path | None, Option(help="A folder for a page with pictures.")] = None,
    **flags: Any,
) -> None:
    """Set runs against the first, group by group, on the examples that they share."""
    found = forward("compare", locals(), *runs, runs=None, then=drawing(flags))
    from causal_jax.report import formats, overviews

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
