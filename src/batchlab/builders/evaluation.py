"""Building what embeds and scores each held-out set."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import nn

from batchlab.builders.data import Data
from batchlab.compute.devices import Compute
from batchlab.config.validate import Config
from batchlab.errors import UserError
from batchlab.evaluation.embedding import Embedder
from batchlab.evaluation.evaluator import Evaluator
from batchlab.evaluation.protocols import Protocols
from batchlab.evaluation.reference import Reference
from batchlab.training.features import AdapterEmbedder, has_frozen_backbone
from batchlab.training.validation import Validation


@dataclass(frozen=True)
class Evaluation:
    """The embedder, and the evaluators of the validation data, the test data and the named test sets."""

    embed: Embedder
    validation: Validation | None
    test: Evaluator
    test_sets: Mapping[str, Evaluator]

    def describe(self) -> dict[str, Any]:
        protocols: dict[str, Any] = {"validation": self.validation and self.validation.evaluator.describe()}
        further = {name: evaluator.describe() for name, evaluator in self.test_sets.items()}
        return protocols | {"test": self.test.describe()} | ({"test_sets": further} if further else {})


def build_evaluation(
    config: Config, data: Data, model: nn.Module, compute: Compute, reference: Reference | None = None
) -> Evaluation:
    """Build the evaluation of the splits. A trained model's `reference` stands in for the training items."""
    embed, splits, monitor = build_embedder(config, data, model, compute), data.splits, config.trainer.monitor
    protocols = Protocols(splits, config.data, config.evaluation, reference)
    tests = {items: protocols.for_test(items) for items in dict.fromkeys([splits.test, *splits.test_sets])}
    validation = None
    if splits.validation is not None:
        validation = Validation(protocols.for_validation(splits.validation, monitor), embed, monitor)
    elif monitor != "auto":
        raise UserError(
            f"trainer.monitor={monitor} has no validation data to watch. "
            "Use dataset.validation=0.15, or trainer.monitor=auto."
        )
    return Evaluation(embed, validation, tests[splits.test], {items.name: tests[items] for items in splits.test_sets})


def build_embedder(config: Config, data: Data, model: nn.Module, compute: Compute) -> Embedder:
    data.modality.check_keys("evaluation", config.evaluation)
    embedder = AdapterEmbedder if has_frozen_backbone(model) else Embedder
    return embedder(model, data.loader, compute, config.evaluation)
