"""The independent units of the data, whose influence on the scores gives their errors.

A unit is an example or, if there are groups, all the examples of one. Where that would make
thousands, they are dealt at random into fewer and larger ones.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from causal_jax.pns.inputs import Population

MAX_UNITS = 2048
MIN_UNITS_PER_DOMAIN = 16
UNSEEN_GROUP_ROWS = 16
"""The rows that stand for a kind of patient that the sample happens to lack."""


class Units(NamedTuple):
    """A unit has a piece in each of its domains.

    Attributes:
        piece: `[members]`, the piece that each member of the population is in.
        domain: `[pieces]`, that of each piece.
        unit: `[pieces]`, that of each piece, or None if no piece belongs with another.
    """

    piece: np.ndarray
    domain: np.ndarray
    unit: np.ndarray | None = None


def deal(rng: np.random.Generator, population: Population) -> Units:
    """Each domain gets as many units as it can, up to its share of `MAX_UNITS`."""
    domain, sizes = population.domain, population.sizes
    most = max(MAX_UNITS // len(sizes), MIN_UNITS_PER_DOMAIN)
    # Groups must not change what is drawn, or they would move the scores as well as their errors.
    luck = rng.random(len(domain))
    if (group := population.group) is None:
        units, turn = np.minimum(sizes, most), np.argsort(np.lexsort((luck, domain)))
        first = np.cumsum(units) - units
        return Units(first[domain] + turn % units[domain], np.repeat(np.arange(len(sizes)), units))
    if len(np.unique(group * len(sizes) + domain)) > MAX_UNITS:
        leaders = np.unique(group, return_index=True)[1]
        group = (np.argsort(np.lexsort((luck[leaders], domain[leaders]))) % most)[group]
    pieces, piece = np.unique(group * len(sizes) + domain, return_inverse=True)
    return Units(piece, pieces % len(sizes), pieces // len(sizes))


def of_groups(influence: np.ndarray, units: Units) -> np.ndarray:
    """From the pieces' influence `[pieces, 4, domains, segments]` to that of whole groups.

    With few groups it is enlarged, so that 1.96 errors still make a 95% interval: to Student's t,
    and by what one more group, unlike all that were seen, could change.
    """
    assert units.unit is not None
    whole = np.zeros((units.unit.max() + 1, *influence.shape[1:]), influence.dtype)
    np.add.at(whole, units.unit, influence)
    members = np.bincount(units.piece)
    shares = members / np.bincount(units.domain, members)[units.domain]
    usual_share = np.bincount(units.domain, np.square(shares))[:, None]
    student = stdtrit(np.maximum(1 / usual_share - 1, 1), 0.975) / ndtri(0.975)
    signs = np.random.default_rng(0).choice([-1, 1], (UNSEEN_GROUP_ROWS, *influence.shape[1:]))
    unseen = signs * usual_share / (1 + usual_share) / np.sqrt(UNSEEN_GROUP_ROWS)
    return np.concatenate([whole * student, unseen]).astype(influence.dtype)
