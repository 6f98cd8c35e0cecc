"""The picture of a run's worst pairs."""

from collections.abc import Sequence

import numpy as np

from batchlab.report.drawing import new_figure, shorten_label
from batchlab.runs.folder import NamedPair

COLUMNS, CELL_WIDTH, CELL_HEIGHT, TITLE_HEIGHT = 4, 3.0, 1.85, 0.45
"""The layout, with lengths in inches."""
TITLES = (
    "Closest impostors on validation data: one class under two names, or an item in the wrong one?",
    "Farthest true pairs: two classes under one name, or an item in the wrong one?",
)


def mistakes_picture(impostors: Sequence[NamedPair], targets: Sequence[NamedPair], pictures: np.ndarray) -> bytes:
    """Draw the pairs as a PNG file. `pictures` is [2 * pairs, height, width, 3], in the order of the lists."""
    remaining, side = iter(pictures), (CELL_WIDTH - 0.4) / 2
    heights = [TITLE_HEIGHT + CELL_HEIGHT * -(-len(pairs) // COLUMNS) for pairs in (impostors, targets)]
    with new_figure(COLUMNS * CELL_WIDTH, sum(heights), layout=None) as (figure, render):
        # One set of axes, in inches from the top left. One for each picture would take seconds to lay out.
        page = figure.add_axes((0, 0, 1, 1))
        for title, pairs, top in zip(TITLES, (impostors, targets), (0, heights[0]), strict=True):
            page.text(0.2, top + 0.3, title, fontsize=12, fontweight="bold")
            for index, (score, left, _, right, _) in enumerate(pairs):
                x, y = 0.2 + CELL_WIDTH * (index % COLUMNS), top + TITLE_HEIGHT + CELL_HEIGHT * (index // COLUMNS)
                for start in (x, x + side + 0.04):
                    picture = next(remaining)
                    height, width = side * np.array(picture.shape[:2]) / max(picture.shape[:2])
                    page.imshow(picture, extent=(start, start + width, y + height, y), interpolation="antialiased")
                caption = f"{shorten_label(left, 46)}\n{shorten_label(right, 46)}\nscore {score:.3f}"
                page.text(x, y + side + 0.04, caption, fontsize=7, verticalalignment="top")
        page.set(xlim=(0, COLUMNS * CELL_WIDTH), ylim=(sum(heights), 0))
        page.set_axis_off()
        return render("png")
