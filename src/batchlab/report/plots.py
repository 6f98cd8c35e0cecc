"""The pictures of a comparison, and of a single run, as PNG."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.special import ndtri

from batchlab.report.comparison import Comparison
from batchlab.report.drawing import drawing, shortened
from batchlab.report.records import Run

MOST_LINES = 10
MOST_DOT_ROWS = 30
DET_TICKS = np.array([0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80, 95]) / 100


def seed_scores(comparison: Comparison) -> bytes:
    labels = comparison.labels[:MOST_DOT_ROWS]
    parts = ["validation", "test"] if comparison.ranked else ["test"]
    with drawing(10, 0.9 + 0.36 * len(labels)) as (figure, png):
        for axes, part in zip(figure.subplots(1, len(parts), sharey=True, squeeze=False)[0], parts, strict=True):
            means, margins = comparison.means[part].mean, comparison.means[part].margin()
            for place, scores in enumerate(comparison.scores[part][: len(labels)]):
                colour = f"C{place}" if place < MOST_LINES else "grey"
                span = means[place] + margins[place] * np.array([-1, 1])
                axes.plot(span, [place, place], color=colour, alpha=0.25, linewidth=11, solid_capstyle="butt")
                axes.plot(scores, np.full(len(scores), place), "o", color=colour, markersize=4.5)
            axes.plot(means[: len(labels)], range(len(labels)), "|", color="black", markersize=15)
            axes.set(xlabel=f"{part} {comparison.metric}", ylim=(len(labels) - 0.5, -0.5))
            axes.locator_params(axis="x", nbins=6)
            axes.set_yticks(range(len(labels)), map(shortened, labels))
        return png()


def learning_curves(comparison: Comparison) -> bytes | None:
    column = f"val_{comparison.metric}"
    curves = [_mean_curve(list(row.runs.values()), column) for row in comparison.rows[:MOST_LINES]]
    if all(curve is None for curve in curves):
        return None
    with drawing(10, 3.8) as (figure, png):
        by_step, by_second = figure.subplots(1, 2, sharey=True)
        for place, curve in enumerate(curves):
            if curve is not None:
                steps, seconds, scores = curve
                for axes, x in ((by_step, steps), (by_second, seconds)):
                    axes.fill_between(x, scores.min(axis=0), scores.max(axis=0), color=f"C{place}", alpha=0.12, lw=0)
                    axes.plot(x, scores.mean(axis=0), ".-", color=f"C{place}")
        by_step.set(xlabel="steps", ylabel=f"validation {comparison.metric}")
        by_second.set(xlabel="seconds of training")
        _legend(figure, comparison.labels)
        return png()


def det_curves(rows: Sequence[Sequence[Run]], labels: Sequence[str] = ()) -> bytes | None:
    """For each row, the test miss rate at each false accept rate, averaged over its runs."""
    curves = [[run.det for run in runs if run.det is not None] for runs in rows[:MOST_LINES]]
    if not any(curves):
        return None
    rates = np.geomspace(DET_TICKS[0], DET_TICKS[-1], 400)
    with drawing(7 if labels else 5.2, 4.6) as (figure, png):
        axes, highest = figure.subplots(), 0.05
        for place, dets in enumerate(curves):
            if dets:
                misses = np.mean([np.interp(rates, *det) for det in dets], axis=0).clip(1e-6, 1 - 1e-6)
                axes.plot(ndtri(rates), ndtri(misses), color=f"C{place}")
                highest = max(highest, misses.max())
        _det_axes(axes, highest)
        if labels:
            _legend(figure, labels)
        return png()


def run_curves(run: Run) -> bytes | None:
    """One run's loss, and its validation scores."""
    steps, loss = run.history["step"], run.history["loss"]
    if len(steps) == 0:
        return None
    names = dict.fromkeys([run.metrics.get("monitor"), "precision_at_1", "eer"])
    scored = {name: curve for name in names if (curve := _mean_curve([run], f"val_{name}")) is not None}
    with drawing(10 if scored else 5.2, 3.6) as (figure, png):
        left, *right = figure.subplots(1, 1 + bool(scored), squeeze=False)[0]
        starts = np.arange(0, len(steps), max(1, len(steps) // 60))
        counts = np.diff(starts, append=len(steps))
        left.plot(steps, loss, color="C0", alpha=0.25, linewidth=0.8)
        left.plot(np.add.reduceat(steps, starts) / counts, np.add.reduceat(loss, starts) / counts, color="C0")
        left.set(xlabel="steps", ylabel="training loss")
        for axes in right:
            for name, (at, _, scores) in scored.items():
                axes.plot(at, scores[0], ".-", label=name)
            axes.set(xlabel="steps", ylabel="validation", ylim=(0, 1.02))
            axes.legend()
        return png()


def _mean_curve(runs: Sequence[Run], column: str) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The steps at which all runs were scored, the mean seconds at those, and the [runs, steps] scores."""
    if any(column not in run.history for run in runs):
        return None
    scored = [run.history["step"][np.isfinite(run.history[column])] for run in runs]
    steps = np.array(sorted(set.intersection(*(set(own.tolist()) for own in scored))))
    if len(steps) == 0:
        return None
    rows = [(run.history, run.history["step"].searchsorted(steps)) for run in runs]
    seconds = [history["seconds"][at] if "seconds" in history else steps * np.nan for history, at in rows]
    return steps, np.mean(seconds, axis=0), np.array([history[column][at] for history, at in rows])


def _det_axes(axes: Axes, highest: float) -> None:
    names = [f"{100 * tick:g}" for tick in DET_TICKS]
    axes.set_xticks(ndtri(DET_TICKS), names)
    axes.set_yticks(ndtri(DET_TICKS), names)
    axes.plot(ndtri(DET_TICKS), ndtri(DET_TICKS), ":", color="grey", linewidth=1)
    axes.set(xlabel="false accepts on the test data (%)", ylabel="misses (%)")
    axes.set(xlim=ndtri([1e-4, 0.6]), ylim=ndtri([1e-3, min(1.1 * highest, 0.97)]))


def _legend(figure: Figure, labels: Sequence[str]) -> None:
    shown = [shortened(label) for label in labels[:MOST_LINES]]
    figure.legend([Line2D([], [], color=f"C{place}") for place in range(len(shown))], shown, loc="outside right upper")
