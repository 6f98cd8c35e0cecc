"""The learning curves and DET curves of a comparison's first candidates."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.special import ndtri

from batchlab.comparison.ranking import Comparison
from batchlab.report.document import Render
from batchlab.report.drawing import COLOURS, line_style, new_figure, wrap_label

MOST_LINES = 9
MOST_POINTS = 60
DET_TICKS = np.array([0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80, 95]) / 100
DET_RATES = np.geomspace(DET_TICKS[0], DET_TICKS[-1], 400)
Curve = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The steps, the mean seconds at each, and the [runs, steps] values."""


def draw_curves(comparison: Comparison, column: str, title: str) -> Render | None:
    """Draw a column of history.csv against steps and seconds. Return None if no candidate has two points."""
    curves = [align_curves([run.history for run in each.runs], column) for each in comparison.candidates[:MOST_LINES]]
    if all(curve is None or len(curve[0]) < 2 for curve in curves):
        return None
    with new_figure(9, 3.3 + _legend_height(comparison.labels)) as (figure, render):
        by_step, by_second = figure.subplots(1, 2, sharey=True)
        for index, curve in enumerate(curves):
            if curve is not None:
                steps, seconds, scores = map(bin_means, curve)
                style = line_style(index) | {"markevery": max(1, len(steps) // 8)}
                for axes, x in ((by_step, steps), (by_second, seconds)):
                    axes.fill_between(x, scores.min(axis=0), scores.max(axis=0), color=COLOURS[index], alpha=0.1, lw=0)
                    axes.plot(x, scores.mean(axis=0), **style)
        by_step.set(xlabel="steps", ylabel=title)
        by_second.set(xlabel="seconds of training")
        _add_legend(figure, comparison.labels)
        return render


def draw_det_curves(comparison: Comparison) -> Render | None:
    """Draw each candidate's test miss rate at each false accept rate, averaged over its runs."""
    labels, shown = comparison.labels, comparison.candidates[:MOST_LINES]
    curves = [[run.test_detail.det for run in each.runs if run.test_detail.det is not None] for each in shown]
    if not any(curves):
        return None
    with new_figure(9, 4.6 + _legend_height(labels)) as (figure, render):
        axes, highest = figure.subplots(), 0.05
        for index, dets in enumerate(curves):
            if dets:
                misses = det_misses(dets)
                axes.plot(ndtri(DET_RATES), ndtri(misses), **line_style(index), markevery=(5 * index, 50))
                highest = max(highest, misses.max())
        set_det_axes(axes, highest)
        _add_legend(figure, labels)
        return render


def det_misses(curves: Sequence[Any]) -> np.ndarray:
    """Return the curves' mean miss rate at `DET_RATES`."""
    return np.mean([np.interp(DET_RATES, *curve) for curve in curves], axis=0).clip(1e-6, 1 - 1e-6)


def align_curves(histories: Sequence[Mapping[str, np.ndarray]], column: str) -> Curve | None:
    """Return a column of the runs' histories at the steps where all have a value, or None if there is no such step."""
    if any(column not in history for history in histories):
        return None
    scored = [history["step"][np.isfinite(history[column])] for history in histories]
    steps = np.array(sorted(set.intersection(*(set(own.tolist()) for own in scored))))
    if len(steps) == 0:
        return None
    rows = [(history, history["step"].searchsorted(steps)) for history in histories]
    seconds = [history["seconds"][at] if "seconds" in history else steps * np.nan for history, at in rows]
    return steps, np.mean(seconds, axis=0), np.array([history[column][at] for history, at in rows])


def bin_means(values: np.ndarray) -> np.ndarray:
    """Average neighbouring values along the last axis, if it has too many points to read."""
    starts = np.arange(0, values.shape[-1], max(1, values.shape[-1] // MOST_POINTS))
    return np.add.reduceat(values, starts, axis=-1) / np.diff(starts, append=values.shape[-1])


def set_det_axes(axes: Axes, highest: float) -> None:
    names = [f"{100 * tick:g}" for tick in DET_TICKS]
    axes.set_xticks(ndtri(DET_TICKS), names)
    axes.set_yticks(ndtri(DET_TICKS), names)
    axes.plot(ndtri(DET_TICKS), ndtri(DET_TICKS), ":", color="grey", linewidth=1)
    axes.set(xlabel="false accepts on the test data (%)", ylabel="misses (%)")
    axes.set(xlim=ndtri([1e-4, 0.6]), ylim=ndtri([1e-3, min(1.1 * highest, 0.97)]))


def _add_legend(figure: Figure, labels: Sequence[str]) -> None:
    shown = [wrap_label(label) for label in labels[:MOST_LINES]]
    lines = [Line2D([], [], **line_style(index)) for index in range(len(shown))]
    figure.legend(lines, shown, loc="outside lower center", ncols=_legend_columns(labels), handlelength=3)


def _legend_columns(labels: Sequence[str]) -> int:
    return 2 if any(len(label) > 16 for label in labels[:MOST_LINES]) else 5


def _legend_height(labels: Sequence[str]) -> float:
    """Return the height of the legend in inches."""
    lines = sum(wrap_label(label).count("\n") + 1 for label in labels[:MOST_LINES])
    return 0.22 * -(-lines // _legend_columns(labels))
