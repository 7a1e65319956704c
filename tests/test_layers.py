"""Imports point down the list in docs/architecture.md, and never round in a circle."""

import ast
import collections
import graphlib
import re
from pathlib import Path

import pytest

import causal_jax

PACKAGE = Path(causal_jax.__file__).parent
LAYERS = [
    {"__main__"},
    {"cli"},
    {"report"},
    {"benchmark"},
    {"commands"},
    {"classifier"},
    {"foreign"},
    {"results"},
    {"removal"},
    {"evidence"},
    {"suspects", "analysis"},
    {"algorithms"},
    {"training"},
    {"bases"},
    {"backbones"},
    {"models"},
    {"data"},
    {"selector"},
    {"pns", "ace"},
    {"segments", "head", "rule"},
    {"_internal"},
    {"errors"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
FILES = {
    ".".join(file.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): file
    for file in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}
}


def imported_by(source):
    """The package's modules that `source` imports anywhere, under TYPE_CHECKING too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "imports are absolute"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for top, _, name in ((prefix + alias.name).partition(".") for alias in node.names):
                if top == "causal_jax" and name:
                    name = name if name in FILES else causal_jax._HOMES.get(name, name)
                    yield name if name in FILES else name.rpartition(".")[0]


GRAPH = {name: set(imported_by(file.read_text(encoding="utf-8"))) for name, file in FILES.items()}


def test_imports_point_down():
    pairs = ((a.split(".")[0], b.split(".")[0], a, b) for a in GRAPH for b in GRAPH[a])
    assert [
        (a, b) for own, other, a, b in pairs if own != other and DEPTH[other] <= DEPTH[own]
    ] == []


def test_no_two_types_share_a_name():
    """The manual has both classifiers. The flags' types are always named as `options.X`."""
    names = collections.Counter()
    for module, file in FILES.items():
        source = "" if module.endswith("cli.options") else file.read_text(encoding="utf-8")
        names.update(re.findall(r"(?m)^(?:class )?([A-Z][a-z]\w*)(?:[(:]| = (?!TypeVar))", source))
    assert [name for name, uses in names.items() if uses > 1] == ["Classifier"]


def test_no_imports_form_a_circle():
    graphlib.TopologicalSorter(GRAPH).prepare()


def test_a_circle_behind_type_checking_would_be_seen():
    hidden = "if TYPE_CHECKING:\n    from causal_jax.training.loop import train"
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(GRAPH | {"training.setup": set(imported_by(hidden))}).prepare()


@pytest.mark.parametrize("name", causal_jax.__all__)
def test_every_export_resolves(name):
    assert getattr(causal_jax, name).__name__.endswith(name)
