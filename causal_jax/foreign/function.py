"""A model that is a Python function, given as itself or as `file.py:function`."""

import runpy
from typing import Any

from causal_jax._internal import storage
from causal_jax.backbones.pixels import Pixels
from causal_jax.errors import InputError
from causal_jax.foreign.model import Foreign
from causal_jax.foreign.pixels import Overrides


def open_function(name: str, function: Any, overrides: Overrides) -> Foreign:
    overrides.refuse_normalisation("a function")
    return Foreign(name, function, Pixels((overrides.size or 224,) * 2))


def from_file(name: str) -> Any:
    """What `file.py:function` names. The file is run."""
    file, _, attribute = name.rpartition(":")
    try:
        return runpy.run_path(str(storage.as_path(file)))[attribute]
    except (OSError, KeyError, ImportError) as error:
        raise InputError(f"can't load {name} ({error!r}); give file.py:function") from error
