"""What each segment of a generative model holds, shown by decoding it in another image."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from causal_jax.report.canvas import BLUE, drawing, picture


def swaps(originals: np.ndarray, decoded: np.ndarray, kept: Sequence[int]) -> Figure:
    """Image A, decoded with segments taken from image B. A row is one pair."""
    count = len(decoded) - 3
    columns = [*originals, *decoded]
    titles = ["A", "B", "none", *map(str, range(count)), "kept", "others"]
    with drawing(0.66 * len(columns), 0.66 * originals.shape[1] + 0.75) as figure:
        grid = figure.subplots(originals.shape[1], len(columns), squeeze=False)
        for column, (images, title) in enumerate(zip(columns, titles, strict=True)):
            for axes, image in zip(grid[:, column], images, strict=True):
                picture(axes, image)
            chosen = title == "kept" or column - 3 in kept
            # The family is named because the fallback for CJK has no bold, and would warn.
            marked = {"color": BLUE, "weight": "bold", "family": "DejaVu Sans"}
            grid[0, column].set_title(title, marked if chosen else {"color": "black"})
        figure.suptitle("A, decoded with these segments taken from B (blue: kept by PNS)")
    return figure
