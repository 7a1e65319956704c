import dataclasses
import io
import re

import numpy as np
import pytest
import synthetic
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax.algorithms.contrastive import CACEND
from causal_jax.analysis.ace_observer import observer
from causal_jax.errors import InputError
from causal_jax.report import ace_figures, canvas
from causal_jax.report.overlays import outlined
from causal_jax.training.loop import train


def test_a_figure_from_a_left_out_model_says_so(tmp_path):
    data = synthetic.features("abc", shift=0.1)
    data.inputs[(data.domains == 2) & (data.labels == 0)] = 3 * data.inputs[data.labels == 1][:30]
    causal_jax.fit(data, method="erm-balanced", out=tmp_path)
    causal_jax.write_report(tmp_path)
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "cat in c, at 0% for the model that had c left out; the saved model" in text


def test_names_in_chinese_are_drawn_and_not_boxes():
    def drawn(name):
        with canvas.drawing(1, 1) as figure:
            figure.text(0.2, 0.2, name)
        figure.savefig(file := io.BytesIO(), format="raw")
        return file.getvalue()

    assert drawn("猫") != drawn("犬")


def test_an_outline_runs_round_the_part_and_dims_the_rest():
    mask = np.pad(np.ones((2, 2), bool), 1)
    shown = outlined(np.full((40, 40, 1), 200, np.uint8), mask)
    assert [shown[20, at].tolist() for at in (2, 10, 20)] == [[140] * 3, [255, 214, 0], [200] * 3]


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
    assert not re.search('<script>|<i>|<b>|href="[^#]', page)
    assert "&lt;script&gt;" in page
    assert "The map under each glows" in page
    assert "Segment shared 0" in page and "Segment domain-specific" not in page
    assert "no image stands out: domain-specific" in page
    assert set(re.findall(r'src="(\w+:\w+)', page)) == {"data:image"}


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


def test_a_segment_with_no_place_in_the_image_still_has_its_pictures(tmp_path):
    data = synthetic.images("ab", each=20, side=32, channels=3)
    tiny = {"backbone": str(write_tiny_backbone(tmp_path / "backbone", "dinov2")), "size": 32}
    causal_jax.fit(data, out=tmp_path, settings={"basis": "raw"}, trials=1, **tiny)
    causal_jax.write_report(tmp_path)
    assert not np.load(tmp_path / "gallery.npz")["maps"][0].any()  # It is of the class token.
    assert re.search(
        r"<h3[^>]*>Segment 0\b", (tmp_path / "report.html").read_text(encoding="utf-8")
    )
