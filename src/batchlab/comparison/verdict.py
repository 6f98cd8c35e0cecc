"""What a comparison shows: in plain words, and as verdict.json holds it."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from batchlab.comparison.decision import Decision, rounded_up
from batchlab.comparison.findings import left_out_items, run_warnings
from batchlab.comparison.naming import join_names
from batchlab.comparison.ranking import Comparison
from batchlab.comparison.starting_point import worse_than_the_start
from batchlab.comparison.tuning import edge_warnings
from batchlab.selection.best import Bounds

VERDICT_FORMAT = 1


def verdict(comparison: Comparison) -> str:
    labels, decision = comparison.labels, comparison.decision
    if decision is None:
        return "No verdict: these runs have no validation scores, and test scores must not pick a winner."
    if len(labels) == 1 and comparison.dropped:
        return " ".join([f"Use {labels[0]}: it is the only row that did not fail.", *_failures(comparison)])
    if len(labels) == 1:
        return f"No verdict: every run is {labels[0]}, so there is nothing to compare it with."
    if np.isinf(np.delete(decision.bounds.upper[:, decision.pick], decision.pick)).all():
        return (
            f"No verdict: {labels[decision.pick]} has {_its_score(comparison, decision)}, but one "
            f"{comparison.replicates.noun} can't tell a difference from noise. {_way_on(decision)}"
        )
    sentences = [*_advice(comparison, decision), *_failures(comparison), *_against_baseline(comparison)]
    return " ".join([*sentences, _scope(comparison)])


def disagreement_on_test(comparison: Comparison) -> Iterator[str]:
    """Where the test data shows another row ahead of the pick by more than the margin."""
    if (decision := comparison.decision) is None:
        return
    bounds = Bounds(comparison.sign * comparison.scores["test"], comparison.goal.confidence)
    if bounds.upper[decision.pick, rival := bounds.upper[decision.pick].argmin()] < -comparison.goal.margin:
        lead = abs(comparison.differences["test"].means.mean[rival, decision.pick])
        yield (
            f"The ranking does not carry over to the test data, where {comparison.labels[rival]} leads "
            f"{comparison.labels[decision.pick]} by {lead:.4f}. Test scores decide nothing, and to choose by them "
            "would make them optimistic. If the test data is more like your real use, validate on data of that kind."
        )


def warnings_of(comparison: Comparison) -> list[str]:
    """Return those of its runs, and its own."""
    own = *edge_warnings(comparison), *disagreement_on_test(comparison), *worse_than_the_start(comparison)
    return [*run_warnings(comparison), *own]


def stored_verdict(comparison: Comparison) -> dict[str, Any]:
    """A shortfall that has no bound is null, as JSON has no infinity."""
    labels, decision, goal = comparison.labels, comparison.decision, comparison.goal
    stored: dict[str, Any] = {
        "metric": comparison.metric,
        "pick": None,
        "candidates": labels,
        "shortfall": None,
        "decided": False,
    }
    if decision is not None:
        found = decision.selection
        stored["pick"], stored["candidates"] = labels[found.pick], [labels[row] for row in found.candidates]
        stored["shortfall"] = found.shortfall if math.isfinite(found.shortfall) else None
        stored["decided"] = found.decided and (len(labels) > 1 or bool(comparison.dropped))
    return stored | {
        "runs": len(comparison.runs),
        "margin": goal.margin,
        "confidence": goal.confidence,
        "best_over": comparison.best_over,
        "ruled_out": [labels[row] for row in decision.ruled_out] if decision else [],
        "dropped": comparison.dropped,
        "splits_vary": comparison.replicates.splits_vary,
        "text": verdict(comparison),
        "warnings": warnings_of(comparison),
        "left_out": left_out_items(comparison),
    }


def _advice(comparison: Comparison, decision: Decision) -> Iterator[str]:
    def names(rows: Iterable[int]) -> str:
        return join_names(comparison.methods[row] for row in rows)

    found, goal, label = decision.selection, decision.goal, comparison.labels[decision.pick]
    yield f"Use {label}{'' if found.decided else ' for now'}: it has {_its_score(comparison, decision)}."
    sure, margin = f"At {100 * goal.confidence:g}% confidence", f"the margin of {goal.margin:g}"
    rival = "no row" if comparison.best_over is None else f"with each at its best {comparison.best_over}, no other"
    if found.shortfall == 0:
        yield f"{sure}, {rival} is better at all, let alone by {margin}."
    elif math.isinf(found.shortfall):
        unbounded = [row for row in decision.open if np.isinf(decision.bounds.upper[row, decision.pick])]
        yield f"It shares too few runs with {names(unbounded or decision.open)} to say what could be lost by it."
    else:
        within = "within" if found.decided else "more than"
        yield f"{sure}, {rival} is better by more than {rounded_up(found.shortfall)}, which is {within} {margin}."
    if len(decision.as_good) > 1:
        loss = rounded_up(decision.bounds.shortfalls[decision.as_good].max())
        either = "either" if len(decision.as_good) == 2 else "any"
        yield f"{names(decision.as_good)} are each within {loss} of the best: take {either}."
    if others := [row for row in found.candidates[1:] if row not in (*decision.as_good, *decision.open)]:
        yield f"Not ruled out, but with no more than the margin to gain: {names(others)}."
    if decision.ruled_out:
        yield f"Ruled out: {names(decision.ruled_out)}."
    if decision.open:
        yield f"Still open: {names(decision.open)}. {_way_on(decision)}"


def _way_on(decision: Decision) -> str:
    more = "The same race with a higher --max-runs" if decision.goal.sequential else "batchlab race"
    return f"{more} adds runs until that is settled."


def _its_score(comparison: Comparison, decision: Decision) -> str:
    best = "the best" if decision.pick == 0 else "the candidates' best"
    return f"{best} validation {comparison.metric} ({comparison.adjusted[decision.pick]:.4f})"


def _failures(comparison: Comparison) -> Iterator[str]:
    if comparison.dropped:
        yield f"Dropped, as a run failed: {join_names(comparison.dropped)}."
    if failing := [label for label, row in zip(comparison.labels, comparison.rows, strict=True) if row.failures]:
        yield f"Some runs of {join_names(failing)} failed, and only the others are counted, which may favour them."


def _against_baseline(comparison: Comparison) -> Iterator[str]:
    if (baseline := comparison.baseline) is not None and not comparison.goal.sequential:
        differences = comparison.differences["validation"]
        wins = differences.significant[:, baseline] & (comparison.sign * differences.means.mean[:, baseline] > 0)
        better = join_names(comparison.labels[row] for row in np.flatnonzero(wins))
        yield f"Shown to beat the baseline, {comparison.labels[baseline]}, by Holm's test: {better or 'none'}."


def _scope(comparison: Comparison) -> str:
    if comparison.replicates.splits_vary:
        return f"This holds for these data, over {len(comparison.replicates.names)} validation splits."
    if all(run.metrics.get("data", {}).get("shared_fingerprint", "unknown") is None for run in comparison.runs):
        return "This is conditional on the one validation set that was given, which is fixed: only the seed varied."
    return (
        "This is conditional on one validation split, whose luck can reverse a ranking: only the seed varied. "
        "batchlab race varies both."
    )
