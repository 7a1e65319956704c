"""The manual's Python examples run, and its links and names exist."""

import importlib
import json
import re
import sys
import types
from pathlib import Path

import pytest
from tiny_backbones import write_tiny_backbone

from causal_jax import suspects
from causal_jax.algorithms import registry
from causal_jax.data.datasets import beetles

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
EXAMPLE = re.compile(r"^(<!-- not run: .* -->\n)?```python\n((?s:.*?))^```", re.MULTILINE)


def examples(page):
    return [code for skip, code in EXAMPLE.findall(page.read_text(encoding="utf-8")) if not skip]


@pytest.mark.filterwarnings("ignore::causal_jax.errors.DataWarning")
def test_the_tutorial_goes_from_a_frame_to_a_reviewed_model(tmp_path, monkeypatch):
    """With fewer and smaller images, and a backbone that needs no download."""
    pytest.importorskip("pandas")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(beetles, "SPLITS", {"train": (160, 0.9), "test": (40, 0.5)})
    small = f"backbone={str(write_tiny_backbone(tmp_path / 'tiny', 'dinov2'))!r}, size=48, trials=1"
    names, cells = {}, examples(TUTORIAL)
    for code in cells:
        exec(re.sub(r"fit\(\s*frame,", lambda call: f"{call[0]} {small},", code), names)
    assert len(cells) == 10 and "<iframe" in names["reviewed"]._repr_html_()
    answers = json.loads(Path("round-3/review.json").read_text())["cues"]
    assert ("background", "ignore") in [(cue["name"], cue["answer"]) for cue in answers]
    assert names["probabilities"] == pytest.approx(names["said"].probabilities[0], abs=1e-3)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples(p) and p != TUTORIAL], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    monkeypatch.setattr(registry, "METHODS", dict(registry.METHODS))
    monkeypatch.setattr(suspects.registry, "KINDS", list(suspects.registry.KINDS))
    monkeypatch.chdir(tmp_path)
    for code in examples(page):
        exec(compile(code, str(page), "exec"), vars(module))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([\w./-]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(
    "name",
    [
        "causal_jax",
        "causal_jax.pns",
        "causal_jax.ace",
        "causal_jax.algorithms",
        "causal_jax.suspects",
    ],
)
def test_the_reference_covers_every_export(name):
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [n for n in importlib.import_module(name).__all__ if f"`{n}" not in reference] == []


def test_every_method_is_in_the_manual():
    page = (ROOT / "docs" / "benchmarks.md").read_text(encoding="utf-8")
    assert [name for name in registry.METHODS if f"`{name}`" not in page] == []
