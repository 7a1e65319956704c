"""Checkpoints as training code writes them, against the module that they were saved from."""

import argparse
import datetime

import numpy as np
import pytest
import synthetic

from causal_jax.errors import DataWarning, InputError
from causal_jax.foreign.formats import open_model
from causal_jax.foreign.pixels import Overrides

torch, timm = map(pytest.importorskip, ("torch", "timm"))

SCENES = synthetic.scenes(each=2, side=32)
X = torch.from_numpy(SCENES.inputs / np.float32(255)).permute(0, 3, 1, 2)
TOLD = Overrides(32, [0], [1], architecture="test_resnet")


def network(seed=0, **options):
    torch.manual_seed(seed)
    return timm.create_model("test_resnet", num_classes=2, **options).eval()


def prefixed(prefix, weights):
    return {prefix + name: value for name, value in weights.items()}


def opened(path):
    return open_model(path, TOLD).function(SCENES.inputs)


FORMS = {
    "lightning.ckpt": lambda w: {
        "epoch": 3,
        "state_dict": {"loss.weight": torch.ones(2)} | prefixed("model._orig_mod.", w),
        "optimizer_states": [{"state": {0: {"exp_avg": torch.ones(3, 3)}}}],
    },
    "wilds.pth": lambda w: {"algorithm": prefixed("model.", w), "best": np.float64(0.9)},
    "timm.pth.tar": lambda w: {"args": argparse.Namespace(lr=1), "model": prefixed("module.", w)},
    "weights.safetensors": lambda w: prefixed("net.", w),
}


@pytest.mark.parametrize("name", FORMS)
def test_weights_are_found_and_mended_where_they_lie(tmp_path, name):
    content = FORMS[name]((module := network()).state_dict())
    is_pickle = not name.endswith(".safetensors")
    safetensors = pytest.importorskip("safetensors.torch")
    (torch.save if is_pickle else safetensors.save_file)(content, tmp_path / name)
    np.testing.assert_allclose(opened(tmp_path / name), expected := module(X).detach(), atol=1e-5)

    (out := tmp_path / "out").mkdir()
    weight, bias = (layer := open_model(tmp_path / name, TOLD).to_mend(SCENES)).weights
    layer.save(out, layer.weights._replace(weight=-weight, bias=-bias), {})
    np.testing.assert_allclose(opened(out), -expected, atol=1e-5)
    saved = torch.load(out / name, weights_only=False)
    assert saved.keys() == content.keys()


def test_one_channel_is_given_the_grey_of_each_image(tmp_path):
    torch.save((module := network(in_chans=1)).state_dict(), tmp_path / "grey.pth")
    grey = torch.einsum("nchw,c->nhw", X, torch.tensor([0.299, 0.587, 0.114]))[:, None]
    np.testing.assert_allclose(opened(tmp_path / "grey.pth"), module(grey).detach(), atol=1e-5)


def test_of_two_networks_the_one_that_is_used_is_named(tmp_path):
    both = {"state_dict": network().state_dict(), "ema": network(1).state_dict()}
    torch.save(both, tmp_path / "both.pth")
    with pytest.warns(DataWarning, match="state_dict, ema.*state_dict is the one"):
        found = opened(tmp_path / "both.pth")
    np.testing.assert_allclose(found, network()(X).detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: network(layers=[2, 1, 1, 1]).state_dict(), "is no test_resnet.*Unexpected"),
        (lambda: {"epoch": 3}, "nothing in it has"),
        (lambda: {"model": network().state_dict(), "on": datetime.date.today()}, "datetime.date"),
    ],
)
def test_what_is_not_that_network_alone_is_refused(tmp_path, content, message):
    torch.save(content(), tmp_path / "other.pth")
    with pytest.raises(InputError, match=message):
        opened(tmp_path / "other.pth")
