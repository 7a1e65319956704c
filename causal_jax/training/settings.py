"""Typed settings with a search space.

A subclass of `Settings` is a frozen dataclass and a pytree. Its float fields are traced, so new
values reuse a compilation and can be batched with `vmap`; its other fields are static.
"""

import dataclasses
import math
import typing
import zlib
from collections.abc import Callable, Mapping
from typing import Any, Literal, Self, dataclass_transform

import jax
import numpy as np

from causal_jax.errors import InputError, unknown

Space = Callable[[float, Any], Any]
"""Maps a uniform number in [0, 1) and a setting's default to a value to try."""


def uniform(low: float, high: float) -> Space:
    """Uniform between two values."""
    return lambda u, default: low + u * (high - low)


def log_uniform(low: float, high: float) -> Space:
    """Uniform in the logarithm between two values."""
    return lambda u, default: low * (high / low) ** u


def one_of(*values: float) -> Space:
    """Each of these, equally often."""
    return lambda u, default: values[int(u * len(values))]


def times(low: float, high: float) -> Space:
    """The default multiplied by a log-uniform factor, for settings whose default a preset moves."""
    return lambda u, default: default * low * (high / low) ** u


def setting(default: Any, search: Space | None = None, *, below: float = math.inf) -> Any:
    """Declares a field. A number must be at least 0, and less than `below`."""
    return dataclasses.field(default=default, metadata={"search": search, "below": below})


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Settings:
    """The base of every method."""

    __dataclass_fields__: typing.ClassVar[dict[str, dataclasses.Field[Any]]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, frozen=True, kw_only=True)
        hints = typing.get_type_hints(cls)
        names = [field.name for field in dataclasses.fields(cls)]
        traced = [name for name in names if hints[name] in (float, jax.Array)]
        _register(cls, traced, [name for name in names if name not in traced])

    def as_dict(self) -> dict[str, Any]:
        """The settings as JSON holds them."""
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {k: list(v) if isinstance(v, tuple) else v for k, v in values.items()}

    def with_settings(self, changes: Mapping[str, Any], *, strict: bool = True) -> Self:
        """A copy with checked changes, which may be text. Unless `strict`, others are ignored."""
        fields = {field.name: field for field in dataclasses.fields(self)}
        if strict and (strangers := [name for name in changes if name not in fields]):
            raise unknown("setting", strangers[0], fields)
        hints = typing.get_type_hints(type(self))
        checked = {
            name: _checked(fields[name], hints[name], value)
            for name, value in changes.items()
            if name in fields
        }
        return dataclasses.replace(self, **checked)

    def sample(self, seed: int, trial: int, spaces: Mapping[str, Space | None]) -> Self:
        """The settings of one trial of a random search; trial 0 is `self`.

        A draw depends on the setting's name and not on the method, so all methods try the same
        learning rates. `spaces` replaces the declared spaces, and None holds a setting fixed.
        """
        changes = {}
        for field in dataclasses.fields(self):
            space = spaces.get(field.name, field.metadata.get("search"))
            if trial > 0 and space is not None:
                u = np.random.default_rng([seed, trial, zlib.crc32(field.name.encode())]).random()
                changes[field.name] = float(f"{space(u, getattr(self, field.name)):.3g}")
        return dataclasses.replace(self, **changes)


def _register(cls: type, traced: list[str], static: list[str]) -> None:
    """Makes a pytree whose structure holds its class.

    With `register_dataclass`, two classes with the same fields have equal structures, and `jit`
    now and then runs one's program for the other.
    """

    def flatten(settings: Any) -> tuple[Any, Any]:
        leaves = [(jax.tree_util.GetAttrKey(name), getattr(settings, name)) for name in traced]
        return leaves, (cls, *(getattr(settings, name) for name in static))

    def unflatten(fixed: Any, leaves: Any) -> Any:
        return cls(**dict(zip(static + traced, (*fixed[1:], *leaves), strict=True)))

    jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)


def _checked(field: dataclasses.Field[Any], hint: Any, value: Any) -> Any:
    try:
        value = _convert(hint, value)
    except (TypeError, ValueError):
        wanted = getattr(hint, "__name__", "") if isinstance(hint, type) else str(hint)
        wanted = wanted.replace("typing.", "").replace("Literal", "one of ")
        raise InputError(f"{field.name}={value!r} can't be used; give {wanted}") from None
    below = field.metadata.get("below", math.inf)
    if isinstance(value, int | float) and not 0 <= value < below:
        limit = f" and less than {below:g}" if below < math.inf else ""
        raise InputError(f"{field.name}={value} is out of range; it must be at least 0{limit}")
    return value


def _convert(hint: Any, value: Any) -> Any:
    origin, options = typing.get_origin(hint), typing.get_args(hint)
    if origin is Literal:
        return options[options.index(value)]
    if origin is tuple:
        items = [v for v in value.split(",") if v] if isinstance(value, str) else value
        return tuple(_convert(options[0], item) for item in items)
    if options:  # A union, of a word such as "auto" and a number.
        words = [word for option in options for word in typing.get_args(option)]
        return value if value in words else _convert(options[0], value)
    if hint is bool:
        return bool(("false", "true").index(str(value).lower()))
    return hint(str(value))
