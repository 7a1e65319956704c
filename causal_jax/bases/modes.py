"""Whether some values have two modes, in both of which every class is seen."""

from typing import NamedTuple, Self

import numpy as np


class Modes(NamedTuple):
    """Values as a mixture of two Gaussians, which all classes share in their own proportions.

    Attributes:
        upper: `[n]`, the probability that each example is at the upper mode.
        shares: `[classes]`, how much of each class is.
        middle, gap: the value between the modes, and their distance in standard deviations.
        gain: in log-likelihood an example over one Gaussian for each class, on the side of the
            classes where it is less. So it is positive only if both sides have both modes.
        surety: the same in standard errors.
    """

    upper: np.ndarray
    shares: np.ndarray
    middle: float
    gap: float
    gain: float
    surety: float

    @classmethod
    def of_each(cls, columns: np.ndarray, labels: np.ndarray, rounds: int = 40) -> list[Self]:
        """For each of `[n, columns]`. Fitted by EM, with the classes weighted equally."""
        order, runs = np.argsort(labels, kind="stable"), np.unique(labels, return_counts=True)[1]
        starts, sizes = np.cumsum(runs) - runs, runs.astype(np.float32)

        def by_class(rows: np.ndarray) -> np.ndarray:
            return np.add.reduceat(rows, starts, axis=1)

        def by_example(rows: np.ndarray) -> np.ndarray:
            return rows.repeat(runs, axis=1)

        def average(rows: np.ndarray) -> np.ndarray:
            return (by_class(rows) / sizes).mean(axis=1, keepdims=True, dtype=float)

        centre, unit = columns.mean(axis=0, dtype=float), columns.std(axis=0, dtype=float) + 1e-30
        values = np.ascontiguousarray(((columns[order] - centre) / unit).T, np.float32)
        halfway = np.quantile(values, [0.05, 0.95], axis=1).mean(axis=0)
        side = np.where(values > halfway[:, None], np.float32(1), np.float32(-1))  # 2 upper − 1
        mean, square = average(values), average(values * values)
        weighed = values / by_example(len(sizes) * sizes[None])
        for _ in range(rounds):
            counts = (by_class(side) + sizes) / 2
            moment = (np.vecdot(side, weighed)[:, None] + mean) / 2
            shares, mass = (counts + 0.1) / (sizes + 0.2), (counts / sizes).mean(1, float)[:, None]
            high = (moment + 1e-6 * mean) / (mass + 1e-6)
            low = (mean - moment + 1e-6 * mean) / (1 - mass + 1e-6)
            variance = (square - mass * high**2 - (1 - mass) * low**2).clip(0) + 1e-4
            slope = (high - low) / variance
            prior = np.log(shares / (1 - shares).clip(1e-7)) - slope * (low + high) / 2
            half = by_example((prior / 2).astype("f4"))
            half += values * (slope / 2).astype("f4")
            np.tanh(half, out=side)
        odds, upper = 2 * half, (1 + side) / 2
        mixed = by_example(np.log((1 - shares).clip(1e-7))) - (values - low) ** 2 / (2 * variance)
        mixed += odds.clip(0) + np.log1p(np.exp(-abs(odds)))
        spread = by_class(np.square(values - by_example(by_class(values) / sizes)))
        own = (spread + variance) / (sizes + 1)
        gains = by_class(mixed) + spread / (2 * own) + sizes * np.log(own / variance) / 2
        middles, gaps = centre + unit * (low + high)[:, 0] / 2, abs(high - low) / np.sqrt(variance)
        upper = upper[:, np.argsort(order)]
        return [
            cls(upper[at], share, float(middles[at]), gaps[at].item(), *_least(gain, share, sizes))
            for at, (share, gain) in enumerate(zip(shares, gains, strict=True))
        ]

    @property
    def suspicion(self) -> float:
        """High for two clear modes, which the classes have in other shares."""
        return float(np.ptp(self.shares) * np.sqrt(max(self.gain, 0))) + 1e-3 * self.gain


def _least(gains: np.ndarray, shares: np.ndarray, sizes: np.ndarray) -> tuple[float, float]:
    """The gain and the surety, from each class's total gain."""
    is_high = shares > shares.mean()
    sides = [(gains[side].sum(), sizes[side].sum()) for side in (is_high, ~is_high) if side.any()]
    least = min(total for total, _ in sides)
    gain = min(total / size for total, size in sides)
    return float(gain), float(np.sign(least) * np.sqrt(2 * abs(least)))
