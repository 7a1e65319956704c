"""Programs that follow the released manual keep working, and so do released folders.

`examples/` is that manual's code, and the run folders here are a release's. Never edit them.
`offered.json` lists the names, settings and flags that are promised.
"""

import importlib
import inspect
import json
import math
import operator
import re
import shutil
import sys
import types
from pathlib import Path

import pytest
import synthetic
from conftest import slow_but_for

import causal_jax
from causal_jax.algorithms import registry
from causal_jax.training.cohort import Cohort

HERE = Path(__file__).parent
OFFERED = json.loads((HERE / "offered.json").read_text())
DATA = synthetic.features("ab", each=10, width=8)


def breaks(name, released):
    module, _, attribute = name.replace(".audit.", ".analysis.").partition(":")  # An upgrade step.
    found = operator.attrgetter(attribute)(importlib.import_module(module))
    if released is None:
        return
    old = list(
        inspect.signature(eval(f"lambda {released[1:-1]}: 0", vars(math))).parameters.values()
    )
    new = inspect.signature(found).parameters
    for place, before in enumerate(old):
        if (now := new.get(before.name)) is None or now.kind > before.kind:
            yield f"{name} lost {before.name}"
        elif before.kind == before.POSITIONAL_OR_KEYWORD and list(new)[place] != before.name:
            yield f"{name} moved {before.name}"
        elif before.default not in (before.empty, now.default) and now.default is not None:
            yield f"{name} changed the default of {before.name}"
    for added in new.keys() - {before.name for before in old}:
        parameter = new[added]
        if parameter.default is parameter.empty and parameter.kind != parameter.VAR_KEYWORD:
            yield f"{name} needs {added}"


def test_every_name_and_argument_is_still_there():
    assert [fault for item in OFFERED["names"].items() for fault in breaks(*item)] == []


def test_every_method_keeps_its_settings():
    for name, settings in OFFERED["methods"].items():
        assert set(settings.split()) <= registry.find(name).as_dict().keys(), name


@pytest.mark.parametrize("name", OFFERED["flags"])
def test_every_flag_is_still_there(command, name):
    assert set(OFFERED["flags"][name].split()) <= set(command(f"{name} --help")[1].split())


def upgraded(page):
    """With the steps of the changelog taken."""
    return re.sub(r"\bAlgorithm\b", "GradientMethod", page.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    "page",
    slow_but_for(
        ["ace", "benchmarks", "data", "fit", "pns", "readme", "shortcuts"],
        "benchmarks",
        "data",
        "fit",
    ),
)
def test_the_released_examples_run(page, tmp_path, monkeypatch):
    page = HERE / f"examples/{page}.txt"
    monkeypatch.setitem(sys.modules, "example", module := types.ModuleType("example"))
    monkeypatch.setattr(registry, "METHODS", dict(registry.METHODS))
    monkeypatch.chdir(tmp_path)
    exec(compile(upgraded(page), str(page), "exec"), vars(module))


def test_a_fit_that_was_stopped_in_training_resumes(tmp_path, monkeypatch):
    out = shutil.copytree(HERE / "stopped-in-training", tmp_path / "run")
    advance, starts = Cohort.advance, []
    monkeypatch.setattr(Cohort, "advance", lambda *a: starts.append(a[1]) or advance(*a))
    causal_jax.fit(DATA, out=out, method="erm", targets="b", trials=1, steps=200)
    assert starts[0] == 100
    assert not (out / "checkpoints").exists()


@pytest.mark.filterwarnings("ignore:.*may hold your own changes")
@pytest.mark.parametrize("kind", ["fit", "sweep"])
def test_the_report_of_a_released_folder_is_drawn_again_and_the_old_text_is_kept(tmp_path, kind):
    out = shutil.copytree(HERE / kind, tmp_path / "run")
    causal_jax.write_report(out)
    assert (out / "report.earlier-1.html").read_bytes() == (
        HERE / kind / "report.html"
    ).read_bytes()
    causal_jax.write_report(out)
    assert not list(out.rglob("*.earlier-2.*")) + list(out.rglob("*.earlier-1.png"))
