"""Image classifiers for domains they never saw: segment PNS and Contrastive-ACE in JAX.

Names are imported on first use, so that `causal_jax.pns` and `causal-jax --help` load nothing
that they don't need.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from causal_jax import ace as ace
    from causal_jax import models as models
    from causal_jax import pns as pns
    from causal_jax import suspects as suspects
    from causal_jax.algorithms.registry import register as register
    from causal_jax.bases.parts import Parts as Parts
    from causal_jax.classifier.loading import load as load
    from causal_jax.classifier.many import ManyLabels as ManyLabels
    from causal_jax.classifier.model import Classifier as Classifier
    from causal_jax.commands.adapt import adapt as adapt
    from causal_jax.commands.adapt import site as site
    from causal_jax.commands.audit import audit as audit
    from causal_jax.commands.compare import compare as compare
    from causal_jax.commands.evaluate import evaluate as evaluate
    from causal_jax.commands.export import export as export
    from causal_jax.commands.fit import fit as fit
    from causal_jax.commands.inspect import inspect as inspect
    from causal_jax.commands.repair import repair as repair
    from causal_jax.commands.score import score as score
    from causal_jax.commands.training_set import training_set as training_set
    from causal_jax.data.record import Dataset as Dataset
    from causal_jax.head import Head as Head
    from causal_jax.report import write_report as write_report
    from causal_jax.selector import PNSSelector as PNSSelector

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
__all__ = ["ace", "models", "pns", "suspects", *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
