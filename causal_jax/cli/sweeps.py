"""`causal-jax sweep`, and the experiments, which are the same command with other defaults."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from causal_jax._internal import storage
from causal_jax.cli import options, runtime
from causal_jax.errors import InputError


@dataclasses.dataclass(frozen=True)
class Experiment:
    """The defaults of a sweep.

    Attributes:
        dataset: a benchmark's name, or None if it must be given.
        methods: those to run, less any that can't learn from the data.
        protocol, sources, targets: the splits.
        seeds, selection, out: as the flags.
        paper: for `--preset paper`, other `seeds`, `selection`, `epochs`, `trials` or `settings`.
        explain: methods whose first run also draws its figures.
        test_sources: whether the tables have columns for the sources.
    """

    dataset: str | None = None
    methods: Sequence[str] = ("erm", "lda", "pns")
    protocol: str = "leave-one-out"
    sources: str = ""
    targets: str = ""
    seeds: int = 3
    selection: str = "source"
    out: str = "runs/sweep"
    paper: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    explain: Sequence[str] = ()
    test_sources: bool = False

    def run(self, description: str | None) -> None:
        """Runs the experiment as a program."""
        runtime.run_script(command(self), description)


def command(usual: Experiment) -> Callable[..., None]:
    """The sweep command, with the defaults of `usual`."""

    def sweep(
        given: Annotated[str | None, Argument(help="The same as --data.", metavar="[DATA]")] = None,
        data: options.OptionalData = None,
        dataset: Annotated[
            str | None, Option(help="A benchmark, such as pacs or rotated-mnist.")
        ] = usual.dataset,
        splits: options.Splits = None,
        column: options.Columns = None,
        encoding: options.Encoding = None,
        ignore: options.Ignore = None,
        by: options.By = None,
        methods: Annotated[
            str, Option(help=f"As a,b, or all. Default: {', '.join(usual.methods)}.")
        ] = "",
        protocol: Annotated[
            str | None,
            Option(help="leave-one-out, 2to2, or test-split, which is the default for one domain."),
        ] = None,
        sources: Annotated[
            str, Option(help="The sources of a single split, as a,b.")
        ] = usual.sources,
        targets: options.Targets = usual.targets,
        selection: Annotated[
            str,
            Option(
                help="Any of source, leave-one-source-out, oracle and oracle-checkpoint. "
                f"Default: {usual.selection}."
            ),
        ] = "",
        backbone: options.Backbone = None,
        preset: options.Preset = "cpu",
        seeds: Annotated[
            int | None, Option(help=f"How many seeds. Default: {usual.seeds}.")
        ] = None,
        trials: options.Trials = None,
        steps: options.Steps = None,
        batch_size: options.BatchSize = None,
        settings: options.Settings = None,
        fine_tune: options.FineTune = False,
        size: options.Size = None,
        out: options.Out = Path(usual.out),
        shard: Annotated[str, Option(help="I/N: run share I of N, numbered from 0.")] = "0/1",
        skip_unreadable: options.SkipUnreadable = False,
        precision: options.Precision = "auto",
        backend: options.Backend = "auto",
        distributed: options.Distributed = None,
    ) -> None:
        """Compare methods over splits, random settings and seeds."""
        if not (share := re.fullmatch(r"(\d+)/(\d+)", shard)):
            raise InputError(f"--shard={shard} can't be used; give I/N, as in 0/4")
        with runtime.started(backend, distributed) as lead:
            from causal_jax import benchmark, write_report
            from causal_jax.algorithms.registry import METHODS, find
            from causal_jax.commands.options import AuditOptions
            from causal_jax.data import datasets
            from causal_jax.data.record import Subset
            from causal_jax.training import presets

            chosen = [] if methods == "all" else options.names(methods)
            for name in chosen:
                find(name)
            loaded = _load(dataset, data or given, splits=splits, columns=column, encoding=encoding)
            paper = usual.paper if preset == "paper" else {}
            setup = presets.choose(
                loaded,
                preset=preset,
                backbone=backbone,
                fine_tune=fine_tune,
                size=size,
                precision=precision,
                trials=paper.get("trials") if trials is None else trials,
                steps=steps,
                batch_size=paper.get("batch_size") if batch_size is None else batch_size,
                epochs=paper.get("epochs"),
                settings=paper.get("settings", {}) | options.settings(settings),
            )
            setup = AuditOptions(ignore or ()).applied_to(setup, loaded)
            alone = len(loaded.domain_names) == 1 and loaded.listed(Subset.TEST).any()
            protocol = protocol or ("test-split" if alone else usual.protocol)
            cuts = benchmark.splits_for(
                loaded.domain_names, protocol, options.names(sources), options.names(targets)
            )
            offered = list(METHODS) if methods == "all" else usual.methods
            plan = benchmark.Plan(
                chosen or benchmark.usable(offered, setup, len(cuts[0].sources)),
                cuts,
                paper.get("seeds", usual.seeds) if seeds is None else seeds,
                options.names(selection or paper.get("selection", usual.selection)),
                usual.test_sources,
                usual.explain,
                by or datasets.GROUPED_BY.get(loaded.name),
            )
            results = benchmark.sweep(
                loaded,
                plan,
                setup,
                out,
                shard=(int(share[1]), int(share[2])),
                skip_unreadable=skip_unreadable,
            )
            if lead:
                print(write_report(out))
                print(f"The results, tables and report are in {storage.shown(out)}")
        reasons = [why for (name, *_), why in results.missing().items() if name in plan.methods]
        if failed := sum(why != benchmark.NOT_RUN for why in reasons):
            raise InputError(f"{failed} runs failed; the notes under the table say why")

    return sweep


def _load(dataset: str | None, data: str | None, **reading: Any) -> Any:
    from causal_jax.data import datasets, readers

    if dataset is None and data in datasets.NAMES and not Path(data).exists():
        dataset, data = data, None
    if dataset:
        return datasets.load(dataset, data, **reading)
    if data is None:
        raise InputError(
            "there is no data; give --data DATA, or a benchmark such as --dataset pacs"
        )
    return readers.read(data, **reading)
