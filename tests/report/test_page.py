import dataclasses
import re

import numpy as np
import pytest
import synthetic
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax.algorithms.contrastive import CACEND
from causal_jax.audit.ace_observer import observer
from causal_jax.audit.shortcuts import focus
from causal_jax.errors import InputError
from causal_jax.report import ace_figures
from causal_jax.training.loop import train


@pytest.mark.parametrize("planted", [True, False])
def test_a_shortcut_in_one_source_is_named_and_none_is_invented(tmp_path, planted):
    data, rng = synthetic.features("abc", each=100, shift=0.2), np.random.default_rng(0)
    shown = np.where(planted & (data.domains == 1), data.labels, rng.permutation(data.labels))
    data.inputs[:, 12:] = np.eye(4)[shown]
    causal_jax.score(data, segments=4, out=tmp_path)
    text = causal_jax.write_report(tmp_path)
    assert re.findall(r"Segment (\d) looks like a shortcut in (\w)", text) == [("3", "b")] * planted
    assert ("No segment is sufficient in one source" in text) != planted


def test_a_fit_names_the_source_whose_cue_is_a_shortcut(tmp_path):
    data, rng = synthetic.features("abc", each=100, shift=0.2), np.random.default_rng(0)
    data.inputs[:, 12:] = (
        2 * np.eye(4)[np.where(data.domains == 1, data.labels, rng.permutation(data.labels))]
    )
    causal_jax.fit(data, targets=["c"], trials=1, out=tmp_path)
    text = causal_jax.write_report(tmp_path)
    assert re.findall(r"A cue looks like a shortcut in (\w)", text) == ["b"]


def test_the_page_is_self_contained_and_names_stay_text(tmp_path):
    data = synthetic.images("abc", each=8, side=32, channels=3)
    data = dataclasses.replace(
        data,
        name="<b>x",
        classes=("<script>", "$\\bad$", "猫"),
        domain_names=("$a_$", '"><i>', "c"),
    )
    backbone = write_tiny_backbone(tmp_path / "backbone", "dinov2")
    causal_jax.fit(data, out=tmp_path, targets=["c"], backbone=str(backbone), size=32, trials=1)
    causal_jax.write_report(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert not re.search("<script|<i>|<b>|href=", page)
    assert "&lt;script&gt;" in page
    assert "Its activation map" in page
    assert set(re.findall(r'src="(\w+:\w+)', page)) == {"data:image"}


def test_focus_names_a_corner_but_not_the_middle_or_noise():
    maps = np.random.default_rng(0).normal(size=(3, 10, 16, 16))
    maps[0, :, :3, -3:] += 9
    maps[1, :, 6:9, 6:9] += 9
    assert [focus(stack) for stack in maps] == ["top right corner", None, None]


def test_the_ace_figures_draw_what_the_observer_saw():
    data = synthetic.features("abc")
    sources = synthetic.sources(data.only("ab"))
    watch = observer(data.only("c"), sources.validation)
    run = train(CACEND(learning_rate=5e-3), sources, synthetic.ON_FEATURES, observer=watch)
    seen, target = run.history[-1]["observed"], data.only("c")
    assert (
        seen["accuracy"] == (np.argmax(run.last.network(target.inputs), 1) == target.labels).mean()
    )
    assert seen["f"] > 5
    assert (
        ace_figures.anova_curves({"x": run.history}).axes[0].lines[0].get_ydata()[-1] == seen["f"]
    )
    drawn = ace_figures.training_curves({"x": run.history}).axes[0].lines[0].get_ydata()
    assert drawn[-1] == 100 * seen["accuracy"]


def test_a_folder_with_no_results_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no results"):
        causal_jax.write_report(tmp_path)
