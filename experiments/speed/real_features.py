"""The real features that the ACE and sweep benchmarks train on."""

from causal_jax import Dataset
from causal_jax._internal import progress
from causal_jax.commands import stages
from causal_jax.data import datasets
from causal_jax.errors import CausalJaxError
from causal_jax.training import presets

HELP = "a features file, or images to extract DINOv2-small's from; PACS is downloaded without it"


def load(source: str | None) -> Dataset:
    """The features in `source`, or those of its images."""
    try:
        with progress.showing():
            data = datasets.load("pacs", source)
            return stages.features(data, presets.choose(data))
    except CausalJaxError as error:
        raise SystemExit(f"error: {error}") from None
