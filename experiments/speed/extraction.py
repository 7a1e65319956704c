"""Features from JPEG files, against PyTorch with Transformers, and ONNX Runtime.

    python experiments/speed/extraction.py --data PACS

All read, decode and resize every file. Our cache is off. Each peer gets the batch size that is
fastest for it in a trial, and decodes on other threads meanwhile. Cosines are with PyTorch's
float32 features, and a peer counts only if all are above 0.999.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from measure import matmul_peak, race, show, timed
from onnxruntime.quantization import quantize_dynamic
from torch.utils.flop_counter import FlopCounterMode
from torch_backbones import TorchBackbone, jpeg_files, least_cosine, read_image

from causal_jax.backbones.extraction import extract_features
from causal_jax.backbones.hub import load_backbone
from causal_jax.backbones.precision_timing import dtype_for
from causal_jax.data.images import Images

BACKBONES = ["facebook/dinov2-small", "google/siglip-base-patch16-224", "microsoft/resnet-50"]
SIZE = 224
BATCHES = (2, 8)

Extractor = Callable[[np.ndarray], np.ndarray]


def extract(peer: Extractor, files: list[Path], batch: int) -> np.ndarray:
    def load(start: int) -> np.ndarray:
        return np.stack([read_image(file, SIZE) for file in files[start : start + batch]])

    with ThreadPoolExecutor(2) as pool:
        return np.vstack([peer(images) for images in pool.map(load, range(0, len(files), batch))])


def image_flops(peer: Extractor, image: np.ndarray) -> int:
    """The operations in one image's products. The counter can't see inside fused attention."""
    unfused = torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH)
    with unfused, FlopCounterMode(display=False) as counter:
        peer(image)
    return counter.get_total_flops()


def peers_of(name: str, example: np.ndarray, folder: Path) -> dict[str, Extractor]:
    """The same network in each runtime and precision."""
    exact, rough = TorchBackbone(name), TorchBackbone(name, torch.bfloat16)
    torch.onnx.export(
        exact,
        (torch.from_numpy(example),),
        plain := folder / "plain.onnx",
        input_names=["images"],
        dynamic_axes={"images": [0]},
        dynamo=False,
    )
    quantize_dynamic(plain, small := folder / "int8.onnx", ["MatMul"], True, reduce_range=True)

    def session(file: Path) -> Extractor:
        options = onnxruntime.SessionOptions()  # Idle threads would take the next one's cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        opened = onnxruntime.InferenceSession(file, options)
        return lambda images: opened.run(None, {"images": images})[0]

    return {
        "PyTorch": exact.features,
        "PyTorch, bfloat16": rough.features,
        "ONNX Runtime": session(plain),
        "ONNX Runtime, int8": session(small),
    }


def compare(name: str, files: list[Path], rounds: int, peak: float) -> None:
    backbone, first = load_backbone(name, size=SIZE), np.stack([read_image(files[0], SIZE)])
    with tempfile.TemporaryDirectory() as folder:
        peers = peers_of(name, first, Path(folder))

    def ours(precision: str) -> np.ndarray:
        return extract_features(backbone, Images(files), precision=precision, cache=False)

    def best_batch(peer: Extractor) -> int:
        peer(first)
        return min(BATCHES, key=lambda n: timed(lambda: extract(peer, files[: max(BATCHES)], n))[1])

    chosen = dtype_for(backbone, "auto")
    dtypes = sorted(("float32", "bfloat16"), key=lambda dtype: dtype != chosen)
    contenders = {f"causal-jax, {dtype}": partial(ours, dtype) for dtype in dtypes}
    contenders |= {label: partial(extract, p, files, best_batch(p)) for label, p in peers.items()}
    timings = race(contenders, rounds)
    show(f"{name}, {len(files)} JPEG files; auto is {chosen}", timings)
    cosines = {k: least_cosine(t.answer, timings["PyTorch"].answer) for k, t in timings.items()}
    print("  least cosines:", "; ".join(f"{label} {c:.4f}" for label, c in cosines.items()))
    if not cosines[label := f"causal-jax, {chosen}"] >= 0.999:
        sys.exit(f"our features of {name} disagree with PyTorch's")
    rate, flops = len(files) / timings[label].median, image_flops(peers["PyTorch"], first)
    print(f"  we reach {rate:.1f} images/s, {rate * flops / peak:.0%} of the float32 peak")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="a folder with JPEG files")
    parser.add_argument("--backbones", nargs="+", default=BACKBONES)
    parser.add_argument("--images", type=int, default=24)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    files, peak = jpeg_files(arguments.data, arguments.images), matmul_peak()
    for name in arguments.backbones:
        compare(name, files, arguments.rounds, peak)


if __name__ == "__main__":
    main()
