"""The curves of a comparison's first rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.special import ndtri

from batchlab.comparison.ranking import Comparison
from batchlab.comparison.runs import Run
from batchlab.report.document import Render
from batchlab.report.drawing import COLOURS, drawing, line_style, wrapped

MOST_LINES = 9
MOST_POINTS = 60
DET_TICKS = np.array([0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80, 95]) / 100
DET_RATES = np.geomspace(DET_TICKS[0], DET_TICKS[-1], 400)
Curve = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Steps, the mean seconds at those, and the [runs, steps] values."""


def validation_curves(comparison: Comparison) -> Render | None:
    return _curves(comparison, f"val_{comparison.metric}", f"validation {comparison.metric}")


def loss_curves(comparison: Comparison) -> Render | None:
    return _curves(comparison, "loss", "training loss")


def _curves(comparison: Comparison, column: str, title: str) -> Render | None:
    """None unless some row has two points."""
    curves = [mean_curve(list(row.runs.values()), column) for row in comparison.rows[:MOST_LINES]]
    if all(curve is None or len(curve[0]) < 2 for curve in curves):
        return None
    with drawing(9, 3.3 + _legend_height(comparison.labels)) as (figure, render):
        by_step, by_second = figure.subplots(1, 2, sharey=True)
        for place, curve in enumerate(curves):
            if curve is not None:
                steps, seconds, scores = map(binned, curve)
                style = line_style(place) | {"markevery": max(1, len(steps) // 8)}
                for axes, x in ((by_step, steps), (by_second, seconds)):
                    axes.fill_between(x, scores.min(axis=0), scores.max(axis=0), color=COLOURS[place], alpha=0.1, lw=0)
                    axes.plot(x, scores.mean(axis=0), **style)
        by_step.set(xlabel="steps", ylabel=title)
        by_second.set(xlabel="seconds of training")
        _legend(figure, comparison.labels)
        return render


def det_curves(rows: Sequence[Sequence[Run]], labels: Sequence[str]) -> Render | None:
    """For each row, the test miss rate at each false accept rate, averaged over its runs."""
    curves = [[run.det for run in runs if run.det is not None] for runs in rows[:MOST_LINES]]
    if not any(curves):
        return None
    with drawing(9, 4.6 + _legend_height(labels)) as (figure, render):
        axes, highest = figure.subplots(), 0.05
        for place, dets in enumerate(curves):
            if dets:
                misses = det_misses(dets)
                axes.plot(ndtri(DET_RATES), ndtri(misses), **line_style(place), markevery=(5 * place, 50))
                highest = max(highest, misses.max())
        det_axes(axes, highest)
        _legend(figure, labels)
        return render


def det_misses(curves: Sequence[Any]) -> np.ndarray:
    """Their mean at `DET_RATES`."""
    return np.mean([np.interp(DET_RATES, *curve) for curve in curves], axis=0).clip(1e-6, 1 - 1e-6)


def mean_curve(runs: Sequence[Run], column: str) -> Curve | None:
    """At the steps where all runs have a value."""
    if any(column not in run.history for run in runs):
        return None
    scored = [run.history["step"][np.isfinite(run.history[column])] for run in runs]
    steps = np.array(sorted(set.intersection(*(set(own.tolist()) for own in scored))))
    if len(steps) == 0:
        return None
    rows = [(run.history, run.history["step"].searchsorted(steps)) for run in runs]
    seconds = [history["seconds"][at] if "seconds" in history else steps * np.nan for history, at in rows]
    return steps, np.mean(seconds, axis=0), np.array([history[column][at] for history, at in rows])


def binned(values: np.ndarray) -> np.ndarray:
    """Means over stretches of the last axis, where it has too many points to read."""
    starts = np.arange(0, values.shape[-1], max(1, values.shape[-1] // MOST_POINTS))
    return np.add.reduceat(values, starts, axis=-1) / np.diff(starts, append=values.shape[-1])


def det_axes(axes: Axes, highest: float) -> None:
    names = [f"{100 * tick:g}" for tick in DET_TICKS]
    axes.set_xticks(ndtri(DET_TICKS), names)
    axes.set_yticks(ndtri(DET_TICKS), names)
    axes.plot(ndtri(DET_TICKS), ndtri(DET_TICKS), ":", color="grey", linewidth=1)
    axes.set(xlabel="false accepts on the test data (%)", ylabel="misses (%)")
    axes.set(xlim=ndtri([1e-4, 0.6]), ylim=ndtri([1e-3, min(1.1 * highest, 0.97)]))


def _legend(figure: Figure, labels: Sequence[str]) -> None:
    shown = [wrapped(label) for label in labels[:MOST_LINES]]
    lines = [Line2D([], [], **line_style(place)) for place in range(len(shown))]
    figure.legend(lines, shown, loc="outside lower center", ncols=_legend_columns(labels), handlelength=3)


def _legend_columns(labels: Sequence[str]) -> int:
    return 2 if any(len(label) > 16 for label in labels[:MOST_LINES]) else 5


def _legend_height(labels: Sequence[str]) -> float:
    """In inches."""
    lines = sum(wrapped(label).count("\n") + 1 for label in labels[:MOST_LINES])
    return 0.22 * -(-lines // _legend_columns(labels))
