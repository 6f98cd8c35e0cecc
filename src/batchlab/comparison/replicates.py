"""Which runs make up one replicate, and the tables of scores that follow."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from batchlab.comparison.grouping import Row
from batchlab.comparison.runs import Repeat


class Replicates:
    """The columns of a table: seeds, or where the validation split varies, splits.

    Seeds on one split share its luck, so they are averaged. Counted one by one, they would claim too much.
    """

    def __init__(self, rows: Sequence[Row]) -> None:
        repeats = sorted({repeat for row in rows for repeat in row.runs})
        self.seeds = sorted({repeat.seed for repeat in repeats})
        self.splits_vary = len({repeat.split for repeat in repeats}) > 1
        self._columns: dict[str, list[Repeat]] = defaultdict(list)
        for repeat in repeats:
            self._columns[repeat.split if self.splits_vary else f"seed {repeat.seed}"].append(repeat)

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    @property
    def noun(self) -> str:
        return "split" if self.splits_vary else "seed"

    @property
    def averaged(self) -> bool:
        return any(len(repeats) > 1 for repeats in self._columns.values())

    def table(self, rows: Sequence[Row], part: str, metric: str) -> np.ndarray:
        """[rows, replicates], with NaN where a row has no run."""

        def score(row: Row, repeats: Sequence[Repeat]) -> float:
            runs = [row.runs[repeat] for repeat in repeats if repeat in row.runs]
            return fmean(run.scores.get(part, {}).get(metric, np.nan) for run in runs) if runs else np.nan

        return np.array([[score(row, repeats) for repeats in self._columns.values()] for row in rows])
