"""Times us and PyTorch on one device. It needs no data, no weights and no network.

    python experiments/speed/accelerator.py [--only dinov2 resnet step pns ace]

A GPU gets full sizes and bfloat16, and a CPU small ones in float32. The weights are random, so the
answers are not compared here; backbone_agreement.py does that.
"""

import argparse
import dataclasses
import functools
import os
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs room too.

import jax
import measure
import numpy as np
import optax
import torch
import transformers
from flax import nnx
from PIL import Image

from causal_jax import Head, ace, pns
from causal_jax.backbones.backbone import FAMILIES, Backbone, BackboneConfig
from causal_jax.backbones.extraction import extract_features
from causal_jax.data.images import Images
from causal_jax.models.precision import run_in

GPU = jax.default_backend() == "gpu"
DEVICE, DTYPE = ("cuda", "bfloat16") if GPU else ("cpu", "float32")
FILES, BATCH, ROWS = (16_384, 128, 1_000_000) if GPU else (16, 4, 50_000)
STEPS = 10 if GPU else 1
RNG = np.random.default_rng(0)
Race = tuple[dict[str, Callable[[], Any]], dict[str, float]]
"""The contenders, and what the time of any shortened one is multiplied by."""


def weight_like(like: jax.ShapeDtypeStruct) -> np.ndarray:
    sizes = RNG.uniform(-1, 1, like.shape) / np.prod(like.shape[:-1]) ** 0.5
    return np.asarray(sizes if like.ndim > 1 else abs(sizes), np.float32)


def both(family: str, config: Any) -> tuple[Backbone, Callable[[torch.Tensor], torch.Tensor], Any]:
    """One architecture here and in Transformers, with a function from uint8 images to features."""
    layout = tuple(FAMILIES[family].read_layout(config.to_dict()).items())
    plan = BackboneConfig(family, 224, (0.5,) * 3, (0.5,) * 3, layout)
    ours = jax.tree.map(weight_like, jax.eval_shape(lambda: plan.build(nnx.Rngs(0))))
    theirs = transformers.AutoModel.from_config(config).eval()
    theirs = theirs.to(DEVICE, memory_format=torch.channels_last)

    def features(images: torch.Tensor) -> torch.Tensor:
        x = images.to(DEVICE, non_blocking=True).permute(0, 3, 1, 2) / 127.5 - 1
        with torch.autocast(DEVICE, torch.bfloat16, enabled=GPU):
            return theirs(x).pooler_output.flatten(1).float()

    return ours, features, theirs


@functools.cache
def jpeg_files(folder: Path) -> list[Path]:
    """Smooth random pictures of 500 × 375 pixels. After the first 256 they repeat."""
    files = [folder / f"{number}.jpg" for number in range(FILES)]
    for file in files[:256]:
        coarse = Image.fromarray(RNG.integers(0, 256, (48, 64, 3), np.uint8))
        coarse.resize((500, 375), Image.Resampling.BICUBIC).save(file)
    for number, file in enumerate(files[256:]):
        file.hardlink_to(files[number])
    return files


@dataclasses.dataclass
class TorchImages:
    files: list[Path]

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, row: int) -> torch.Tensor:
        with Image.open(self.files[row]) as image:
            resized = image.convert("RGB").resize((224, 224), Image.Resampling.BILINEAR)
        return torch.from_numpy(np.array(resized))


def extraction(family: str, config: Any, folder: Path) -> Race:
    """PyTorch has a `DataLoader` with a process for each core, which are started beforehand."""
    (ours, features, _), files = both(family, config), jpeg_files(folder)
    loader = torch.utils.data.DataLoader(
        TorchImages(files),
        BATCH,
        num_workers=os.cpu_count(),
        multiprocessing_context="fork",
        persistent_workers=True,
        pin_memory=GPU,
    )

    @torch.inference_mode()
    def in_pytorch() -> Any:
        return torch.cat(list(map(features, loader))).cpu().numpy()

    return {
        "ours": lambda: extract_features(ours, Images(files), precision=DTYPE, cache=False),
        "PyTorch": in_pytorch,
    }, {}


def training_step() -> Race:
    """Both keep batch norm frozen, and use Adam."""
    ours, features, theirs = both("resnet", transformers.ResNetConfig())
    images, adam = RNG.integers(0, 256, (BATCH, 224, 224, 3), np.uint8), optax.adam(1e-6)
    leaves, structure = jax.tree.flatten(jax.device_put(ours))
    held, pinned = [leaves, jax.jit(adam.init)(leaves)], torch.from_numpy(images)
    pinned = pinned.pin_memory() if GPU else pinned
    their_adam = torch.optim.Adam(theirs.parameters(), 1e-6, fused=True)

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def step(leaves: Any, state: Any, images: jax.Array) -> Any:
        slopes = jax.grad(lambda x: run_in(DTYPE, jax.tree.unflatten(structure, x), images).mean())(
            leaves
        )
        updates, state = adam.update(slopes, state)
        return optax.apply_updates(leaves, updates), state

    def in_jax() -> Any:
        for _ in range(STEPS):
            held[:] = step(*held, jax.device_put(images))
        return held

    def in_pytorch() -> float:
        for _ in range(STEPS):
            their_adam.zero_grad()
            (loss := features(pinned).mean()).backward()
            their_adam.step()
        return loss.item()

    return {"ours": in_jax, "PyTorch": in_pytorch}, {}


def scoring() -> Race:
    """PyTorch swaps each segment with a random donor's, both ways. It is timed on 1 draw of 16."""
    z, kernel = (RNG.standard_normal(shape, np.float32) for shape in ((ROWS, 384), (384, 7)))
    labels, head = (z @ kernel).argmax(axis=1), Head(kernel, np.zeros(7, np.float32))
    x, weight, y = (torch.from_numpy(each).to(DEVICE) for each in (z, kernel, labels))
    masks = torch.eye(8, dtype=torch.bool, device=DEVICE).repeat_interleave(48, 1)

    def ours() -> Any:
        return pns.estimate(jax.random.key(0), head, z, labels, None, segments=8, draws=16).nc

    def swapped() -> list[float]:
        donors = x[torch.randperm(len(x), device=DEVICE)]
        hybrids = (torch.where(mask, donors, x) for mask in (*masks, *~masks))
        return torch.stack([((h @ weight).argmax(1) == y).float().mean() for h in hybrids]).tolist()

    return {"ours": ours, "PyTorch": swapped}, {"PyTorch": 16}


def penalty() -> Race:
    """With its gradient, for 96 examples. PyTorch samples as the paper does, one draw of 32."""
    shapes = (96, 768), (768, 384), (384, 7)
    z, first, second = (RNG.standard_normal(s, np.float32) / 20 for s in shapes)
    labels, examples = np.arange(96) % 7, 96 if GPU else 8

    @jax.jit
    @jax.grad
    def ours(arrays: Any) -> jax.Array:
        z, first, second = arrays
        head = Head(first, np.zeros(384, np.float32), lambda x: jax.nn.relu(x) @ second)
        return ace.penalty(jax.random.key(0), head, z, labels, center=z.mean(axis=0))

    x, a, b = (torch.tensor(each, device=DEVICE, requires_grad=True) for each in (z, first, second))

    def sampled() -> float:
        own, drawn = torch.eye(768, dtype=torch.bool, device=DEVICE), torch.rand_like(x[:1])
        effects = (torch.where(own, x[:examples, None], drawn) @ a).relu() @ b
        near, far = ((effects - effects.roll(by, 0)).abs().sum((1, 2)) for by in (7, 1))
        (near - far + 0.05).relu().mean().backward()
        return float(a.grad.sum()) if a.grad is not None else 0.0

    on_device = jax.device_put((z, first, second))
    return {"ours": lambda: ours(on_device), "PyTorch": sampled}, {"PyTorch": 32 * 96 / examples}


def main() -> None:
    folder = tempfile.TemporaryDirectory()
    dinov2 = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, patch_size=14)
    races: dict[str, tuple[str, Callable[[], Race]]] = {
        "dinov2": (
            f"Features of {FILES:,} JPEG files, DINOv2-small",
            lambda: extraction("vit", dinov2, Path(folder.name)),
        ),
        "resnet": (
            f"Features of {FILES:,} JPEG files, ResNet-50",
            lambda: extraction("resnet", transformers.ResNetConfig(), Path(folder.name)),
        ),
        "step": (f"Training ResNet-50: {STEPS} × {BATCH} images", training_step),
        "pns": (f"PNS on {ROWS:,} rows", scoring),
        "ace": ("The ACE penalty", penalty),
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=races, default=list(races))
    chosen = parser.parse_args().only
    if GPU and not torch.cuda.is_available():
        raise SystemExit("JAX has a GPU and PyTorch has none; install PyTorch's CUDA build")
    warnings.filterwarnings("ignore", r"os\.fork")  # The loader's processes never use JAX.
    torch.backends.cudnn.benchmark = True
    print(f"On {jax.devices()[0].device_kind} and {os.cpu_count()} cores, with networks in {DTYPE}")
    with folder:
        for title, prepare in map(races.__getitem__, chosen):
            contenders, scale = prepare()
            measure.show(title, measure.race(contenders, 3), scale)


if __name__ == "__main__":
    main()
