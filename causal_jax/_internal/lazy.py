"""`functools.cached_property`, less the lock by which Python 3.11 lets one thread in at a time."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class lazy(Generic[Value]):
    """A property that is computed when first read. It works on a frozen dataclass too."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, owner: Any, _: type | None = None) -> Value:
        if owner is None:
            return self  # type: ignore[return-value]
        return vars(owner).setdefault(self.compute.__name__, self.compute(owner))
