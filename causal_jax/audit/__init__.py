"""What a model relies on, and what that costs. It decides; `report` only draws."""

import sys
import types
from typing import Any


class _Callable(types.ModuleType):
    """`causal_jax.audit` is this folder, and also the function behind the command of that name."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return sys.modules["causal_jax"].__getattr__("audit")(*arguments, **options)


sys.modules[__name__].__class__ = _Callable
