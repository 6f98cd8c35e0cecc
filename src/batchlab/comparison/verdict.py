"""The verdict of a comparison, as sentences and as the entry of verdict.json."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from batchlab.comparison.caveats import collect_warnings, count_left_out_items
from batchlab.comparison.decision import Decision, format_bound
from batchlab.comparison.naming import join_names
from batchlab.comparison.outcome import serialize_outcome, state_early_stops, state_gain, state_model
from batchlab.comparison.ranking import Comparison

VERDICT_FORMAT = 1


def state_verdict(comparison: Comparison) -> str:
    """Say which candidate to use and how much could be lost by it, or why there is no verdict."""
    labels, decision = comparison.labels, comparison.decision
    if decision is None:
        return "No verdict: these runs have no validation scores, and test scores are never used to pick a winner."
    if len(labels) == 1 and comparison.dropped:
        only = f"Use {labels[0]}: it is the only candidate that did not fail."
        return " ".join([only, *_state_failures(comparison), *state_model(comparison)])
    if len(labels) == 1:
        return f"No verdict: every run is {labels[0]}, so there is nothing to compare it with."
    if comparison.race is None and np.isinf(np.delete(decision.bounds.upper[:, decision.pick], decision.pick)).all():
        return (
            f"No verdict: {labels[decision.pick]} has {_state_score(comparison, decision.pick)}, but one "
            f"{comparison.replicates.noun} is too few to tell a difference from noise. {_suggest_race(comparison)}"
        )
    sentences = [*_state_decision(comparison, decision), *state_early_stops(comparison), *_state_failures(comparison)]
    return " ".join([*sentences, *_state_baseline(comparison), _state_scope(comparison), *state_model(comparison)])


def serialize_verdict(comparison: Comparison) -> dict[str, Any]:
    """Return the comparison's entry in verdict.json. An unbounded shortfall is null, as JSON has no infinity."""
    labels, decision = comparison.labels, comparison.decision
    found = decision.selection if decision else None
    return {
        "metric": comparison.metric,
        "pick": labels[found.pick] if found else None,
        "candidates": [labels[index] for index in found.candidates] if found else labels,
        "shortfall": found.shortfall if found and math.isfinite(found.shortfall) else None,
        "decided": found is not None and found.decided and (len(labels) > 1 or bool(comparison.dropped)),
        "runs": len(comparison.runs),
        "margin": comparison.margin,
        "confidence": comparison.confidence,
        "best_over": comparison.best_over,
        "ruled_out": [*(labels[index] for index in decision.ruled_out), *comparison.stopped] if decision else [],
        **serialize_outcome(comparison),
        "dropped": comparison.dropped,
        "splits_vary": comparison.replicates.splits_vary,
        "text": state_verdict(comparison),
        "warnings": collect_warnings(comparison),
        "left_out": count_left_out_items(comparison),
    }


def _state_decision(comparison: Comparison, decision: Decision) -> Iterator[str]:
    def names(indices: Iterable[int]) -> str:
        return join_names(comparison.methods[index] for index in indices)

    found, label, key = decision.selection, comparison.labels[decision.pick], comparison.best_over
    yield f"Use {label}{'' if found.decided else ' for now'}: it has {_state_score(comparison, decision.pick)}."
    yield from state_gain(comparison)
    sure, margin = f"At {100 * comparison.confidence:g}% confidence", f"the margin of {comparison.margin:g}"
    rival = "no candidate" if key is None else f"with each at its best {key}, no other"
    rival += " that ran to the end" * bool(comparison.stopped)
    if found.shortfall == 0:
        yield f"{sure}, {rival} is better at all, let alone by {margin}."
    elif math.isinf(found.shortfall):
        unbounded = [index for index in decision.open if np.isinf(decision.bounds.upper[index, decision.pick])]
        yield f"It shares too few runs with {names(unbounded or decision.open)} to put a bound on the difference."
    else:
        within = "within" if found.decided else "more than"
        yield f"{sure}, {rival} is better by more than {format_bound(found.shortfall)}, which is {within} {margin}."
    if len(decision.as_good) > 1:
        loss = format_bound(decision.bounds.shortfalls[decision.as_good].max())
        either = "either" if len(decision.as_good) == 2 else "any"
        yield f"{names(decision.as_good)} are each within {loss} of the best: take {either}."
    if others := [index for index in found.candidates[1:] if index not in (*decision.as_good, *decision.open)]:
        yield f"Not ruled out, but any gain over the pick is within the margin: {names(others)}."
    if decision.ruled_out:
        yield f"Ruled out: {names(decision.ruled_out)}."
    if decision.open:
        yield f"Still open: {names(decision.open)}. {_suggest_race(comparison)}"


def _suggest_race(comparison: Comparison) -> str:
    if (race := comparison.race) is None:
        return "batchlab race adds runs until that is settled."
    if race.clock is not None and race.clock.ended_at is not None:
        return f"The {race.clock.minutes:g} minutes ran out. The same race with more --minutes can settle that."
    return "The same race with a higher --max-runs adds runs until that is settled."


def _state_score(comparison: Comparison, pick: int) -> str:
    among = "" if pick == 0 else " of the candidates that are not ruled out"
    return f"the best validation {comparison.metric} ({comparison.adjusted[pick]:.4f}){among}"


def _state_failures(comparison: Comparison) -> Iterator[str]:
    if comparison.dropped:
        yield f"Dropped because a run failed: {join_names(comparison.dropped)}."
    if failing := [comparison.names.label(candidate) for candidate in comparison.candidates if candidate.failures]:
        yield f"Some runs of {join_names(failing)} failed. Only finished runs are counted, which may inflate the score."


def _state_baseline(comparison: Comparison) -> Iterator[str]:
    if (baseline := comparison.baseline) is not None and comparison.race is None:
        differences = comparison.differences["validation"]
        wins = differences.significant[:, baseline] & (comparison.sign * differences.mean[:, baseline] > 0)
        better = join_names(comparison.labels[index] for index in np.flatnonzero(wins))
        yield f"Shown to beat the baseline, {comparison.labels[baseline]}, by Holm's test: {better or 'none'}."


def _state_scope(comparison: Comparison) -> str:
    if comparison.replicates.splits_vary:
        return f"This holds for these data, over {len(comparison.replicates.names)} validation splits."
    if all(run.metrics.data.has_fixed_validation for run in comparison.runs):
        return "This is conditional on the one validation set that was given, which is fixed: only the seed varied."
    return (
        "This is conditional on one validation split: only the seed varied, and another split could reverse the "
        "ranking. batchlab race varies both."
    )
