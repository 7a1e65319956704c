"""The hub's backbones in PyTorch, with the features and the preprocessing that we define."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image

from causal_jax.data.decoding import FORMATS


class TorchBackbone(torch.nn.Module):
    """Maps uint8 images `[n, size, size, 3]` to features, with none of our own code."""

    def __init__(self, name: str, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.dtype = dtype
        self.timm = name.startswith("timm/")
        if self.timm:
            import timm

            self.model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0)
            mean, std = (self.model.pretrained_cfg[key] for key in ("mean", "std"))
        else:
            from transformers import AutoModel, logging

            logging.set_verbosity_error()
            logging.disable_progress_bar()
            self.model = AutoModel.from_pretrained(name, dtype=torch.float32, use_kernels=False)
            pixels = json.loads(Path(hf_hub_download(name, "preprocessor_config.json")).read_text())
            mean, std = pixels["image_mean"], pixels["image_std"]
        self.to(dtype).eval()
        self.mean, self.std = torch.tensor(mean), torch.tensor(std)

    @torch.inference_mode()
    def features(self, images: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(images)).float().numpy()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        # A view with the channels last in memory, which is PyTorch's faster layout on a CPU.
        x = ((images / 255 - self.mean) / self.std).to(self.dtype).permute(0, 3, 1, 2)
        if self.timm:
            return self.model(x)
        kind = self.model.config.model_type
        if kind == "resnet":
            return self.model(x).pooler_output.flatten(1)
        if kind == "siglip":
            seen = self.model.vision_model(x, interpolate_pos_encoding=True)
            return torch.cat([seen.pooler_output, seen.last_hidden_state.mean(1)], 1)
        options = {"interpolate_pos_encoding": True} if kind == "vit" else {}
        tokens = self.model(x, **options).last_hidden_state
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)

    @torch.inference_mode()
    def of_phrases(self, phrases: list[str]) -> np.ndarray:
        """A SigLIP's embeddings of lower-case phrases."""
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(self.model.name_or_path)
        ids = tokenizer(phrases, padding="max_length", max_length=64, return_tensors="pt").input_ids
        return self.model.text_model(ids).pooler_output.numpy()


def read_image(path: Path, size: int) -> np.ndarray:
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB").resize((size, size), Image.Resampling.BILINEAR))


def jpeg_files(folder: Path, count: int) -> list[Path]:
    """`count` JPEG files, evenly spaced through everything under `folder`."""
    files = sorted(path for path in folder.rglob("*") if path.suffix.lower() in FORMATS["JPEG"])
    if len(files) < count:
        sys.exit(f"{folder} has {len(files)} JPEG files; give --data a folder with {count} or more")
    return files[:: len(files) // count][:count]


def least_cosine(ours: np.ndarray, theirs: np.ndarray) -> float:
    ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
    lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
    return float((np.vecdot(ours, theirs) / lengths).min())
