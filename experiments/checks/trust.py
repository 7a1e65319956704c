"""The calibration error with and without the temperature, and what `--trust` flags.

    python experiments/checks/trust.py PACS WATERBIRDS

Each PACS domain is the target of one default fit. The Waterbirds models are scored on its test
split, and then given blank frames, noise, and PACS's photographs.
"""

import dataclasses
import warnings

import numpy as np

import causal_jax
from causal_jax import Classifier, Dataset
from causal_jax.cli import options, runtime
from causal_jax.data import datasets
from causal_jax.data.record import Subset
from causal_jax.errors import DataWarning

EACH = 200


def calibration(name: str, model: Classifier, data: Dataset) -> None:
    raw = dataclasses.replace(model, temperature=1.0)
    before, after = (causal_jax.evaluate(each, data).calibration_error for each in (raw, model))
    print(f"{name:<36} error {before:.1%} → {after:.1%}, temperature {model.temperature:.2f}")


def main(pacs: str, waterbirds: str, backend: options.Backend = "auto") -> None:
    warnings.simplefilter("ignore", DataWarning)
    with runtime.started(backend):
        styles, birds = datasets.load("pacs", pacs), datasets.load("waterbirds", waterbirds)
        for target in styles.domain_names:
            model = causal_jax.fit(styles, targets=[target])
            calibration(f"PACS, {target}", model, styles.only([target]))
        rng = np.random.default_rng(0)
        inputs = {
            "test birds": birds.take(birds.listed(Subset.TEST)).at_most(2 * EACH),
            "PACS photographs": styles.only(["photo"]).at_most(EACH),
            "blank frames": rng.integers(256, size=(50, 1, 1, 3), dtype="u1")
            .repeat(224, 1)
            .repeat(224, 2),
            "noise": rng.integers(256, size=(50, 224, 224, 3), dtype="u1"),
        }
        for ignore in ((), ("background",)):
            model = causal_jax.fit(birds, ignore=ignore)
            calibration(f"Waterbirds, ignoring {', '.join(ignore) or 'nothing'}", model, birds)
            for name, some in inputs.items():
                flagged = np.asarray(model.predict(some, trust=True).unfamiliar)
                print(f"  flagged among {name}: {flagged.mean():.1%}")


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
