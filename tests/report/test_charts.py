"""The charts are read back as XML, and their marks are measured against their own axes."""

import subprocess
import sys
from xml.etree import ElementTree

import jax
import numpy as np
import pytest
import synthetic

from causal_jax import Head, pns
from causal_jax.report import charts
from causal_jax.results.summary import Curve


def marks(chart, kind):
    return list(ElementTree.fromstring(chart).iter(f"{{http://www.w3.org/2000/svg}}{kind}"))


def read_off(chart, places, along, at):
    """The values at these places, by the numbers that are printed where `at` says."""
    ticks = sorted((float(t.get(along)), float(t.text)) for t in marks(chart, "text") if at(t))
    return np.interp(places, *np.transpose(ticks))


def scored(domains, segments=4):
    rng = np.random.default_rng(0)
    z, kernel = (
        rng.normal(size=(600, 64)),
        rng.normal(size=(64, 3)) * np.linspace(0, 1, 64)[:, None],
    )
    given = Head(kernel, np.zeros(3)), z, (z @ kernel).argmax(axis=1), np.resize(domains, 600)
    return pns.estimate(jax.random.key(0), *given, segments=segments)


@pytest.mark.parametrize("seed", range(20))
def test_an_axis_takes_in_its_values_with_a_few_ticks(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal() + rng.normal(size=seed % 3 + 1) * 10 ** rng.uniform(-4, 2)
    ticks = charts.Axis.over(values, 0, 1).ticks
    assert ticks[0] <= values.min() <= values.max() <= ticks[-1] and 2 <= len(ticks) <= 7


def test_the_ranking_shows_each_score_and_what_was_kept():
    chart = charts.ranking(scores := scored(["a", "b"]), kept=[3, 2])
    dots = marks(chart, "circle")
    shown = read_off(chart, [float(d.get("cx")) for d in dots], "x", lambda t: t.text[0] == "-")
    np.testing.assert_allclose(shown, np.sort(pns.cross_domain(scores))[::-1], atol=2e-3)
    assert [dot.get("fill") == "white" for dot in dots] == [False, False, True, True]


def test_the_curve_shows_each_accuracy():
    model, random, bottom = [0.7, 0.9, 0.8], [0.5, 0.6, 0.8], [0.35, 0.4, 0.8]
    chart = charts.accuracy_against_k(
        Curve("sources", [1, 2, 3], model, [0.8] * 3, random, bottom), 2
    )
    heights = [float(dot.get("cy")) + 4 for dot in marks(chart, "circle")]
    shown = read_off(chart, heights, "y", lambda t: t.get("text-anchor") == "end")
    np.testing.assert_allclose(shown, 100 * np.r_[bottom, random, model], atol=0.1)


def test_the_best_cell_of_each_panel_is_the_darkest():
    chart = charts.scores_by_domain(scores := scored(["a", "b"]))
    shades = np.reshape([float(r.get("fill-opacity")) for r in marks(chart, "rect")[1:]], (3, 8))
    assert [*shades.argmax(axis=1)] == [scores.sf.argmin(), scores.nc.argmin(), scores.pns.argmax()]
    printed = [float(t.text) for t in marks(chart, "text") if t.get("font-size") == "11"]
    np.testing.assert_allclose(printed, np.ravel([scores.sf, scores.nc, scores.pns]), atol=0.0051)


def test_names_stay_text():
    names = ["</svg><script>", 'a&b"\x07', "東京", "x" * 99]
    shown = {t.text for t in marks(charts.scores_by_domain(scored(names, 64)), "text")}
    assert {"</svg><script>", 'a&b" ', "東京", "x" * 19 + "…"} <= shown


def test_a_fit_and_its_report_do_without_matplotlib(tmp_path):
    data = synthetic.features("ab")
    np.savez(tmp_path / "z.npz", features=data.inputs, labels=data.labels, domains=data.domains)
    script = (
        "import sys, causal_jax as c; c.fit('z.npz', out='run', then=c.write_report); "
        "sys.exit('matplotlib' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert len(list(tmp_path.glob("run/figures/*.svg"))) == 3
