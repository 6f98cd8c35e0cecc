"""A loss's requirements of a batch, and the check that a sampler's batches meet them."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from batchlab.errors import UserError


@dataclass(frozen=True)
class Needs:
    """The least that a batch must hold for a loss to learn from it. A loss declares this as its `needs`.

    Args:
        classes: Distinct classes.
        paired_classes: Classes with two items or more.
    """

    classes: int = 1
    paired_classes: int = 0

    def met_by(self, labels: np.ndarray) -> bool:
        counts = np.unique(labels, return_counts=True)[1]
        return len(counts) >= self.classes and int((counts >= 2).sum()) >= self.paired_classes


def check_pairing(needs: Needs, batches: Iterable[np.ndarray], loss: str, sampler: str) -> None:
    """Refuse when none of these batches of labels serves the loss, and warn when most don't."""
    met = [needs.met_by(labels) for labels in batches]
    if 2 * sum(met) >= len(met):
        return
    problem = (
        f"loss={loss} learns from batches with at least {needs.classes} classes, {needs.paired_classes} of them "
        f"with two items or more. Of the first {len(met)} batches of sampler={sampler}, {sum(met)} are like that."
    )
    way_out = "Use sampler=distinct with groups of 2 or more, or loss=default, which learns from any batch."
    if not any(met):
        raise UserError(f"{problem} {way_out}")
    warnings.warn(f"{problem} {way_out}", stacklevel=2)
