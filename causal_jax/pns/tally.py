"""Adds up the steps on the host, in memory that does not grow with the number of examples."""

import numpy as np
import scipy.sparse

from causal_jax.errors import InputError
from causal_jax.pns import units
from causal_jax.pns.counting import Counts, row_rates
from causal_jax.pns.inputs import Population
from causal_jax.pns.scores import Rates, Scores


class Tally:
    """Running sums by (domain, class) cell for the scores, and by unit for their influence."""

    def __init__(
        self,
        rng: np.random.Generator,
        population: Population,
        classes: int,
        segments: int,
        errors: bool,
    ) -> None:
        self.population, self.classes, self.errors = population, classes, errors
        domains = len(population.sizes)
        self.units = units.deal(rng, population)
        self.unit, self.unit_domain, _ = self.units
        self.cell = population.domain * classes + population.label
        self.cell_rates = np.zeros((domains * classes, 4, segments))
        self.unit_rates = np.zeros((len(self.unit_domain), 4, segments))
        self.unit_effects = np.zeros((len(self.unit_domain), 4, domains, segments))
        self.agreement = np.zeros((domains, domains, segments))
        self.correct = np.zeros(domains)

    def add_rows(
        self, member: np.ndarray, weight: np.ndarray, counts: Counts, self_chance: float = 0.0
    ) -> None:
        """Adds the rates of slots, each with its share of its example's weight."""
        if not counts.usable.all():
            raise InputError(
                "the classifier gave NaN or infinite logits, first seen for row "
                f"{member[~counts.usable].min()}; check its weights"
            )
        domain, chance = self.population.domain[member], np.float64(self_chance)
        shares = self.population.donor_shares
        rates = np.stack(row_rates(counts.hits, counts.correct, shares, chance), axis=2)
        _add(self.cell_rates, self.cell[member], weight, rates)
        if self.errors:
            _add(self.unit_rates, self.unit[member], weight, rates)
        _add(self.agreement, domain, weight, counts.hits[2].rate(chance))
        _add(self.correct, domain, weight, counts.correct)

    def add_donors(self, member: np.ndarray, weight: np.ndarray, counts: Counts) -> None:
        """Adds the effects that slots had as donors."""
        if self.errors:
            _add(self.unit_effects, self.unit[member], weight, counts.effects)

    def scores(self, segments: tuple[str, ...], method: str, draws: int, weight: int) -> Scores:
        """The result so far, when every example has been added with a total of `weight`."""
        examples, donors = self.population.examples, self.population.donors
        scored, sizes = len(examples.names), self.population.sizes
        cells = self.cell_rates.reshape(len(sizes), self.classes, 4, -1)[:scored] / weight
        cell_sizes = np.bincount(self.cell, minlength=len(self.cell_rates)).reshape(len(sizes), -1)
        counts = sizes[:scored]
        with np.errstate(invalid="ignore"):
            by_class = cells / cell_sizes[:scored, :, None, None]
        rates = Rates(*_tidy(cells.sum(axis=1) / counts[:, None, None]).swapaxes(0, 1))
        agreement = self.agreement[:scored, -len(donors.names) :] / counts[:, None, None] / weight
        return Scores(
            *rates,
            domains=examples.names,
            donor_domains=donors.names,
            segments=segments,
            method=method,
            draws=draws,
            accuracy=_tidy(self.correct[:scored] / counts / weight),
            counts=counts,
            by_class=Rates(*np.moveaxis(_tidy(by_class), 2, 0)),
            disagreement=_tidy(1 - agreement),
            influence=Rates(*self._influence(weight)[:, :, :scored].swapaxes(0, 1)),
        )

    def _influence(self, weight: int) -> np.ndarray:
        """`[units, 4, domains, segments]`: both roles added up, and centred in each domain."""
        if not self.errors:
            return np.full((1, *self.unit_effects.shape[1:]), np.nan, np.float32)
        influence = np.empty(self.unit_effects.shape, np.float32)
        members = np.bincount(self.unit)[:, None, None, None]
        for domain, share in enumerate(self.population.donor_shares):
            own, size = self.unit_domain == domain, self.population.sizes[domain]
            both = share * self.unit_effects[own]
            both[:, :, domain] += self.unit_rates[own]
            both -= members[own] * both.sum(axis=0, keepdims=True) / size
            influence[own] = both / size * np.sqrt(len(both) / max(len(both) - 1, 1))
        influence /= weight
        return influence if self.units.unit is None else units.of_groups(influence, self.units)


def _add(total: np.ndarray, index: np.ndarray, weight: np.ndarray, values: np.ndarray) -> None:
    """`total[index] += weight * values`, where `index` may repeat."""
    touched, row = np.unique(index.ravel(), return_inverse=True)
    gather = scipy.sparse.csc_array((weight.ravel(), row, np.arange(index.size + 1)))
    total[touched] += (gather @ values.reshape(index.size, -1)).reshape(-1, *total.shape[1:])


def _tidy(rates: np.ndarray) -> np.ndarray:
    """Drops the last bits, which depend on the order of the additions."""
    return np.clip(rates, 0, 1).round(10)
