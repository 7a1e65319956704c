"""How often the 95% intervals hold the truth, when the examples come from a few patients.

    python experiments/checks/coverage.py

Each line is one kind of patient, simulated many times at each number of patients. The truth is
known exactly for accuracies, and from 20,000 patients for the PNS scores. Beside each figure stands
that of the same interval when it is not told the patients.
"""

from collections.abc import Callable, Iterator

import jax
import numpy as np

from causal_jax import Head, pns
from causal_jax.cli import runtime
from causal_jax.evidence.estimates import Mean

PATIENTS = (5, 20, 200)
Rates = Callable[[np.random.Generator, int], np.ndarray]
ACCURACIES: dict[str, tuple[float, Rates]] = {
    "all alike, 80%": (0.8, lambda rng, n: np.full(n, 0.8)),
    "varied, 80%": (0.8, lambda rng, n: rng.beta(2, 0.5, n)),
    "all right or all wrong, 70%": (0.7, lambda rng, n: 1.0 * (rng.random(n) < 0.7)),
    "one in ten fails, 89%": (0.892, lambda rng, n: np.where(rng.random(n) < 0.1, 0.01, 0.99)),
}
HEAD = Head(np.outer([1, 0.5, 0], [-1, 1]), np.zeros(2))


def owners(rng: np.random.Generator, patients: int) -> np.ndarray:
    """The patient of each example. Most have a few examples, and some have dozens."""
    return np.arange(patients).repeat(rng.geometric(0.1, patients))


def accuracy(rng: np.random.Generator, patients: int, kind: str) -> list[bool]:
    truth, rates = ACCURACIES[kind]
    who = owners(rng, patients)
    right = rng.random(len(who)) < rates(rng, patients)[who]
    found = (Mean.of(right, np.ones(len(who)), units).rate() for units in (who, None))
    return [rate.low <= truth <= rate.high for rate in found]


def cost(rng: np.random.Generator, patients: int) -> list[bool]:
    """A suspect's cost: accuracy is 80% for patients where it agrees, and 60% for the others."""
    who = owners(rng, patients)
    agrees = np.arange(patients) % 3 > 0
    right = rng.random(len(who)) < rng.beta(np.where(agrees, 2, 0.75), 0.5)[who]
    sides = agrees[who], ~agrees[who]
    gaps = (Mean.minus(*(Mean.of(right, side, units) for side in sides)) for units in (who, None))
    return [gap.low <= 0.2 <= gap.high for gap in map(Mean.difference, gaps)]


def features(rng: np.random.Generator, who: np.ndarray, own: float) -> tuple[np.ndarray, ...]:
    """`own` is the share of the noise's variance that belongs to the patient."""
    labels, traits = rng.integers(2, size=who[-1] + 1), rng.normal(size=(who[-1] + 1, 3))
    noise = np.sqrt(own) * traits[who] + np.sqrt(1 - own) * rng.normal(size=(len(who), 3))
    return noise + np.outer(2 * labels[who] - 1, [1, 0.5, 0]), labels[who]


def scores(rng: np.random.Generator, patients: int, own: float, truth: pns.Scores) -> list[float]:
    """The shares of the PNS scores, and of the cross-domain scores, that are covered."""
    who = owners(rng, patients)
    given = jax.random.key(0), HEAD, *features(rng, who, own), None
    found = [pns.estimate(*given, segments=3, groups=groups) for groups in (who, None)]
    spreads, best = map(pns.intervals, found), pns.cross_domain(truth)
    return [
        *(float(np.mean((abs(s.pns - truth.pns) <= 1.96 * s.errors.pns)[0, :2])) for s in found),
        *(float(np.mean((spread.low <= best) & (best <= spread.high))) for spread in spreads),
    ]


def lines(runs: int) -> Iterator[tuple[str, np.ndarray]]:
    """A name, and the coverage `[patients, told or not]`."""
    rng = np.random.default_rng(0)

    def repeated(run: Callable[..., list], times: int, *given: object) -> np.ndarray:
        return np.mean([[run(rng, n, *given) for n in PATIENTS] for _ in range(times)], axis=0)

    for kind in ACCURACIES:
        yield f"Accuracy: {kind}", repeated(accuracy, 10 * runs, kind)
    yield "A suspect's cost", repeated(cost, 10 * runs)
    z, labels = features(rng, np.arange(20_000), 0)
    truth = pns.estimate(jax.random.key(1), HEAD, z, labels, None, segments=3)
    for own in (0.5, 1.0):
        both = repeated(scores, runs, own, truth)
        yield f"PNS: {own:.0%} of noise is the patient's", both[:, :2]
        yield "  its cross-domain score", both[:, 2:]


def main(runs: int = 400) -> None:
    with runtime.started("cpu"):
        print(f"{'Patients':<40}", *(f"{n:>13}" for n in PATIENTS))
        for name, found in lines(runs):
            print(f"{name:<40}", *(f"{100 * a:6.1f} ({100 * b:4.1f})" for a, b in found))


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
