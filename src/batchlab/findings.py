"""The wording, shared by the terminal and the report, of what a split left out or may leak."""

from collections.abc import Mapping

REASONS = {
    "unlabelled": "with the label -1, which stands for none",
    "silent": "with no sound, or too little",
    "copies": "that repeat another",
    "leaks": "whose copy, recording or class is held out",
    "trained_on": "that the model was trained on, or whose class it was",
}
FORMER_SPLIT = (
    "The data is split as batchlab 0.1 split it, which can put copies and recordings on both sides and so make scores "
    "optimistic. A run in a new folder does not, unless it sets dataset.split_version=1."
)


def left_out_in_words(counts: Mapping[str, int]) -> str | None:
    """Return a sentence for the `left_out` entry of metrics.json, or None if it counts no item."""
    listed = "; ".join(f"{counts[reason]:,} {words}" for reason, words in REASONS.items() if counts.get(reason))
    return f"Items left out: {listed}." if listed else None
