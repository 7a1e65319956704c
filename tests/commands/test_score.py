import numpy as np
import pytest
import safetensors.numpy
import synthetic

import causal_jax
from causal_jax import pns
from causal_jax.errors import InputError

# Two fair ±1 features and a head that reads the first, whose scores are known exactly.
Z = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]] * 2, np.float32)
WORKED = Z, np.where(Z[:, 0] > 0, "yes", "no"), list("aaaabbbb")
KERNEL = np.array([[-1, 1], [0, 0]], np.float32)


@pytest.mark.parametrize("style", ["kernel", "weight", "state dict"])
def test_a_users_own_head_gives_the_worked_case(tmp_path, style):
    path = tmp_path / ("head.safetensors" if style == "state dict" else "head.npz")
    if style == "state dict":
        safetensors.numpy.save_file({"fc.weight": KERNEL.T.copy(), "fc.bias": np.zeros(2)}, path)
    else:
        np.savez(path, **{style: KERNEL if style == "kernel" else KERNEL.T})
    causal_jax.score(WORKED, head=path, segments=2, out=tmp_path / "out")
    scores = pns.Scores.load(tmp_path / "out" / "scores.npz")
    assert (scores.sf.tolist(), scores.nc.tolist()) == ([[0, 0.5]] * 2, [[0.5, 1]] * 2)
    assert "100.0%" in causal_jax.write_report(tmp_path / "out")


def test_without_a_head_it_fits_one_and_scores_held_out_rows():
    data = synthetic.features("ab", each=50)
    data.inputs[:, :12] = np.random.default_rng(0).normal(size=(len(data), 12))
    scores = causal_jax.score(data, segments=4)
    assert scores.counts.tolist() == [30, 30]
    assert pns.top_k(scores, 1).tolist() == [3]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"kernel": np.ones((3, 2))}, "reads 3 features"),
        ({"kernel": np.ones((2, 5))}, "5 outputs"),
        ({"kernel": KERNEL, "bias": np.ones(3)}, "bias of shape"),
        ({"a.weight": KERNEL, "b.weight": KERNEL}, "one linear layer"),
    ],
)
def test_a_head_that_does_not_fit_is_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "head.npz", **arrays)
    with pytest.raises(InputError, match=message):
        causal_jax.score(WORKED, head=tmp_path / "head.npz", segments=2)
