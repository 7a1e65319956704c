"""What of a fit's summary may travel with the model. All that is not named here stays behind."""

import re
from pathlib import Path
from typing import Any

from causal_jax.suspects.registry import file_in

_SHARED = (
    *("precision", "seed", "setup", "provenance", "data", "request", "settings", "classes"),
    *("unseen", "unseen_by", "sources", "selection", "shortcuts", "cleared", "judged", "parts"),
    *("temperature", "left_out", "verdict", "open", "waiting", "accepted", "gaps", "traits"),
    *("swapped", "diagnoses", "positive", "negative", "threshold", "adaptation", "label"),
    "weakest_found",
)
_SUSPECTS = {"shortcuts", "open", "waiting", "accepted", "cleared"}
_MAY_BE_PATHS = ("method", "backbone", "described")
_OF_A_TEST = (
    *("accuracy", "balanced_accuracy", "on", "examples", "intervals", "by", "classes"),
    *("confusion", "calibration_error", "left_out"),
)


def shareable(summary: dict[str, Any]) -> dict[str, Any]:
    """The settings and figures, with no name of a file or a folder, and no cell of a table."""
    shared = {name: summary[name] for name in _SHARED if name in summary}
    shared |= {name: without_folders(summary[name]) for name in _MAY_BE_PATHS if name in summary}
    shared |= {name: _figures(summary[name]) for name in ("test", "test_before") if name in summary}
    for name in _SUSPECTS & shared.keys():  # A suspect may name a file.
        shared[name] = [found | {"name": unfiled(found["name"])} for found in shared[name]]
    if labels := summary.get("labels"):
        shared["labels"] = [e | {"shortcuts": list(map(unfiled, e["shortcuts"]))} for e in labels]
    return shared | {"dataset": "data", "concerns": []}


def _figures(test: dict[str, Any]) -> dict[str, Any]:
    """A group is named after a value of the user's column, which could be anything."""
    figures = {name: test[name] for name in _OF_A_TEST if name in test}
    worst = test["worst_group"] | {"name": "the worst group", "condition": None}
    return figures | {"worst_group": worst, "groups": [], "mistakes": [], "concerns": []}


def without_folders(name: str) -> str:
    """A hub name stays whole.

    >>> without_folders("facebook/dinov2-small"), without_folders("/home/ward_7/resnet")
    ('facebook/dinov2-small', 'resnet')
    """
    on_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not Path(name).exists()
    return name if on_hub else Path(name).name


def unfiled(name: str) -> str:
    return name.partition(":")[0] + ":FILE" if file_in(name) else name
