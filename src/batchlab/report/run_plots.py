"""The two pictures of a single run.

Axes and text take far longer to draw than lines. So limits are round numbers, and runs that have the same ones
share a frame that is drawn once.
"""

import io
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from PIL import Image
from scipy.special import ndtri

from batchlab.report.drawing import DPI, new_figure
from batchlab.report.plots import DET_RATES, DET_TICKS, align_curves, bin_means, det_misses, set_det_axes
from batchlab.runs.folder import CorruptFileError
from batchlab.runs.record import RunRecord
from batchlab.system.files import write_atomically

Lines = Sequence[Sequence[Line2D]]
"""The lines to draw on each of a figure's axes."""


def write_run_plots(folder: Path) -> None:
    for name, png in draw_run(RunRecord(folder)).items():
        write_atomically(folder / f"{name}.png", png)


def draw_run(run: RunRecord) -> dict[str, bytes]:
    """Return the PNG files "curves" and "det", each only if the run has the figures for it."""
    try:
        pictures = {"curves": _draw_curves(run), "det": _draw_det(run)}
    except CorruptFileError:  # A score that is not finite, for example, must not fail a run at its very end.
        return {}
    return {name: png for name, png in pictures.items() if png is not None}


def _draw_curves(run: RunRecord) -> bytes | None:
    steps, loss = run.history["step"], run.history["loss"]
    if not np.isfinite(loss).any():
        return None
    names = dict.fromkeys([str(run.metrics.monitor), "precision_at_1", "eer"])
    scored = {name: curve for name in names if (curve := align_curves([run.history], f"val_{name}")) is not None}
    raw, of_scores = run.scores["raw_validation"], []
    for index, (name, (at, _, scores)) in enumerate(scored.items()):
        first = run.scores["initial_validation"].get(name, np.nan)
        of_scores.append(Line2D([0, *at], [first, *scores[0]], color=f"C{index}", marker="."))
        of_scores.append(Line2D([0, steps[-1]], [raw.get(name, np.nan)] * 2, color=f"C{index}", linestyle=":"))
    of_loss = [
        Line2D(steps, loss, color="C0", alpha=0.25, lw=0.8),
        Line2D(bin_means(steps), bin_means(loss), color="C0"),
    ]
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(min(np.nanmin(loss), 0), np.nanmax(loss))
    frame = _curves_frame(float(steps[-1]), (float(ticks[0]), float(ticks[-1])), tuple(scored), bool(raw))
    return frame([of_loss, of_scores])


def _draw_det(run: RunRecord) -> bytes | None:
    if run.test_detail.det is None:
        return None
    misses = det_misses([run.test_detail.det])
    highest = DET_TICKS[min(DET_TICKS.searchsorted(max(misses.max(), 0.05)), len(DET_TICKS) - 1)]
    return _det_frame(float(highest))([[Line2D(ndtri(DET_RATES), ndtri(misses), color="C0")]])


@lru_cache(maxsize=8)
def _curves_frame(
    steps: float, losses: tuple[float, float], metrics: tuple[str, ...], raw: bool
) -> Callable[[Lines], bytes]:
    with new_figure(10 if metrics else 5.2, 3.8, layout=None) as (figure, _):
        panels = figure.subplots(1, 1 + bool(metrics), squeeze=False)[0]
        figure.subplots_adjust(0.075 if metrics else 0.15, 0.13, 0.98, 0.89, wspace=0.17)
        for axes, title, limits in zip(panels, ("training loss", "validation"), (losses, (0, 1.02)), strict=False):
            axes.set(xlabel="steps", ylabel=title, xlim=(-0.02 * steps, 1.02 * steps), ylim=limits)
        keys = [Line2D([], [], color=f"C{index}", marker=".", label=name) for index, name in enumerate(metrics)]
        keys += [Line2D([], [], color="grey", linestyle=":", label="the vectors as they are")] * raw
        if metrics:
            figure.legend(handles=keys, loc="upper right", ncols=len(keys))
        return _frame(figure, list(panels))


@lru_cache(maxsize=8)
def _det_frame(highest: float) -> Callable[[Lines], bytes]:
    with new_figure(5.2, 4.6, layout=None) as (figure, _):
        figure.subplots_adjust(0.13, 0.11, 0.97, 0.97)
        set_det_axes(axes := figure.subplots(), highest)
        return _frame(figure, [axes])


def _frame(figure: Figure, panels: list[Axes]) -> Callable[[Lines], bytes]:
    """Draw the figure once, and return a function that adds lines to that drawing and returns a PNG file."""
    figure.set_dpi(DPI)
    canvas: Any = FigureCanvasAgg(figure)
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)

    def with_lines(lines: Lines) -> bytes:
        canvas.restore_region(background)
        for axes, own in zip(panels, lines, strict=False):
            for line in own:
                axes.draw_artist(axes.add_line(line))
                line.remove()
        file = io.BytesIO()
        Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").save(file, "PNG", compress_level=1)
        return file.getvalue()

    return with_lines
