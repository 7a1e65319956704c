"""A training step of Contrastive-ACE against one of ERM, on DomainBed's MNIST ConvNet.

    python experiments/speed/cace_step.py

These are the steps that the training loop takes, with the three-layer head and a batch of 96.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from measure import race, show

from causal_jax import Dataset
from causal_jax.algorithms import GradientMethod
from causal_jax.algorithms.contrastive import CACED, CACEND
from causal_jax.algorithms.erm import ERM
from causal_jax.data.splits import Sources
from causal_jax.training.cohort import Cohort, Search
from causal_jax.training.setup import Setup

SETUP = Setup("convnet", (64, 128, 128, 128), (1, 2, 1, 1), batch_size=32, standardise=False)
METHODS = {"erm": ERM(head="mlp"), "cace-nd": CACEND(), "cace-d": CACED()}


def stepper(algorithm: GradientMethod, data: Dataset) -> Callable[[], Any]:
    cohort = Cohort([Search([algorithm], Sources(data, data), 0)], SETUP)
    batch = cohort.load(0, 1)
    return lambda: (cohort.advance(0, batch), cohort.leaves)


def main() -> None:
    rng, rows = np.random.default_rng(0), np.arange(600)
    data = Dataset.from_arrays(rng.random((600, 28, 28)), rows % 10, rows % 3)
    timings = race({name: stepper(method, data) for name, method in METHODS.items()}, rounds=15)
    risks = [timing.answer[0]["cross-entropy"] for timing in timings.values()]
    np.testing.assert_allclose(risks, [risks[0]] * len(risks), rtol=1e-4)
    show("One step on 96 images", timings)


if __name__ == "__main__":
    main()
