"""What a race adds to a verdict: the candidates that it stopped, the gain over `auto`, and the pick's model."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from batchlab.comparison.decision import format_bound
from batchlab.comparison.naming import join_names
from batchlab.comparison.privacy import hide_folders
from batchlab.comparison.ranking import Comparison
from batchlab.race_folder import BEST
from batchlab.runs.folder import CorruptFileError
from batchlab.runs.metrics import RunMetrics
from batchlab.runs.race import STEPS, key_of, train_alike
from batchlab.runs.record import RunRecord


def serialize_outcome(comparison: Comparison) -> dict[str, Any]:
    """Return a race's own entries of verdict.json. They are empty or null for a plain sweep."""
    return {
        "stopped_early": {
            label: {"share": each.share, "replicates": each.replicates, "behind": each.behind}
            for label, each in comparison.stopped.items()
        },
        "overrides": _pick_overrides(comparison),
        "gain": _gain(comparison, "validation"),
        "model": BEST if _final_run(comparison) else None,
    }


def state_early_stops(comparison: Comparison) -> Iterator[str]:
    if comparison.stopped:
        yield (
            f"Ruled out on partial runs, which the confidence does not cover: {join_names(comparison.stopped)}. "
            "--no-early-stop trains them to the end."
        )


def state_gain(comparison: Comparison) -> Iterator[str]:
    default, decision = comparison.default, comparison.decision
    if default is None or decision is None or (gain := _gain(comparison, "validation")) is None:
        return
    if default == decision.pick:
        yield "That is the default: no rival gained on it."
        return
    least = -decision.bounds.upper[default, decision.pick]
    sure = f"at least {format_bound(least - 1e-4)}" if least > 1e-4 else "which may be noise"
    yield (
        f"Over auto, the default, it gains {gain:.4f} in validation ({sure}) and {_gain(comparison, 'test'):.4f} on "
        "the test data."
    )


def state_model(comparison: Comparison) -> Iterator[str]:
    if (race := comparison.race) is None:
        return
    if race.clock and race.clock.steps:
        yield f"To fit the time, the candidates were compared at {race.clock.steps:,} steps, fewer than auto takes."
    if (final := _final_run(comparison)) is not None:
        score = final.test.get(comparison.metric)
        tested = "" if score is None else f", with a test {comparison.metric} of {score:.4f}"
        yield f"Its model is in the race's {BEST}/ folder{tested}."
    if words := _pick_overrides(comparison):
        yield f"To train it again, set {' '.join(words)}."


def _pick_overrides(comparison: Comparison) -> list[str] | None:
    """Return the overrides that give the pick, beside those that the race's command gave to all candidates."""
    if (race := comparison.race) is None or comparison.decision is None:
        return None
    words = race.final_overrides(comparison.candidates[comparison.decision.pick].runs[0].current_overrides)
    own = [word for word in words if key_of(word) in race.keys or word not in race.overrides or word in race.shared]
    return [hide_folders(word) for word in own if word != "trainer.minutes=null" or STEPS not in map(key_of, own)]


def _gain(comparison: Comparison, part: str) -> float | None:
    """Return the pick's mean lead over `auto`, on the replicates that both have."""
    if comparison.default is None or comparison.decision is None:
        return None
    pick, default = comparison.sign * comparison.scores[part][[comparison.decision.pick, comparison.default]]
    return float(np.nanmean(pick - default)) + 0.0 if np.isfinite(pick - default).any() else None


def _final_run(comparison: Comparison) -> RunMetrics | None:
    """Return the metrics of the race's last run, if that has finished and is of this comparison's pick."""
    if (race := comparison.race) is None or comparison.decision is None:
        return None
    run = comparison.candidates[comparison.decision.pick].runs[0]
    with suppress(CorruptFileError):
        final = RunRecord(run.path.parent / BEST).metrics
        if final.is_finished and train_alike(final.overrides, race.final_overrides(run.current_overrides)):
            return final
    return None
