"""Scoring the model as it trains, and telling which weights are better."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from torch import nn

from batchlab.compute.ranks import Ranks
from batchlab.evaluation.embedding import Embedder, embed_once
from batchlab.evaluation.evaluator import Evaluator, Metrics
from batchlab.runs.scores import is_worse


@dataclass(frozen=True)
class Validation:
    evaluator: Evaluator
    embed: Embedder
    monitor: str

    def score(self, ranks: Ranks, between: Callable[[], None] = lambda: None) -> Metrics:
        embedded = embed_once(partial(self.embed, between=between), self.evaluator.needed)
        return ranks.from_main(lambda: self.evaluator.score(embedded))

    def of(self, model: nn.Module) -> "Validation":
        return replace(self, embed=replace(self.embed, model=model))

    def improves(self, new: Metrics, old: Metrics) -> bool:
        """Return True if `new` is no worse. A tie counts, since a small validation set soon scores perfectly."""
        return not is_worse(self.monitor, new[self.monitor], old[self.monitor])
