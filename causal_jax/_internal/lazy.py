"""Values that are computed when they are first read."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class lazy(Generic[Value]):
    """`functools.cached_property`, less Python 3.11's lock, which lets in one thread at a time."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, owner: Any, _: type | None = None) -> Value:
        if owner is None:
            return self  # type: ignore[return-value]
        return vars(owner).setdefault(self.compute.__name__, self.compute(owner))


class Mapped(Sequence[Value]):
    """`[function(item) for item in items]`, called for an item whenever that is read.

    >>> squares = Mapped(lambda x: x * x, [2, 3])
    >>> len(squares), list(squares)
    (2, [4, 9])
    """

    def __init__(self, function: Callable[[Any], Value], items: Sequence[Any]) -> None:
        self.function, self.items = function, items

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, at: Any) -> Any:
        found = self.items[at]
        return Mapped(self.function, found) if isinstance(at, slice) else self.function(found)
