"""What a sweep is asked to run."""

import dataclasses
from collections.abc import Sequence

from causal_jax.algorithms import registry
from causal_jax.data import splits
from causal_jax.data.splits import Split
from causal_jax.errors import InputError, unknown
from causal_jax.training.setup import Setup

PROTOCOLS = {
    "leave-one-out": splits.leave_one_out,
    "2to2": splits.two_to_two,
    "test-split": splits.own_test_split,
}
SELECTIONS = ("source", "leave-one-source-out", "oracle", "oracle-checkpoint")


@dataclasses.dataclass(frozen=True)
class Plan:
    """Every method on every split with every seed.

    Attributes:
        methods: their names.
        splits: the sources and targets of each.
        seeds: how many, from 0.
        selections: the rules that choose among a method's settings, from `SELECTIONS`.
        test_sources: whether to report the sources' own test parts too.
        explain: methods whose first run also writes an account, for figures.
        by: a column that, with the class, makes the groups whose worst is reported.
    """

    methods: Sequence[str]
    splits: Sequence[Split]
    seeds: int = 3
    selections: Sequence[str] = ("source",)
    test_sources: bool = False
    explain: Sequence[str] = ()
    by: str | None = None

    def check(self, setup: Setup) -> None:
        """Refuses a plan that can't be run, before any long work starts."""
        if self.seeds < 1 or not self.methods or not self.selections:
            raise InputError("a sweep needs at least one seed, one method and one selection rule")
        if strangers := [rule for rule in self.selections if rule not in SELECTIONS]:
            raise unknown("selection rule", strangers[0], SELECTIONS)
        sources = min(len(split.sources) for split in self.splits)
        registry.check(self.methods, setup, sources)
        if "leave-one-source-out" in self.selections:
            if sources < 2:
                raise InputError("leave-one-source-out needs two sources or more; select by source")
            try:
                registry.check(self.methods, setup, sources - 1)
            except InputError as error:
                raise InputError(f"with one source left out to choose settings, {error}") from None


def splits_for(
    domains: Sequence[str], protocol: str, sources: Sequence[str] = (), targets: Sequence[str] = ()
) -> list[Split]:
    """The one split that `sources` or `targets` name, or else those of the protocol."""
    if protocol not in PROTOCOLS:
        raise unknown("protocol", protocol, PROTOCOLS)
    return (
        [splits.given(domains, sources, targets)]
        if sources or targets
        else PROTOCOLS[protocol](domains)
    )


def usable(names: Sequence[str], setup: Setup, sources: int) -> list[str]:
    """Those of `names` that can learn from this kind of data and this many sources."""

    def fits(name: str) -> bool:
        try:
            registry.find(name).check(name, sources, setup.trains_on_images)
        except InputError:
            return False
        return True

    return [name for name in names if fits(name)]
