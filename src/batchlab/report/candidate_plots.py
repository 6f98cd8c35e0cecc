"""The pictures of a comparison that give each candidate a line of its own."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from matplotlib.axes import Axes

from batchlab.comparison.decision import Decision
from batchlab.comparison.ranking import Comparison
from batchlab.report.document import Render
from batchlab.report.drawing import COLOURS, new_figure, wrap_label

MOST_CANDIDATES = len(COLOURS)
WIDTH, ABOVE, BELOW = 9, 0.1, 0.55
"""The width of a picture and its top and bottom margins, in inches."""


def draw_standings(comparison: Comparison) -> Render | None:
    """Draw each candidate's difference from the pick and, after a race, its number of replicates."""
    decision = comparison.decision
    if decision is None or not np.isfinite(decision.bounds.upper).any():
        return None
    with _panels(comparison, [1, 2] if comparison.race else [1]) as (panels, render):
        _draw_bounds(panels[-1], comparison, decision)
        if comparison.race:
            counts = comparison.means["validation"].count[:MOST_CANDIDATES]
            bars = panels[0].barh(range(len(counts)), counts, 0.55, color=COLOURS[: len(counts)])
            panels[0].bar_label(bars, padding=3)
            panels[0].set(xlabel="replicates in the race", xlim=(0, 1.2 * counts.max()))
            panels[0].locator_params(axis="x", integer=True)
        return render


def draw_replicates(comparison: Comparison) -> Render:
    """Draw each candidate's score on each replicate, with the mean and its interval."""
    parts = ["validation", "test"] if comparison.ranked else ["test"]
    with _panels(comparison, [1] * len(parts)) as (panels, render):
        for axes, part in zip(panels, parts, strict=True):
            means, margins = comparison.means[part].mean[:MOST_CANDIDATES], comparison.means[part].margin()
            for index, (scores, colour) in enumerate(zip(comparison.scores[part], COLOURS, strict=False)):
                span = means[index] + margins[index] * np.array([-1, 1])
                axes.plot(span, [index, index], color=colour, alpha=0.25, linewidth=11, solid_capstyle="butt")
                axes.plot(scores, np.full(len(scores), index), "o", color=colour, markersize=4.5)
            axes.plot(means, range(len(means)), "|", color="black", markersize=15)
            axes.set(xlabel=f"{part} {comparison.metric}")
        return render


def _draw_bounds(axes: Axes, comparison: Comparison, decision: Decision) -> None:
    sign, pick = comparison.sign, decision.pick
    gaps = comparison.differences["validation"].mean[:, pick]
    for index, (gap, colour) in enumerate(zip(gaps, COLOURS, strict=False)):
        if np.isfinite(bound := sign * decision.bounds.upper[index, pick]):
            axes.plot([gap, bound], [index, index], color=colour, marker="|", markevery=[1], markersize=9)
        fill = colour if index in decision.bounds.contenders else "white"
        axes.plot(gap, index, "o", color=colour, markerfacecolor=fill, markersize=7)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.axvline(sign * comparison.margin, color="black", linewidth=0.8, linestyle="--")
    axes.set(xlabel=f"validation {comparison.metric}, minus the pick's")


@contextmanager
def _panels(comparison: Comparison, widths: list[int]) -> Iterator[tuple[list[Axes], Render]]:
    """Yield axes side by side, with the candidates' labels on the left, and a function that renders them."""
    labels = [wrap_label(label) for label in comparison.labels[:MOST_CANDIDATES]]
    lines = max(label.count("\n") + 1 for label in labels)
    height = BELOW + ABOVE + (0.14 + 0.17 * lines) * len(labels)
    # Laid out by hand, since matplotlib's own layout would draw all the labels twice more.
    with new_figure(WIDTH, height, layout=None) as (figure, render):
        panels = list(figure.subplots(1, len(widths), squeeze=False, width_ratios=widths)[0])
        for axes in panels:
            axes.locator_params(axis="x", nbins=5)
            axes.set(ylim=(len(labels) - 0.5, -0.5), yticks=[])
            axes.hlines(range(len(labels)), 0, 1, "#e6e6e6", lw=0.8, zorder=0, transform=axes.get_yaxis_transform())
        style = {"ha": "right", "va": "center", "transform": panels[0].get_yaxis_transform()}
        texts = [
            panels[0].text(0, index, f"{label}  ".replace("\n", "  \n"), **style) for index, label in enumerate(labels)
        ]
        left = min(max(text.get_window_extent().width for text in texts) / figure.dpi + 0.15, 0.8 * WIDTH)
        figure.subplots_adjust(left / WIDTH, BELOW / height, 0.97, 1 - ABOVE / height, wspace=0.12)
        yield panels, render
