"""Grouping unlabelled items, and labelled classes into superclasses, for `batchlab cluster`."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from batchlab.data.modality import NamedItem
from batchlab.errors import UserError, whole_number
from batchlab.evaluation.classification import class_means
from batchlab.evaluation.scoring import one_vector_each
from batchlab.evaluation.thresholds import Calibration
from batchlab.system.files import escape_formula, write_table

MOST_ITEMS = 20_000
"""The most items to cluster. The distances of all their pairs take about 4 GB."""
IMPOSTORS = 3
"""The impostors an item may have. With 1, faces made twice too many groups. With 10, people were often merged."""


def check_sizes(count: int, noun: str, option: str, groups: int | None) -> None:
    """Refuse too many or too few things to cluster, before any is embedded."""
    if not 2 <= count <= MOST_ITEMS:
        raise UserError(f"cluster takes from 2 to {MOST_ITEMS:,} {noun}, and got {count:,}. Give it so many at a time.")
    if groups is not None and whole_number(option, groups) > count:
        raise UserError(f"{option}={groups} is more than the {count:,} {noun}. Ask for fewer.")


def usual_threshold(calibration: Calibration | None, count: int) -> float:
    """Return the threshold at which an item has a few impostors among the others, but at least that of the EER."""
    if calibration is None:
        raise UserError(
            "This run has no thresholds to tell how many groups there are. Give --clusters or --threshold, or fit "
            "them with batchlab calibrate."
        )
    return max(calibration.at_false_accept_rate(IMPOSTORS / count), calibration.at_equal_error())


def cluster_items(
    items: Sequence[NamedItem], scores: np.ndarray, clusters: int | None, threshold: float | None, out: Path | None
) -> list[list[str]]:
    """Cluster items by average linkage: two groups are joined while their mean score reaches the `threshold`."""
    distances = squareform(scores, checks=False)
    highest = float(distances.max())
    tree = linkage(np.subtract(highest, distances, out=distances), "average")
    groups = _groups(_cut(tree, clusters) if threshold is None else fcluster(tree, highest - threshold, "distance"))
    if out is not None:
        rows = ((_format_item(items[index], out), str(label)) for label, group in enumerate(groups) for index in group)
        write_table(out, ("text" if isinstance(items[0].content, str) else "path", "label"), rows)
    return [[items[index].name for index in group] for group in groups]


def cluster_classes(
    names: Sequence[str],
    items: list[NamedItem],
    embed: Callable[[list[NamedItem]], torch.Tensor],
    superclasses: int,
    out: Path | None,
) -> list[list[str]]:
    """Cluster the means of classes by Ward's method, which makes groups of like sizes, as a sampler needs them."""
    classes, labels = np.unique(names, return_inverse=True)
    check_sizes(len(classes), "classes", "superclasses", superclasses)
    tree = linkage(class_means(one_vector_each(embed(items)), labels).numpy(), "ward")
    groups = [classes[group].tolist() for group in _groups(_cut(tree, superclasses))]
    if out is not None:
        rows = ((escape_formula(name), str(label)) for label, group in enumerate(groups) for name in group)
        write_table(out, ("class", "superclass"), rows)
    return groups


def _format_item(item: NamedItem, table: Path) -> str:
    """Return an item's cell in the table. A file's path starts at the table's folder, as `dataset=table` expects."""
    if isinstance(item.content, str):
        return escape_formula(item.content)
    if not isinstance(item.content, Path) or not Path(item.name).expanduser().exists():
        return escape_formula(item.name)
    name = Path(os.path.relpath(item.content.parent.resolve(), table.parent.resolve()), item.content.name).as_posix()
    return name if escape_formula(name) == name else f"./{name}"


def _cut(tree: np.ndarray, count: int | None) -> np.ndarray:
    """Cut a tree into `count` groups by the order of its merges, since a cut by height can't part equal distances."""
    return fcluster(tree, len(tree) - (count or 1), "monocrit", monocrit=np.arange(len(tree), dtype=float))


def _groups(labels: np.ndarray) -> list[np.ndarray]:
    """Return the indices of each label, the largest group first."""
    groups = np.split(labels.argsort(kind="stable"), np.unique(labels, return_counts=True)[1].cumsum()[:-1])
    return sorted(groups, key=lambda group: (-len(group), group[0]))
