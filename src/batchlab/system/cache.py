"""The results that the jobs of one sweep share."""

from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache, TTLCache

CORPUS_SECONDS = 60
"""The time for which a corpus is reused. Files may change during a long sweep, and a long job gains nothing."""


@dataclass(frozen=True)
class SweepCache:
    """Work that a job leaves for later jobs in the same process. A run outside a sweep starts with an empty cache.

    Attributes:
        corpora: The last dataset that was read, by its settings.
        digests: The digests of the last array of items, by its source.
        initial_scores: The validation scores before training, by the weights, the data and the settings.
        suggestions: The advice that a job has printed, and that later jobs therefore leave out.
    """

    corpora: TTLCache[str, Any] = field(default_factory=lambda: TTLCache(1, CORPUS_SECONDS))
    digests: LRUCache[object, Any] = field(default_factory=lambda: LRUCache(1))
    initial_scores: LRUCache[str, dict[str, Any]] = field(default_factory=lambda: LRUCache(1000))
    suggestions: set[str] = field(default_factory=set)
