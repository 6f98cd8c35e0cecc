"""Choosing which classes, or which items of each class, are held out."""

import numpy as np

from batchlab.labels import dense, find_components
from batchlab.samplers.arrays import run_starts, stable_order


def pick_per_class(labels: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a mask that picks `counts[c]` random items of each class `c`, or all that it has."""
    order = rng.permutation(len(labels))
    order = order[stable_order(labels[order])]
    place = np.empty(len(labels), dtype=np.int64)
    place[order] = np.arange(len(labels)) - run_starts(np.bincount(labels))[labels[order]]
    return place < counts[labels]


def lottery(names: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a random number for each of these digests, which depends on no other one. The mix is SplitMix64's.

    Classes are held out in the order of their numbers, so adding or removing one moves only those at the edge.
    """
    numbers = names + rng.integers(2**64, dtype=np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers = (numbers ^ numbers >> np.uint64(shift)) * np.uint64(factor)
    return numbers ^ numbers >> np.uint64(31)


def places_in_line(numbers: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return how many classes come before each one's group. A group stands where its lowest number does."""
    order = np.argsort(numbers, kind="stable")
    groups = dense(groups)
    firsts = np.unique(groups[order], return_index=True)[1]
    line = np.argsort(firsts)
    places = np.empty(len(line), int)
    places[line] = run_starts(np.bincount(groups)[line])
    return places[groups]


def draw_items(
    labels: np.ndarray, units: np.ndarray, barred: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Return a mask of about `share` of each class: at least one unit, and never its last.

    Args:
        units: For each item, the group that it stays with, such as its recording. Classes that share one draw together.
        barred: The items that can't be held out, and so neither can their units.
    """
    units = dense(units)
    sizes, of_units = np.bincount(units), np.empty(units.max() + 1, int)
    of_units[units] = labels
    if shares_units := bool((of_units[units] != labels).any()):
        of_units[units] = find_components(labels, units)
    free = np.bincount(units, barred) == 0
    wanted = np.maximum(np.round(share * np.bincount(of_units, sizes)), 1)
    spare = np.bincount(of_units) - 1

    order = rng.permutation(len(sizes))
    order = order[free[order]]
    order = order[stable_order(of_units[order])]
    owners = of_units[order]
    first = run_starts(np.bincount(owners))[owners] if len(order) else owners
    before = sizes[order].cumsum() - sizes[order]
    place, middle = np.arange(len(order)) - first, before - before[first] + sizes[order] / 2
    chosen = np.zeros(len(sizes), bool)
    chosen[order] = ((place == 0) | (middle < wanted[owners])) & (place < spare[owners])
    while shares_units and len(lost := np.setdiff1d(labels, labels[~chosen[units]])):
        chosen[units[labels == lost[0]][0]] = False
    return chosen[units]
