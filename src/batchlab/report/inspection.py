"""The table and the picture that `batchlab inspect` shows."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from rich import box
from rich.table import Table
from rich.text import Text

from batchlab.report.diagnostics import diagnostic_columns, format_diagnostic
from batchlab.report.document import plain_console
from batchlab.system.files import atomic_path


@dataclass(frozen=True)
class Inspection:
    """A sampler's figures, the classes in its first batches, and its draws of each class."""

    figures: Mapping[str, Any]
    batches: list[np.ndarray]
    class_draws: np.ndarray


def print_table(samplers: Mapping[str, Inspection | None], notes: Mapping[str, list[str]]) -> None:
    """Print each sampler's diagnostics and notes. None stands for a sampler that does not suit the data."""
    console = plain_console()
    padding = (0, 0, 0, int(console.width > 90))
    table = Table("sampler", box=box.SIMPLE_HEAD, show_edge=False, padding=padding, pad_edge=False)
    columns = diagnostic_columns(inspection.figures for inspection in samplers.values() if inspection)
    for title in columns:
        table.add_column(title, justify="right", overflow="fold")
    for name, inspection in samplers.items():
        cells = [format_diagnostic(inspection.figures if inspection else {}, key) for key, _ in columns.values()]
        table.add_row(Text(name), *cells, style=None if inspection else "dim")
    console.print("", table, "")
    for title, (_, meaning) in columns.items():
        console.print(f"{title:>9}  {meaning}", style="dim")
    console.print()
    for name, lines in notes.items():
        for line in lines:
            console.print(f"{name}: {line}", soft_wrap=True)


def draw_batches(
    samplers: Mapping[str, Inspection], class_sizes: np.ndarray, superclasses: np.ndarray | None, path: Path
) -> None:
    """Write a PNG file that shows each sampler's first batches and its draws of each class.

    Args:
        superclasses: The superclass number of each class.
    """
    figure = Figure(figsize=(11, 0.7 + 1.25 * len(samplers)), dpi=110, layout="constrained")
    axes = figure.subplots(len(samplers), 2, width_ratios=[3, 1], sharex="col", squeeze=False)
    colours, by_size = _class_colours(len(class_sizes), superclasses), np.argsort(-class_sizes, kind="stable")
    widest = max(len(batch) for inspection in samplers.values() for batch in inspection.batches)
    most = max(inspection.class_draws.max() for inspection in samplers.values())
    for (left, right), (name, inspection) in zip(axes, samplers.items(), strict=True):
        cells = np.ones((len(inspection.batches), widest, 3))
        for row, batch in zip(cells, inspection.batches, strict=True):
            row[: len(batch)] = colours[batch]
        left.imshow(cells, aspect="auto", interpolation="nearest")
        left.set_yticks([])
        left.set_ylabel(name, rotation=0, ha="right", va="center", fontsize=11, parse_math=False)
        _draw_class_draws(right, inspection.class_draws[by_size], most)
    hue = "" if superclasses is None else ", a hue is a superclass"
    axes[0, 0].set_title(f"The first batches, one a row. A colour is a class{hue}.", fontsize=10)
    axes[0, 1].set_title("Draws of each class", fontsize=10)
    axes[-1, 0].set_xlabel("position in the batch")
    axes[-1, 1].set_xlabel("classes, largest first")
    with atomic_path(path) as temporary:
        figure.savefig(temporary, format="png")


def _class_colours(classes: int, superclasses: np.ndarray | None) -> np.ndarray:
    if superclasses is None and classes <= 10:
        return colormaps["tab10"](np.arange(classes))[:, :3]
    families = np.arange(classes) if superclasses is None else np.unique(superclasses, return_inverse=True)[1]
    shades = np.random.default_rng(0).uniform([0.35, 0.55], [0.95, 1], (classes, 2))
    # Steps of the golden ratio keep the hues of neighbouring numbers far apart.
    return hsv_to_rgb(np.column_stack([families * 0.618034 % 1, shades]))


def _draw_class_draws(axes: Axes, draws: np.ndarray, most: float) -> None:
    # With more classes than pixels, neighbouring classes are averaged.
    edges = np.unique(np.linspace(0, len(draws), 301).astype(int))
    axes.stairs(np.add.reduceat(draws, edges[:-1]) / np.diff(edges), edges, fill=True, color="#4c72b0")
    axes.set(xlim=(0, len(draws)), ylim=(0, 1.05 * most))
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)
