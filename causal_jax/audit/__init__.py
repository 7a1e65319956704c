"""Looking inside a network: activation maps, and the course of its causal effects in training."""

import importlib
import inspect
import sys
import types
from typing import Any


def _command() -> Any:
    return importlib.import_module("causal_jax.commands.audit").audit


class _Callable(types.ModuleType):
    """`causal_jax.audit` is this folder, and is called as the command of that name."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return _command()(*arguments, **options)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(_command())

    __doc__ = property(lambda self: _command().__doc__)  # type: ignore[assignment]


sys.modules[__name__].__class__ = _Callable
