"""The pictures of a comparison that give each row a line of its own."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from matplotlib.axes import Axes

from batchlab.comparison.decision import Decision
from batchlab.comparison.ranking import Comparison
from batchlab.report.document import Render
from batchlab.report.drawing import COLOURS, drawing, wrapped

MOST_ROWS = len(COLOURS)
WIDTH, ABOVE, BELOW = 9, 0.1, 0.55
"""In inches."""


def standings(comparison: Comparison) -> Render | None:
    """Each row against the pick and, after a race, how long it stayed in."""
    decision = comparison.decision
    if decision is None or not np.isfinite(decision.bounds.upper).any():
        return None
    with _panels(comparison, [1, 2] if comparison.race else [1]) as (panels, render):
        _bounds(panels[-1], comparison, decision)
        if comparison.race:
            counts = comparison.means["validation"].count[:MOST_ROWS]
            bars = panels[0].barh(range(len(counts)), counts, 0.55, color=COLOURS[: len(counts)])
            panels[0].bar_label(bars, padding=3)
            panels[0].set(xlabel="replicates in the race", xlim=(0, 1.2 * counts.max()))
            panels[0].locator_params(axis="x", integer=True)
        return render


def replicate_scores(comparison: Comparison) -> Render:
    parts = ["validation", "test"] if comparison.ranked else ["test"]
    with _panels(comparison, [1] * len(parts)) as (panels, render):
        for axes, part in zip(panels, parts, strict=True):
            means, margins = comparison.means[part].mean[:MOST_ROWS], comparison.means[part].margin()
            for place, (scores, colour) in enumerate(zip(comparison.scores[part], COLOURS, strict=False)):
                span = means[place] + margins[place] * np.array([-1, 1])
                axes.plot(span, [place, place], color=colour, alpha=0.25, linewidth=11, solid_capstyle="butt")
                axes.plot(scores, np.full(len(scores), place), "o", color=colour, markersize=4.5)
            axes.plot(means, range(len(means)), "|", color="black", markersize=15)
            axes.set(xlabel=f"{part} {comparison.metric}")
        return render


def _bounds(axes: Axes, comparison: Comparison, decision: Decision) -> None:
    sign, pick = comparison.sign, decision.pick
    gaps = comparison.differences["validation"].means.mean[:, pick]
    for place, (gap, colour) in enumerate(zip(gaps, COLOURS, strict=False)):
        if np.isfinite(bound := sign * decision.bounds.upper[place, pick]):
            axes.plot([gap, bound], [place, place], color=colour, marker="|", markevery=[1], markersize=9)
        fill = colour if place in decision.bounds.candidates else "white"
        axes.plot(gap, place, "o", color=colour, markerfacecolor=fill, markersize=7)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.axvline(sign * decision.goal.margin, color="black", linewidth=0.8, linestyle="--")
    axes.set(xlabel=f"validation {comparison.metric}, less the pick's")


@contextmanager
def _panels(comparison: Comparison, widths: list[int]) -> Iterator[tuple[list[Axes], Render]]:
    """Side by side, with the rows' labels on the left."""
    labels = [wrapped(label) for label in comparison.labels[:MOST_ROWS]]
    lines = max(label.count("\n") + 1 for label in labels)
    height = BELOW + ABOVE + (0.14 + 0.17 * lines) * len(labels)
    # Laid out by hand, since matplotlib's own layout would draw all the labels twice more.
    with drawing(WIDTH, height, layout=None) as (figure, render):
        panels = list(figure.subplots(1, len(widths), squeeze=False, width_ratios=widths)[0])
        for axes in panels:
            axes.locator_params(axis="x", nbins=5)
            axes.set(ylim=(len(labels) - 0.5, -0.5), yticks=[])
            axes.hlines(range(len(labels)), 0, 1, "#e6e6e6", lw=0.8, zorder=0, transform=axes.get_yaxis_transform())
        style = {"ha": "right", "va": "center", "transform": panels[0].get_yaxis_transform()}
        texts = [
            panels[0].text(0, place, f"{label}  ".replace("\n", "  \n"), **style) for place, label in enumerate(labels)
        ]
        left = min(max(text.get_window_extent().width for text in texts) / figure.dpi + 0.15, 0.8 * WIDTH)
        figure.subplots_adjust(left / WIDTH, BELOW / height, 0.97, 1 - ABOVE / height, wspace=0.12)
        yield panels, render
