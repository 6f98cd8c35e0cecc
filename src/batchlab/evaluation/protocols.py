"""Choosing how each held-out set of a split is scored, and refusing settings that the set can't meet."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import product

import numpy as np

from batchlab.data.corpus import EvaluationSet
from batchlab.data.groups import read_group_column
from batchlab.data.pair_items import PairSet
from batchlab.data.settings import DataSettings
from batchlab.data.splits import Splits
from batchlab.errors import UserError, one_of
from batchlab.evaluation.evaluator import Evaluator
from batchlab.evaluation.few_shot import describe_shortage, few_shot_key
from batchlab.evaluation.pair_evaluator import PairEvaluator
from batchlab.evaluation.reference import Reference
from batchlab.evaluation.settings import EvaluationSettings
from batchlab.evaluation.verification import verification_keys
from batchlab.options.wording import qualify_errors


@dataclass(frozen=True)
class Protocols:
    """The maker of the evaluators of one split. A `reference` stands in for its training items."""

    splits: Splits
    data: DataSettings
    settings: EvaluationSettings
    reference: Reference | None = None

    def for_test(self, items: EvaluationSet) -> Evaluator:
        """Return the evaluator of a test set. The main one must be able to give every metric that was asked for."""
        settings = self.settings
        folds = _declared_folds(items) if settings.folds == "auto" else settings.folds
        groups = {name: read_group_column(items, name, self.data) for name in settings.groups}
        evaluator = self._evaluator(items, folds, groups)
        if items is not self.splits.test:
            return evaluator
        if settings.fpir and evaluator.open_set is None:
            raise UserError(f"evaluation.fpir needs items with classes, which the {items.name} data lacks. Use [].")
        if (settings.gallery_size or 0) > len(items.classes):
            raise UserError(
                f"The {items.name} data has {len(items.classes):,} classes. Lower evaluation.gallery_size to that."
            )
        for ways, shots in product(settings.ways, settings.shots):
            if few_shot_key(ways, shots, within=False) not in evaluator.keys:
                shortage = describe_shortage(ways, shots, within=False)
                raise UserError(f"In the {items.name} data, {shortage} Lower evaluation.ways or shots.")
            if items.superclasses is not None and few_shot_key(ways, shots, within=True) not in evaluator.keys:
                shortage = describe_shortage(ways, shots, within=True)
                warnings.warn(f"In the {items.name} data, {shortage} It is scored across them only.", stacklevel=2)
        return evaluator

    def for_validation(self, items: EvaluationSet, monitor: str) -> Evaluator:
        """Return the evaluator of the validation data, which must be able to give the `monitor` metric."""
        evaluator = self._evaluator(items, None if self.settings.folds is None else _declared_folds(items), {})
        if not evaluator.keys:
            raise UserError(
                f"dataset.validation={self.data.validation} has no labels to pick the weights by. Add them."
            )
        if monitor in {*verification_keys(self.settings.far)} - {*evaluator.keys} and evaluator.verifier.pairs:
            raise UserError(
                f"The validation data has too few impostor pairs for {monitor}. Use trainer.monitor=eer, or add data."
            )
        one_of("trainer.monitor", monitor, evaluator.keys)
        return evaluator

    def _evaluator(self, items: EvaluationSet, folds: int | None, groups: Mapping[str, np.ndarray]) -> Evaluator:
        splits, train = self.splits, self.reference or self.splits.train
        classify = splits.by == "items" and items not in splits.test_sets and not items.threshold_grid
        with qualify_errors("evaluation", asdict(self.settings)):
            if isinstance(items, PairSet):
                return PairEvaluator(items, self.settings, self.data.split_seed)
            return Evaluator(items, self.settings, self.data.split_seed, train, classify, items.trials, folds, groups)


def _declared_folds(items: EvaluationSet) -> int | None:
    return None if items.trials is None else items.trials.folds
