"""The columns and cells of a table of sampler diagnostics."""

from collections.abc import Iterable, Mapping
from typing import Any

DIAGNOSTICS = {
    "epoch": ("epoch_batches", "batches in an epoch"),
    "items": ("items_seen", "share of the items seen"),
    "classes": ("classes_seen", "share of the classes seen"),
    "repeats": ("repeats", "draws of an item that already came in that epoch"),
    "balance": ("class_balance", "how evenly the classes are drawn (100% is equal)"),
    "positive": ("anchors_with_positive", "draws with a different item of their class in the batch"),
    "self": ("self_pairs", "positive pairs that are an item with itself"),
    "across": ("across_recordings", "positive pairs that are from two recordings"),
    "pairs": ("class_pairs_met", "pairs of classes that meet in a batch (~ marks an estimate)"),
    "dropped": ("classes_dropped", "classes that are never used"),
}
"""The key and the meaning of each column, by its title."""


def diagnostic_columns(shown: Iterable[Mapping[str, Any]]) -> dict[str, tuple[str, str]]:
    """Return the entries of `DIAGNOSTICS` that apply: "across" needs data with recordings."""
    recorded = any("across_recordings" in figures for figures in shown)
    return {title: column for title, column in DIAGNOSTICS.items() if recorded or title != "across"}


def format_diagnostic(figures: Mapping[str, Any], key: str) -> str:
    value = figures.get(key)
    if not isinstance(value, int | float):
        return "-"
    if isinstance(value, int):
        return f"{value:,}" if value < 10**7 else f"{value:.1e}"
    # Rounding must not turn "some" into none, or "most" into all.
    share = "<0.1%" if 0 < value < 0.001 else ">99.9%" if 0.999 < value < 1 - 1e-9 else f"{value:.1%}"
    return f"~{share}" if key == "class_pairs_met" and figures.get("class_pairs_estimated") else share
