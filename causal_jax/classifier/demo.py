"""Both stages of segment PNS on scikit-learn's handwritten digits, under the eight shifts."""

from pathlib import Path

from causal_jax._internal.run_folder import SUMMARY, is_ours
from causal_jax.audit.output import Then
from causal_jax.audit.result import read_summary
from causal_jax.classifier.fitting import fit
from causal_jax.data import datasets
from causal_jax.data.datasets import multidomain

STEPS = 1200


def run_demo(out: Path, *, steps: int | None = None, seed: int = 0, then: Then) -> None:
    """Fits on four shifts, and tests on the other four. It replaces only an earlier demo."""
    data, targets = datasets.load("digits"), multidomain.TARGETS
    old = read_summary(out)[0] if is_ours(out / SUMMARY) else None
    again = old is not None and (old.dataset, tuple(old.unseen)) == (data.name, targets)
    steps = STEPS if steps is None else steps
    fit(data, out=out, targets=targets, steps=steps, seed=seed, overwrite=again, then=then)
