"""Ranking and printing a run's scores."""

from collections.abc import Mapping
from typing import Any

LOWER_IS_BETTER = ("eer", "min_dcf", "act_dcf", "cllr", "min_cllr")
HEADLINE_METRICS = (
    "balanced_accuracy",
    "accuracy",
    "precision_at_1",
    "map_at_r",
    "map",
    "ndcg_at_10",
    "mrr_at_10",
    "spearman",
    "eer",
    "pair_accuracy",
)


def is_worse(metric: str, score: float, than: float) -> bool:
    return score > than if metric in LOWER_IS_BETTER else score < than


def headline(scores: Mapping[str, Any]) -> str:
    """Return the few metrics that go on one line of the log."""
    shown = [*HEADLINE_METRICS, *(name for name in scores if name.startswith("few_shot"))]
    return "  ".join(f"{name} {scores[name]:.4f}" for name in shown if name in scores)


def group_lines(scores: Mapping[str, Any]) -> list[str]:
    """Return a line for each group of a test set, with 95% intervals in brackets."""
    lines = []
    for column, groups in scores.get("groups", {}).items():
        for name, group in groups.items():
            line = f"  {column} {name}: {group['target_pairs']:,} + {group['impostor_pairs']:,} pairs"
            for key in (key for key in ("eer", "false_accept_rate", "miss_rate") if key in group):
                bounds = group.get("intervals", {}).get(key)
                line += f"  {key} {group[key]:.4f}" + (f" ({bounds[0]:.4f} to {bounds[1]:.4f})" if bounds else "")
            lines.append(line)
    return lines
