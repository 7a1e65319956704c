"""Image classifiers for domains they never saw: segment PNS and Contrastive-ACE in JAX.

Names are imported on first use, so that `causal_jax.pns` and `causal-jax --help` load nothing
that they don't need.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from causal_jax import ace, models, pns, suspects
    from causal_jax.algorithms.registry import register
    from causal_jax.bases.parts import Parts
    from causal_jax.classifier.loading import load
    from causal_jax.classifier.many import ManyLabels
    from causal_jax.classifier.model import Classifier
    from causal_jax.commands.adapt import adapt, site
    from causal_jax.commands.audit import audit
    from causal_jax.commands.compare import compare
    from causal_jax.commands.evaluate import evaluate
    from causal_jax.commands.export import export
    from causal_jax.commands.fit import fit
    from causal_jax.commands.inspect import inspect
    from causal_jax.commands.repair import repair
    from causal_jax.commands.score import score
    from causal_jax.commands.training_set import training_set
    from causal_jax.data.record import Dataset
    from causal_jax.head import Head
    from causal_jax.report import write_report
    from causal_jax.selector import PNSSelector

__all__ = [
    "Classifier",
    "Dataset",
    "Head",
    "ManyLabels",
    "PNSSelector",
    "Parts",
    "ace",
    "adapt",
    "audit",
    "compare",
    "evaluate",
    "export",
    "fit",
    "inspect",
    "load",
    "models",
    "pns",
    "register",
    "repair",
    "score",
    "site",
    "suspects",
    "training_set",
    "write_report",
]

_HOMES = {
    "Classifier": "classifier.model",
    "Dataset": "data.record",
    "Head": "head",
    "PNSSelector": "selector",
    "Parts": "bases.parts",
    "audit": "commands.audit",
    "compare": "commands.compare",
    "evaluate": "commands.evaluate",
    "export": "commands.export",
    "fit": "commands.fit",
    "inspect": "commands.inspect",
    "load": "classifier.loading",
    "ManyLabels": "classifier.many",
    "adapt": "commands.adapt",
    "site": "commands.adapt",
    "register": "algorithms.registry",
    "repair": "commands.repair",
    "score": "commands.score",
    "training_set": "commands.training_set",
    "write_report": "report",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
