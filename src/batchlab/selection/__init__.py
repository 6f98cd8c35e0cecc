"""Which row is best, and what could be lost by taking it. Nothing here imports torch."""

from batchlab.selection.best import Selection, select_best
from batchlab.selection.racing import race

__all__ = ["Selection", "race", "select_best"]
