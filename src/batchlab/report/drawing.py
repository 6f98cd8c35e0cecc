"""What all pictures share."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

import matplotlib
from matplotlib.figure import Figure

from batchlab.report.document import printable

STYLE = {
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "text.parse_math": False,  # A label is the user's text, dollar signs and all.
}


@contextmanager
def drawing(
    width: float, height: float, layout: Literal["constrained"] | None = "constrained"
) -> Iterator[tuple[Figure, Callable[[], bytes]]]:
    """A figure of so many inches, and a function that gives it as PNG."""

    def png() -> bytes:
        file = io.BytesIO()
        figure.savefig(file, format="png", dpi=130)
        return file.getvalue()

    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The tables have the label in any script.
        figure = Figure(figsize=(width, height), layout=layout)
        yield figure, png


def shortened(label: str, longest: int = 48) -> str:
    label = printable(label)
    return label if len(label) <= longest else f"{label[: longest // 2]}…{label[-(longest // 2) :]}"
