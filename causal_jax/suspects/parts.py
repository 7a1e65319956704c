"""Parts by their numbers in the report, and all those that are not background."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Self

import numpy as np

from causal_jax._internal.wording import listed
from causal_jax.bases.part_maps import PartMaps
from causal_jax.bases.parts import COUNT
from causal_jax.data.record import Dataset
from causal_jax.suspects.protocol import Context, Suspect
from causal_jax.suspects.region import Region, lacking, unstable_parts

OBJECT = "object"


class SomeParts(Region):
    tells_the_class = is_a_question = True

    def __init__(self, maps: PartMaps, chosen: Iterable[int], name: str | None = None) -> None:
        super().__init__(maps, chosen)
        self.name = name or f"part:{','.join(map(str, self.parts))}"
        self.may_be_the_cause = bool(maps.background.any())

    @classmethod
    def spelling(cls, text: str) -> str | None:
        if re.fullmatch(r"part: ?\d+(, ?\d+)*", text):
            return text.replace(" ", "")
        return OBJECT if text.lower() == OBJECT else None

    @classmethod
    def choices(cls, context: Context) -> list[str]:
        return [OBJECT, f"part:0 to part:{COUNT - 1}"] * context.can_have_parts

    @classmethod
    def accepts(cls, name: str, context: Context) -> bool:
        return all(number < COUNT for number in _numbers(name))

    @classmethod
    def named(cls, name: str, context: Context) -> Self:
        maps, shown = context.parts, (context.numbered or context).parts
        assert maps is not None and shown is not None
        if name == OBJECT:
            if not maps.background.any():
                raise lacking("these images have no central object to presume")
            return cls(maps, np.flatnonzero(~maps.background), name)
        alike, numbers = maps.parts.centres @ shown.parts.centres.T, _numbers(name)
        nearest = np.flatnonzero(np.isin(alike.argmax(axis=1), numbers))
        return cls(maps, np.union1d(nearest, alike[:, numbers].argmax(axis=0)), name)

    @classmethod
    def find(cls, context: Context) -> Iterator[Self]:
        if (maps := context.parts) is None:
            return
        if context.foreign:
            yield from (
                cls(maps, [part]) for part in range(maps.count) if not maps.background.any()
            )
        elif (unstable := unstable_parts(context) & ~maps.background).any():
            yield cls(maps, np.flatnonzero(unstable))

    @classmethod
    def subject(cls, name: str) -> str:
        if not (numbers := _numbers(name)):
            return "the object"
        return f"part{'s' * (len(numbers) > 1)} {listed(numbers)} of the images"

    def precedence(self, data: Dataset, strength: Callable[[Suspect], float]) -> int:
        return 7


def _numbers(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", name)]
