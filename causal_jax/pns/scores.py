"""The result of an estimate, and its file."""

import dataclasses
import json
import os
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from causal_jax._internal import notebook, storage
from causal_jax.errors import InputError

if TYPE_CHECKING:
    import pyarrow
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
_STATIC = {"static": True}


class Rates(NamedTuple):
    """Four arrays of one shape, whose last axis is the segments.

    Attributes:
        sf: how often the segment alone gives the wrong class (eq. 27). Lower is better.
        nc: how often the class is still right without it (eq. 28). Lower is better.
        pns: how often it is both necessary and sufficient (eq. 29). Higher is better.
        agreement: how often replacing it leaves the prediction as it was (eq. 30).
    """

    sf: Any
    nc: Any
    pns: Any
    agreement: Any


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Scores:
    """What `estimate` found, as NumPy arrays. It is a pytree whose names are static.

    Attributes:
        sf, nc, pns, agreement: `[domains, segments]`, as in `Rates`.
        domains, donor_domains, segments: their names, the domains in sorted order.
        method: "exact", "additive" or "general".
        draws: the fewest draws that an example had; for "exact", the number of donors.
        accuracy: `[domains]`, of the classifier with no intervention.
        counts: `[domains]`, the number of examples.
        by_class: `Rates` of `[domains, classes, segments]`, NaN where there is no example.
        disagreement: `[domains, donor domains, segments]`, eq. 34.
        influence: `Rates` of `[units, domains, segments]`: how far each independent unit of the
            data moves each score, as examples and as donors together. A unit is one example or
            group or, in a large domain, a random handful.
    """

    sf: Any
    nc: Any
    pns: Any
    agreement: Any
    domains: tuple[Any, ...] = dataclasses.field(metadata=_STATIC)
    donor_domains: tuple[Any, ...] = dataclasses.field(metadata=_STATIC)
    segments: tuple[str, ...] = dataclasses.field(metadata=_STATIC)
    method: str = dataclasses.field(metadata=_STATIC)
    draws: int = dataclasses.field(metadata=_STATIC)
    accuracy: Any
    counts: Any
    by_class: Rates = dataclasses.field(repr=False)
    disagreement: Any = dataclasses.field(repr=False)
    influence: Rates = dataclasses.field(repr=False)

    @property
    def errors(self) -> Rates:
        """Standard errors over fresh datasets, `[domains, segments]`, for a fixed classifier.

        With few groups they are enlarged, so that 1.96 of them still make a 95% interval.
        """
        return Rates(*((part.astype(float) ** 2).sum(axis=0) ** 0.5 for part in self.influence))

    def __str__(self) -> str:
        """A table with a row for each domain and segment."""
        from tabulate import tabulate

        return tabulate(self._rows(), _HEADER, floatfmt=".3f", disable_numparse=[0, 1])

    def _rows(self) -> list[list[Any]]:
        columns = self.sf, self.nc, self.pns, self.errors.pns
        return [
            [str(domain), segment, *(float(column[d, k]) for column in columns)]
            for d, domain in enumerate(self.domains)
            for k, segment in enumerate(self.segments)
        ]

    def to_arrow(self) -> "pyarrow.Table":
        """The same table, with the columns `domain`, `segment`, `sf`, `nc`, `pns` and `error`."""
        import pyarrow

        columns = list(map(list, zip(*self._rows(), strict=True)))
        return pyarrow.table(columns, names=["domain", "segment", "sf", "nc", "pns", "error"])

    def _repr_html_(self) -> str:
        rows = ([*row[:2], *(f"{score:.3f}" for score in row[2:])] for row in self._rows())
        return notebook.card("PNS scores", _HEADER, rows)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def plot(self) -> "Figure":
        """A Matplotlib figure of each segment's PNS in each domain, with 95% intervals."""
        from matplotlib.figure import Figure

        axes = (figure := Figure(layout="constrained")).subplots()
        places, width = np.arange(len(self.segments)), 0.8 / len(self.domains)
        for d, domain in enumerate(self.domains):
            reach = 1.96 * self.errors.pns[d]
            axes.bar(
                places + (d + 0.5) * width - 0.4, self.pns[d], width, yerr=reach, label=str(domain)
            )
        axes.set(xticks=places, xticklabels=self.segments, xlabel="Segment", ylabel="PNS")
        axes.legend(title="Domain")
        return figure

    def save(self, path: str | os.PathLike) -> None:
        """Replaces `path` with a versioned `.npz` file in one step."""
        about = {name: getattr(self, name) for name in _NAMES + _SETTINGS}
        arrays = {name: np.asarray(getattr(self, name)) for name in _ARRAYS + _RATES}
        header = {"format_version": FORMAT_VERSION, "about": json.dumps(about)}
        storage.write_arrays(storage.as_path(path), header | arrays)

    @classmethod
    def load(cls, path: str | os.PathLike) -> "Scores":
        """Reads what `save` wrote."""
        if not (place := storage.as_path(path)).is_file():
            raise InputError(f"there is no scores file at {path}; check the path")
        with storage.opened_arrays(place, "a scores file") as file:
            version = file["format_version"].item() if "format_version" in file else None
            storage.check_version(version, FORMAT_VERSION, path)
            about = json.loads(file["about"].item())
            fields: dict[str, Any] = {name: file[name] for name in _ARRAYS}
            fields |= {name: Rates(*file[name]) for name in _RATES}
            fields |= {name: tuple(about[name]) for name in _NAMES}
            return cls(**fields, **{name: about[name] for name in _SETTINGS})


_HEADER = ("Domain", "Segment", "SF ↓", "NC ↓", "PNS ↑", "± error")
_NAMES = ("domains", "donor_domains", "segments")
_SETTINGS = ("method", "draws")
_ARRAYS = (*Rates._fields, "accuracy", "counts", "disagreement")
_RATES = ("by_class", "influence")
