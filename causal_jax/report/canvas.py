"""What all figures share. They never touch pyplot or Matplotlib's global settings."""

import contextlib
import functools
import importlib.util
import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure

from causal_jax._internal import run_folder

BLUE, ORANGE, GREEN, GREY, PURPLE = "#1f6fb2", "#d9730d", "#2a8a5a", "#8a8f98", "#8a56ac"
COLOURS = (BLUE, ORANGE, GREEN, PURPLE, GREY)
_STYLE: Any = {
    "text.parse_math": False,  # A name with dollar signs stays text.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 10,
    "axes.titlesize": 11,
    "legend.frameon": False,
}


@functools.cache
def _cjk_font() -> str:
    """Makes a font with Chinese, Japanese and Korean letters known, and gives its name."""
    package = importlib.util.find_spec("noto_cjk_sans_jp_regular")
    assert package and package.origin
    file = Path(package.origin).with_name("NotoSansCJKjp-Regular.otf")
    font_manager.fontManager.addfont(file)
    return font_manager.FontProperties(fname=file).get_name()


@contextlib.contextmanager
def drawing(width: float, height: float) -> Iterator[Figure]:
    """Yields an empty figure of this size in inches, with our style in force."""
    with matplotlib.rc_context(_STYLE | {"font.family": ["DejaVu Sans", _cjk_font()]}):
        yield Figure((width, height), layout="constrained")


def picture(axes: Any, image: np.ndarray) -> None:
    """Shows a uint8 image, with no frame."""
    axes.imshow(image, cmap="gray", vmin=0, vmax=255)
    axes.set(xticks=[], yticks=[], frame_on=False)


def png(figure: Figure) -> bytes:
    """The figure as a PNG file."""
    file = io.BytesIO()
    with warnings.catch_warnings():  # The tables give in full a name in some other script.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format="png", dpi=130, metadata={"Software": "causal-jax"})
    return file.getvalue()


def save(figure: Figure, path: Path) -> None:
    """Replaces `path` with that file."""
    run_folder.write(path.parent, {path.name: png(figure)})
