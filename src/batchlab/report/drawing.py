"""The style, the colours and the labels that all pictures share."""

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
"""A palette of 36 colours, without greys."""
MARKERS, DASHES = "osD^vPX<>*", ("-", "--", "-.", ":")


@contextmanager
def new_figure(
    width: float, height: float, layout: Literal["constrained"] | None = "constrained"
) -> Iterator[tuple[Figure, Render]]:
    """Yield a styled figure, sized in inches, and a function that renders it, also after the block has ended."""

    def render(kind: str) -> bytes:
        file = io.BytesIO()
        with _use_style():
            figure.savefig(file, format=kind, dpi=DPI)
        return file.getvalue()

    with _use_style():
        figure = Figure(figsize=(width, height), layout=layout)
        yield figure, render


def line_style(index: int) -> dict[str, Any]:
    """Return the colour, marker and dashes of a line, so that lines can also be told apart in greyscale."""
    marker, dashes = MARKERS[index % len(MARKERS)], DASHES[index % len(DASHES)]
    return {"color": COLOURS[index], "marker": marker, "markersize": 4, "linestyle": dashes}


def wrap_label(label: str, width: int = 48) -> str:
    """Wrap a label onto several lines, and cut out its middle if it would take more than about six."""
    return textwrap.fill(shorten_label(label, 6 * width), width)


def shorten_label(label: str, longest: int = 48) -> str:
    label = printable(label)
    return label if len(label) <= longest else f"{label[: longest // 2]}…{label[-(longest // 2) :]}"


@contextmanager
def _use_style() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The tables show the label in any script.
        yield
