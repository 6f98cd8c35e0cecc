"""Error rates by group, such as gender or duration, each with a 95% interval from a bootstrap over classes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from batchlab.evaluation.pairs import Pairs
from batchlab.evaluation.resampling import FEWEST_CLASSES, ErrorCurve, class_weights
from batchlab.evaluation.settings import EvaluationSettings
from batchlab.evaluation.verification import verification_metrics
from batchlab.labels import encode

MOST_NUMBERS = 8
"""The most distinct numbers that a column may have before it is cut at its quartiles."""
RATES = ("eer", "min_dcf", "false_accept_rate", "miss_rate")


class Grouping(NamedTuple):
    """An assignment of pairs to groups. `codes` holds each pair's position in `names`, or -1 for no group."""

    names: list[str]
    codes: np.ndarray

    @classmethod
    def by_both_sides(cls, values: np.ndarray, pairs: Pairs) -> "Grouping":
        """Put a pair in a group if both of its sides have the group's value. An empty value is in no group."""
        known, groups = values != "", np.full(len(values), -1)
        names, groups[known] = _quartiles_or_values(values[known])
        return cls(names, np.where(groups[pairs.left] == groups[pairs.right], groups[pairs.left], -1))

    @classmethod
    def by_shorter_side(cls, seconds: np.ndarray, pairs: Pairs) -> "Grouping":
        return cls(*_quartiles(np.minimum(seconds[pairs.left], seconds[pairs.right]).round(2)))


def rates_by_group(
    grouping: Grouping,
    pairs: Pairs,
    scores: np.ndarray,
    labels: np.ndarray | None,
    threshold: float,
    settings: EvaluationSettings,
    seed: int,
) -> dict[str, dict[str, Any]]:
    """Return each group's error rates. Rates need pairs of both kinds, and intervals need enough classes.

    Args:
        labels: The class of each side, if known.
        threshold: The threshold for the false accept and miss rates. All groups share it, as they would in use.
    """
    found: dict[str, dict[str, Any]] = {}
    for number, name in enumerate(grouping.names):
        inside = grouping.codes == number
        own, targets = scores[inside], pairs.targets[inside]
        found[name] = group = {"target_pairs": int(targets.sum()), "impostor_pairs": int((~targets).sum())}
        if not all(group.values()):
            continue
        theirs = Pairs(pairs.left[inside], pairs.right[inside], targets, {})
        weights = theirs.class_weights(labels) if settings.balance_classes and labels is not None else np.ones(len(own))
        rates = verification_metrics(own, targets, [], settings.target_prior, settings.eer, weights)
        mistaken = (own >= threshold) != targets
        for key, kind in (("false_accept_rate", ~targets), ("miss_rate", targets)):
            rates[key] = float(np.average(mistaken[kind], weights=weights[kind]))
        found[name] |= rates | {"threshold": threshold}
        if labels is not None:
            found[name] |= _intervals(rates, theirs, own, labels, threshold, settings, seed)
    return found


def _intervals(
    rates: Mapping[str, float],
    pairs: Pairs,
    scores: np.ndarray,
    labels: np.ndarray,
    threshold: float,
    settings: EvaluationSettings,
    seed: int,
) -> dict[str, Any]:
    present = np.unique(labels[np.r_[pairs.left, pairs.right]])
    if len(present) < FEWEST_CLASSES:
        return {"classes": len(present)}
    numbers = present.searchsorted(labels).clip(max=len(present) - 1)
    balance = pairs.class_weights(labels) if settings.balance_classes else None
    curve, point = (ErrorCurve.of(scores, pairs, numbers, at, balance) for at in (None, np.array([threshold, -np.inf])))

    def measure(weights: np.ndarray) -> np.ndarray:
        whole = curve.metrics_under(weights, [], settings.target_prior)
        return np.column_stack([whole["eer"], whole["min_dcf"], *(rate[:, 0] for rate in point.rates_under(weights))])

    changes = np.concatenate(list(map(measure, class_weights(len(present), seed)))) - measure(
        np.ones((1, len(present)))
    )
    low, high = (np.quantile(changes, [0.025, 0.975], axis=0) + [rates[key] for key in RATES]).clip(0, 1)
    # Resampling can't show an error that never happened. For independent pairs, the rule of three bounds that.
    targets, impostors = pairs.targets.sum(), (~pairs.targets).sum()
    high = np.maximum(high, np.minimum(1, 3 / np.array([min(targets, impostors), targets, impostors, targets])))
    bounds = {key: [float(low[place]), float(high[place])] for place, key in enumerate(RATES)}
    return {"classes": len(present), "intervals": bounds}


def _quartiles_or_values(values: np.ndarray) -> tuple[list[str], np.ndarray]:
    names, groups = encode(values)
    try:
        numbers = values.astype(float)
    except ValueError:
        return names.tolist(), groups
    return _quartiles(numbers) if len(names) > MOST_NUMBERS and np.isfinite(numbers).all() else (names.tolist(), groups)


def _quartiles(numbers: np.ndarray) -> tuple[list[str], np.ndarray]:
    _, groups = encode(np.quantile(numbers, [0.25, 0.5, 0.75], method="lower").searchsorted(numbers))
    members = (numbers[groups == group] for group in range(groups.max() + 1))
    return [f"{own.min():g} to {own.max():g}" for own in members], groups
