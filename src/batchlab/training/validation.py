"""Scoring the model as it trains, and telling which weights are better."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from torch import nn

from batchlab.compute.ranks import Ranks
from batchlab.evaluation.embedding import Embedder, embed_once
from batchlab.evaluation.evaluator import Evaluator, Metrics
from batchlab.models.adapter import Adapter
from batchlab.runs.scores import is_worse
from batchlab.training.state import Best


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

    def improves(self, new: Metrics, best: Best) -> bool:
        """Return True if `new` is no worse. A tie counts, since a small validation set soon scores perfectly.

        An adapter must do better than its input, which is otherwise the safer model.
        """
        score, to_beat = new[self.monitor], best.validation[self.monitor]
        if best.step == 0 and isinstance(self.embed.model, Adapter):
            return is_worse(self.monitor, to_beat, score)
        return not is_worse(self.monitor, score, to_beat)
