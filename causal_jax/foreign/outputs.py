"""Which of a model's outputs is which class."""

import ast
import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from causal_jax._internal.wording import some
from causal_jax.data.readers import names
from causal_jax.errors import InputError


def stated_names(stated: Any) -> list[str] | None:
    """From a list, a map from outputs to names, or either as text. Placeholders count as none.

    >>> stated_names("{1: 'dog', 0: 'cat'}"), stated_names(["LABEL_0", "LABEL_1"])
    (['cat', 'dog'], None)
    """
    if isinstance(stated, str):
        with contextlib.suppress(ValueError, SyntaxError):
            stated = ast.literal_eval(stated)
    if isinstance(stated, Mapping):
        stated = [stated[key] for key in sorted(stated, key=int)]
    found = list(map(str, stated)) if isinstance(stated, list | tuple) else []
    return None if all(name.startswith("LABEL_") for name in found) else found


def names_in(config: Mapping[str, Any]) -> list[str] | None:
    """Those of a Transformers or timm `config.json`."""
    timm = config.get("label_names") or config.get("pretrained_cfg", {}).get("label_names")
    return stated_names(timm or config.get("id2label"))


def columns_of(
    classes: Sequence[str], outputs: Sequence[str] | None, count: int, model: str
) -> list[int]:
    """The output of each class. Unnamed outputs are numbered as the classes, or sorted."""
    if outputs is None and all(name.isdecimal() and int(name) < count for name in classes):
        outputs = list(map(str, range(count)))
    outputs, fix = outputs or sorted(classes), "with --classes a,b or --classes FILE.txt"
    if len(outputs) != count:
        raise InputError(
            f"{model} gives {count} scores, for the {len(outputs)} classes {some(outputs)}; name "
            f"each of its outputs in order, {fix}"
        )
    if not all(_places(name, outputs) for name in classes):
        outputs = _unnumbered(outputs)
    found = {name: _places(name, outputs) for name in classes}
    if strangers := [name for name, places in found.items() if not places]:
        raise InputError(
            f"{model} has no output for {some(strangers)}, only for {some(outputs, 10)}; name its "
            f"outputs in order as the data names them, {fix}"
        )
    if doubles := [name for name, places in found.items() if places[1:]]:
        raise InputError(
            f"{model} has several outputs called {some(doubles)}; name them apart, {fix}"
        )
    return [places[0] for places in found.values()]


def _unnumbered(outputs: Sequence[str]) -> Sequence[str]:
    """Some exporters put each output's number before its name.

    >>> _unnumbered(["1: dog", "0: cat"]), _unnumbered(["3 leaves", "5 leaves"])
    (['cat', 'dog'], ['3 leaves', '5 leaves'])
    """
    matches = filter(None, (re.fullmatch(r"(\d+)[\s:,.;)]+(.+)", each) for each in outputs))
    named = {int(match[1]): match[2] for match in matches}
    counts_up = [*range(min(named, default=0), max(named, default=0) + 1)] == sorted(named)
    is_numbered = counts_up and len(named) == len(outputs) and min(named) <= 1
    return [named[at] for at in sorted(named)] if is_numbered else outputs


def _places(name: str, outputs: Sequence[str]) -> list[int]:
    """By the whole name or, as ImageNet gives a class several, by one of those."""
    whole = [at for at, output in enumerate(outputs) if names.key(output) == names.key(name)]
    aliases = (map(names.key, output.split(",")) for output in outputs)
    return whole or [at for at, keys in enumerate(aliases) if names.key(name) in keys]
