"""What a comparison's runs left out and warned of."""

from collections import Counter

from batchlab.comparison.privacy import without_folders
from batchlab.comparison.ranking import Comparison
from batchlab.runs.log import wording_of


def run_warnings(comparison: Comparison) -> list[str]:
    """Each kind once, with the figures of the first run that gave it."""
    first, counts, runs = dict[str, str](), Counter[str](), comparison.runs
    for run in runs:
        own = {wording_of(text): text for text in run.warnings}
        first, counts = own | first, counts + Counter(own.keys())
    shares = {kind: f" ({count} of the {len(runs)} runs)" * (count < len(runs)) for kind, count in counts.items()}
    return [without_folders(first[kind]) + share for kind, share in shares.items()]


def left_out_items(comparison: Comparison) -> dict[str, int]:
    """By reason, the most that any run left out. It varies a little with the validation split."""
    counts = [run.metrics.get("data", {}).get("left_out", {}) for run in comparison.runs]
    return {reason: max(own.get(reason, 0) for own in counts) for each in counts for reason in each}
