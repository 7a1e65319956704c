"""Flags that several commands and the experiments share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from causal_jax.errors import InputError

DATA_HELP = "A folder, archive, manifest, Parquet file, features file, or tfds:NAME."

Data = Annotated[str, Argument(help=DATA_HELP, metavar="DATA")]
OptionalData = Annotated[
    str | None, Option(help=f"{DATA_HELP} A benchmark is downloaded without it.")
]
Out = Annotated[Path, Option(help="The folder to write to. The same command resumes from it.")]
Splits = Annotated[Path | None, Option(help="A folder of official split lists.")]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="ROLE=NAME",
        help="The column that holds the path, label, domain, split or group. A pattern such as "
        "label={}_*.jpg takes it from the file's name, and labels=a,b or labels=all gives many "
        "labels an image. May be repeated.",
    ),
]
Positive = Annotated[str, Option(help="Classes that count as yes, as a,b. The rest count as no.")]
Sensitivity = Annotated[
    float | None, Option(help="Choose the threshold that finds this share of the positives.")
]
Encoding = Annotated[str | None, Option(help="Of text files that are not Unicode, such as cp932.")]
Ignore = Annotated[
    list[str] | None,
    Option(
        metavar="WHAT",
        help="What not to rely on: background, mark, part:7, blur, domain, column:place, trait:3, "
        "examples:FILE.csv, words:snow or 'forest, water'. May be repeated.",
    ),
]
Accept = Annotated[
    list[str] | None,
    Option(metavar="WHAT", help="A suspect that may count, by the report's name. May be repeated."),
]
Review = Annotated[
    Path | None, Option(metavar="FILE", help="An earlier run's review.json, whose answers apply.")
]
Describe = Annotated[
    bool, Option("--describe", help="Name parts and shortcuts. This downloads SigLIP, 813 MB.")
]
Describer = Annotated[str | None, Option(help="Another SigLIP, to match images with words.")]
By = Annotated[
    str | None, Option(metavar="COLUMN", help="Test each class under each value of this column.")
]
NoImages = Annotated[
    bool, Option("--no-images", help="Put no picture and no file name in the report.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Run = Annotated[Path, Argument(help="The folder that fit wrote.", metavar="RUN")]
Targets = Annotated[str, Option(help="Domains to test on and never train on, as a,b.")]
Backbone = Annotated[
    str | None,
    Option(
        help="A timm or Transformers name or folder, an ONNX file, or 'none' to train from "
        "scratch; DINOv2-small if unset."
    ),
]
FineTune = Annotated[bool, Option("--fine-tune", help="Train the backbone too.")]
Size = Annotated[int | None, Option(help="The image side. Default: 224, or 32 with no backbone.")]
Draws = Annotated[int, Option(help="The most images to give the model in an audit.")]
ModelSize = Annotated[int | None, Option(help="The side of the images that the model reads.")]
Mean = Annotated[str, Option(help="Its normalisation, as 0.485,0.456,0.406.")]
Std = Annotated[str, Option(help="The same, as 0.229,0.224,0.225.")]
Classes = Annotated[str, Option(help="Its outputs in order, as a,b or FILE.txt.")]
Architecture = Annotated[str | None, Option(help="timm's name, for a state dict.")]
PartsBackbone = Annotated[str | None, Option(help="The one that finds the images' parts.")]
Trials = Annotated[int | None, Option(help="Settings to try; the first is the default.")]
Steps = Annotated[int | None, Option(help="Training steps, in place of the preset's.")]
BatchSize = Annotated[int | None, Option(help="Examples from each source in a step.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", help="Fix a setting, as NAME=VALUE or METHOD.NAME=VALUE. May be repeated."),
]
Benchmark = Annotated[str, Option(help="A benchmark, such as pacs or rotated-mnist.")]
Methods = Annotated[str, Option(help="The methods to compare, as a,b.")]
Preset = Annotated[str, Option(help="cpu, or paper for the full budget, end to end.")]
PerDomain = Annotated[int, Option(min=1, help="The most examples to take from each domain.")]
Seed = Annotated[int, Option(min=0, max=2**31 - 2, help="Decides every random choice.")]
Seeds = Annotated[int, Option(min=1, help="How many seeds to run.")]
SkipUnreadable = Annotated[
    bool, Option("--skip-unreadable", help="Leave out images that can't be read.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what --out already holds.")]
Precision = Annotated[str, Option(help="float32, bfloat16, or auto: bfloat16 where it is faster.")]
Backend = Annotated[str, Option(help="auto, cpu, gpu or tpu. One that is missing is an error.")]
Distributed = Annotated[
    str | None,
    Option(
        help="Join other hosts: 'auto' under Slurm or MPI, or ADDRESS:PORT,HOSTS,INDEX. "
        "The hosts of a TPU slice join by themselves."
    ),
]


def names(text: str) -> list[str]:
    """The items of `a,b`.

    >>> names("art, photo,")
    ['art', 'photo']
    """
    return [name.strip() for name in text.split(",") if name.strip()]


def numbers(text: str) -> list[float] | None:
    """The numbers of `0.5,0.4`, if there are any."""
    try:
        return list(map(float, names(text))) or None
    except ValueError:
        raise InputError(f"{text!r} is not a list of numbers; write it as 0.5,0.5,0.5") from None


def with_positive(columns: list[str] | None, positive: str) -> list[str] | None:
    """`--positive a,b` is short for `--column positive=a,b`."""
    return [*(columns or ()), f"positive={positive}"] if positive else columns


def shares(text: str) -> float | dict[str, float] | None:
    """
    >>> shares("0.05"), shares("a=0.1, b=0.6"), shares("")
    (0.05, {'a': 0.1, 'b': 0.6}, None)
    """
    try:
        if "=" not in text:
            return float(text) if text else None
        return {name.strip(): float(share) for name, share in (p.split("=") for p in names(text))}
    except ValueError:
        raise InputError(f"can't read {text!r}; write it as 0.05, or as a=0.1,b=0.6") from None


def settings(pairs: list[str] | None) -> dict[str, str]:
    """The values of `--set`."""
    parts = [pair.partition("=") for pair in pairs or ()]
    for name, equals, _ in parts:
        if not equals:
            raise InputError(f"--set {name} has no value; write it as --set {name}=VALUE")
    return {name.strip(): value.strip() for name, _, value in parts}
