"""Judging settings for multi-domain MNIST without its targets, on shifts made from a source.

    python experiments/checks/source_shifts.py --methods pns,pns-tuned --set pns-tuned.tuning_rate=1

The shifts are applied to held-out clean digits of the training set. None is one of the targets'.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
from scipy import ndimage

from causal_jax.algorithms import registry
from causal_jax.cli import options, runtime
from causal_jax.commands import stages
from causal_jax.data import datasets
from causal_jax.data.datasets.multidomain import SIZE, SOURCES
from causal_jax.data.record import Dataset
from causal_jax.evidence.examples import Examples
from causal_jax.training import presets

DIGITS = 4000
Shift = Callable[[np.ndarray], np.ndarray]


def warped(matrix: list[list[float]], move: float = 0) -> Shift:
    """An affine map about the centre, of images `[n, size, size]`."""
    whole, centre = np.eye(3), np.array([0, 1, 1]) * (SIZE - 1) / 2
    whole[1:, 1:] = matrix
    offset = centre - whole @ centre + [0, move, move]
    return lambda images: ndimage.affine_transform(images, whole, offset, order=1)


SHIFTS: dict[str, Shift] = {
    "shear": warped([[1, 0], [0.4, 1]]),
    "shrink": warped([[1.25, 0], [0, 1.25]]),
    "move": warped([[1, 0], [0, 1]], move=2),
    "outline": lambda images: ndimage.morphological_gradient(images, (1, 2, 2)),
    "stripes": lambda images: images // (1 + np.arange(SIZE, dtype=np.uint8) % 2),
}


def shifted(clean: Dataset) -> dict[str, Dataset]:
    digits = np.asarray(clean.inputs)[..., 0]
    return {name: clean.with_inputs(shift(digits)[..., None]) for name, shift in SHIFTS.items()}


def main(
    data: options.OptionalData = None,
    methods: str = "erm-views,pns,pns-tuned",
    steps: options.Steps = None,
    settings: options.Settings = None,
    seed: options.Seed = 0,
    backend: options.Backend = "auto",
) -> None:
    with runtime.started(backend):
        digits = datasets.load("multidomain-mnist", data)
        setup = presets.choose(digits, steps=steps, settings=options.settings(settings))
        registry.check(options.names(methods), setup, len(SOURCES))
        workspace = stages.split(digits, SOURCES, setup, seed)
        tests = shifted(workspace.sources.validation.only(["clean"]).at_most(DIGITS))
        print(f"{'':<12}" + "".join(f"{name:>9}" for name in (*tests, "average")))
        for method in options.names(methods):
            fitted = dataclasses.replace(stages.fit(method, workspace)[0], controls={})
            found = [
                Examples.answered_by(fitted.alone, test).right.mean() for test in tests.values()
            ]
            print(f"{method:<12}" + "".join(f"{x:>9.1%}" for x in (*found, np.mean(found))))


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
