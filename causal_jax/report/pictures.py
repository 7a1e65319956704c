"""A gallery's arrays as the captioned pictures of a page."""

import base64
import io
from typing import NamedTuple

import numpy as np

from causal_jax._internal.wording import class_name
from causal_jax.data.images import to_pillow
from causal_jax.report.overlays import outlined, overlay
from causal_jax.results.comparison import Change
from causal_jax.results.result import Result


class Picture(NamedTuple):
    """An `image` and perhaps a second one to go `below` it, as data addresses."""

    image: str
    caption: str
    remark: str = ""
    below: str | None = None
    has_a_place: bool = False


def named(result: Result, name: str, *, answers: bool = False) -> list[Picture]:
    """The pictures filed under `name`, with their part outlined, and with the model's `answers`."""
    gallery, classes = result.gallery, list(map(class_name, result.summary.classes))
    masks, donors, sure = (
        gallery.get(f"{name}.{kind}") for kind in ("masks", "intact", "confidence")
    )

    def answer(at: int) -> str:
        said = f"called {classes[gallery[f'{name}.predicted'][at]]}"
        return said if sure is None else f"{said} ({sure[at]:.0%})"

    return [
        Picture(
            _jpeg(image if masks is None or not masks[i].any() else outlined(image, masks[i])),
            classes[gallery[f"{name}.labels"][i]],
            answer(i) if answers else "",
            None if donors is None else _jpeg(donors[i]),
            masks is not None and masks[i].any(),
        )
        for i, image in enumerate(gallery.get(f"{name}.images", ()))
    ]


def of_segment(result: Result, segment: int) -> list[Picture]:
    """The images that drive a segment or a source's cue, each over its activation map."""
    gallery, summary = result.gallery, result.summary
    return [
        Picture(
            _jpeg(image),
            summary.classes[gallery["labels"][segment, i]],
            list(summary.sources)[gallery["domains"][segment, i]],
            _jpeg(overlay(image, gallery["maps"][segment, i])) if "maps" in gallery else None,
        )
        for i, image in enumerate(gallery["images"][segment] if "images" in gallery else ())
    ]


def of_change(change: Change, file: bytes | None) -> Picture:
    image = f"data:image/webp;base64,{base64.b64encode(file).decode()}" if file else ""
    caption = f"{change.name}: {class_name(change.label)}"
    return Picture(image, caption, "called " + " → ".join(map(class_name, change.answers)))


def _jpeg(image: np.ndarray) -> str:
    file = io.BytesIO()
    to_pillow(image).save(file, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
