"""What a comparison shows, in plain words."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from batchlab.report.comparison import Comparison
from batchlab.report.records import Run
from batchlab.report.statistics import MOST_SEEDS, seeds_needed

MOST_NAMED = 7


def verdict(comparison: Comparison) -> str:
    labels, metric = comparison.labels, f"validation {comparison.metric}"
    differences = comparison.differences["validation"]
    if not comparison.ranked:
        return "No verdict: these runs have no validation scores, and test scores must not pick a winner."
    if len(labels) == 1:
        return f"No verdict: every run is {labels[0]}, so there is nothing to compare it with."
    lead = f"{labels[0]} has the best {metric} ({comparison.means['validation'].mean[0]:.4f})"
    untested = [place for place in range(1, len(labels)) if np.isnan(differences.p[0, place])]
    if len(untested) == len(labels) - 1:
        return (
            f"No verdict: {lead}, but one seed can't tell a difference from training noise. "
            "Run every row with the same three seeds or more, such as seed=0,1,2."
        )

    beaten = _ahead_of(comparison, 0)
    if len(beaten) == len(labels) - 1:
        seeds = _seeds(comparison, beaten)
        sentences = [f"{labels[0]} is the best: its {metric} beats every other row's, with {seeds}."]
    else:
        sentences = [f"No clear winner. {lead}."]
        if close := [place for place in range(1, len(labels)) if place not in beaten and place not in untested]:
            sentences.append(
                f"It can't be told apart with {_seeds(comparison, close)} from {_names(labels, close)}; "
                f"{_what_it_would_take(comparison, close[0])}."
            )
        if beaten:
            sentences.append(f"It does beat {_names(labels, beaten)}.")
        if untested:
            sentences.append(f"It shares too few seeds with {_names(labels, untested)} for a test.")
    if (baseline := comparison.baseline) is not None:
        better = [place for place in range(len(labels)) if baseline in _ahead_of(comparison, place)]
        sentences.append(f"Shown to beat the baseline, {labels[baseline]}: {_names(labels, better) or 'none'}.")
    return " ".join(sentences)


def fairness(comparison: Comparison) -> str:
    """What the rows had in common, and what not, by the runs' own records."""
    runs = comparison.runs
    same, different = ["split"], []
    weights = {(run.seed, run.metrics.get("initial_weights")) for run in runs}
    if len(weights) > len(comparison.seeds):
        different.append("initial weights")
    elif all(digest for _, digest in weights):
        same.append("initial weights for each seed")

    conditions: dict[str, Callable[[Run], object]] = {
        "loss": lambda run: run.settings.get("loss"),
        "steps": lambda run: run.metrics["steps"],
        "batch size": lambda run: run.settings.get("batch_size"),
        "group size": _group_size,
        "precision": lambda run: run.metrics.get("precision"),
    }
    for name, read in conditions.items():
        values = list(dict.fromkeys(str(read(run)) for run in runs if read(run) is not None))
        partly = ", where the sampler has one" if name == "group size" and None in map(read, runs) else ""
        if len(values) > 1:
            different.append(f"{name} ({_join(values)})")
        elif name == "loss" and any(key.startswith("loss.") for key in comparison.factors):
            different.append("the loss's options")
        elif values:
            same.append(f"{name} ({values[0]}{partly})")

    text = f"Every row had the same {_join(same)}."
    if different:
        text += f" They differ in {_join(different)}, which may account for a difference in score."
    for kind in ("hardware", "versions"):
        if any(run.metrics.get(kind) != runs[0].metrics.get(kind) for run in runs):
            text += f" Not all ran with the same {kind}."
    return text


def _ahead_of(comparison: Comparison, place: int) -> list[int]:
    differences = comparison.differences["validation"]
    wins = differences.significant[place] & (comparison.sign * differences.means.mean[place] > 0)
    return np.flatnonzero(wins).tolist()


def _what_it_would_take(comparison: Comparison, rival: int) -> str:
    differences = comparison.differences["validation"]
    gap, spread = differences.means.mean[0, rival], differences.means.spread[0, rival]
    size = f"a difference of this size ({abs(gap):.4f}, to {comparison.labels[rival]})"
    needed = seeds_needed(gap, spread, differences.tests)
    if needed is None:
        return f"not even {MOST_SEEDS:,} seeds would show {size}"
    return f"a fresh sweep of about {max(needed, differences.means.count[0, rival] + 1)} seeds would show {size}"


def _seeds(comparison: Comparison, rivals: Sequence[int]) -> str:
    counts = comparison.differences["validation"].means.count[0, rivals]
    return f"{counts.min()} seeds" if counts.min() == counts.max() else f"{counts.min()} to {counts.max()} seeds"


def _group_size(run: Run) -> str | None:
    classes, batch = (run.settings.get(key, "") for key in ("sampler.classes_per_batch", "batch_size"))
    if classes.isdigit() and batch.isdigit():
        return str(int(batch) // max(int(classes), 1))
    return run.settings.get("sampler.samples_per_class")


def _names(labels: Sequence[str], places: Iterable[int]) -> str:
    return _join([labels[place] for place in places])


def _join(words: Sequence[str]) -> str:
    if len(words) > MOST_NAMED:
        words = [*words[: MOST_NAMED - 1], f"{len(words) - MOST_NAMED + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
