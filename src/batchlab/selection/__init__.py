"""Selection of the best candidate, with a bound on what the pick could lose. Nothing here imports torch."""

from batchlab.selection.best import Selection, select_best
from batchlab.selection.racing import race

__all__ = ["Selection", "race", "select_best"]
