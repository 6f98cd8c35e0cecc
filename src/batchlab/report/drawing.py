"""What all pictures share."""

import io
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import matplotlib
from matplotlib.figure import Figure

from batchlab.report.document import Render, printable

DPI = 130
STYLE = {
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "text.parse_math": False,  # A label is the user's text, dollar signs and all.
}
COLOURS = [
    colour
    for name in ("tab10", "tab20b", "Dark2")
    for colour in matplotlib.colormaps[name](range(matplotlib.colormaps[name].N)).tolist()
    if len(set(colour[:3])) > 1
]
"""36, and no grey."""
MARKERS, DASHES = "osD^vPX<>*", ("-", "--", "-.", ":")


@contextmanager
def drawing(
    width: float, height: float, layout: Literal["constrained"] | None = "constrained"
) -> Iterator[tuple[Figure, Render]]:
    """A figure of so many inches, and a function that gives it as a file of some format, now or later."""

    def render(kind: str) -> bytes:
        file = io.BytesIO()
        with _styled():
            figure.savefig(file, format=kind, dpi=DPI)
        return file.getvalue()

    with _styled():
        figure = Figure(figsize=(width, height), layout=layout)
        yield figure, render


def line_style(place: int) -> dict[str, Any]:
    """Rows can be told apart without colour too."""
    marker, dashes = MARKERS[place % len(MARKERS)], DASHES[place % len(DASHES)]
    return {"color": COLOURS[place], "marker": marker, "markersize": 4, "linestyle": dashes}


def wrapped(label: str, width: int = 48) -> str:
    """Whole, on as many lines as it takes, unless it is longer than any setting should be."""
    return textwrap.fill(shortened(label, 6 * width), width)


def shortened(label: str, longest: int = 48) -> str:
    label = printable(label)
    return label if len(label) <= longest else f"{label[: longest // 2]}…{label[-(longest // 2) :]}"


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The tables have the label in any script.
        yield
