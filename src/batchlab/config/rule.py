"""The rule that picks a value for each `auto` of training, from what is known before the first step.

docs/choosing.md prints the rule, and scripts/bench_defaults.py measures its regret.
"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from batchlab.config.validate import Config
from batchlab.data.modalities.text import TEXT_MODEL
from batchlab.data.modality import Modality
from batchlab.losses.needs import Needs
from batchlab.samplers.sizes import BATCH_SIZE, GROUP_SIZE, auto_batch_size, auto_group_size, power_of_two_up_to

ADAPTER, DISTINCT, M_PER_CLASS = (
    "batchlab.models.Adapter",
    "batchlab.samplers.DistinctSampler",
    "batchlab.samplers.MPerClassSampler",
)
HUB_MODELS = ("batchlab.models.TimmModel", "batchlab.models.HuggingFaceModel", TEXT_MODEL)
ADAPTS = "an adapter starts from its input"
STEPS, FEWEST_EPOCHS, MOST_EPOCHS = 600, 3, 100
TEXT_STEPS, MOST_TEXT_EPOCHS, FEWEST_TEXT_STEPS = 100, 5, 30
MOST_ALONE = 2 / 3
"""The largest share of the items that is left out for being alone in their class."""
BATCH_NORM_FAMILIES = re.compile(r"resne[ts]|resnext|mobilenet|efficientnet|regnet|densenet", re.IGNORECASE)


class Choice(NamedTuple):
    value: Any
    reason: str


@dataclass(frozen=True)
class DataFacts:
    """What the rule knows of the training data. With pairs, each query counts as a class, and each pair as an item."""

    class_sizes: np.ndarray
    has_recordings: bool
    modality: Modality
    has_pairs: bool = False

    @property
    def items(self) -> int:
        return int(self.class_sizes.sum())

    @property
    def paired_items(self) -> int:
        """The number of items whose class has another."""
        return int(self.class_sizes[self.class_sizes > 1].sum())


def is_pretrained(model: Mapping[str, Any]) -> bool:
    """Return True if the model of this config section has learnt something before its first step."""
    return model.get("weights") is not None or model.get("pretrained") is True or model["_target_"] == ADAPTER


def small_classes(config: Config, data: DataFacts) -> Choice:
    if not _is_distinct(config):
        return Choice("repeat", "")
    alone = (data.items - data.paired_items) / data.items
    if alone > MOST_ALONE or (data.class_sizes > 1).sum() < 2:
        return Choice("repeat", f"{alone:.0%} of the items are alone in their class")
    return Choice("drop", "")


def across_recordings(config: Config, data: DataFacts) -> Choice:
    spreads = _is_distinct(config) and data.has_recordings
    return Choice(spreads, "the data has recordings" if spreads else "")


def group_size(config: Config, data: DataFacts) -> Choice:
    if data.has_pairs:
        return Choice(1, "")
    if not _is_distinct(config):
        return Choice(fillable_group_size(config, data, GROUP_SIZE), "the classes can fill that")
    if wanted_group_size(config) == 2:
        return Choice(2, "a classifier gains from many classes a batch")
    return Choice(GROUP_SIZE, "a pair loss gains from several positives")


def batch_size(config: Config, data: DataFacts) -> Choice:
    if data.has_pairs:  # A pair is two items.
        size = min(BATCH_SIZE // 2, power_of_two_up_to(data.items))
        return Choice(size, "" if size == BATCH_SIZE // 2 else "there are few pairs")
    if not _is_distinct(config):
        return Choice(auto_batch_size(data.class_sizes, int(config.run.group_size)), "the classes can fill that")
    size = min(BATCH_SIZE, power_of_two_up_to(distinct_items(config, data)))
    return Choice(size, "" if size == BATCH_SIZE else "there are few items")


def class_weight(config: Config, data: DataFacts) -> Choice:
    if _is_adapter(config):
        return Choice(0.1, ADAPTS)
    if is_pretrained(config.values["model"]):
        return Choice(2, _describe_start(config, data))
    return Choice(data.modality.class_weight, _describe_start(config, data))


def backbone_lr_factor(config: Config, data: DataFacts) -> Choice:
    """Slow a pretrained backbone down, unless the user chose the rate or it is of a family that bears the full one."""
    model, rate = config.values["model"], config.values["optimizer"].get("lr")
    is_from_hub = model["_target_"] in HUB_MODELS and is_pretrained(model)
    if not is_from_hub or rate != "auto" or BATCH_NORM_FAMILIES.search(str(model.get("name"))):
        return Choice(1, "")
    factor = 0.03 if data.has_pairs and _tunes_text_encoder(config) else data.modality.backbone_lr_factor
    return Choice(factor, "the full rate would undo the pretraining")


def learning_rate(config: Config, data: DataFacts) -> Choice:
    if _is_adapter(config) and config.trainer.monitor == "auto":
        return Choice(0.001, "no validation data can stop the adapter early")
    if _is_adapter(config):
        return Choice(0.01, ADAPTS)
    return Choice(0.003, _describe_start(config, data))


def steps(config: Config, data: DataFacts) -> Choice:
    per_epoch = data.items / int(config.run.batch_size)
    if _tunes_text_encoder(config):  # Pairs get a second epoch, which is the first that `neighbors` can cluster.
        count = min(max(TEXT_STEPS, (1 + data.has_pairs) * per_epoch), MOST_TEXT_EPOCHS * per_epoch)
        count = max(math.ceil(count / 10) * 10, FEWEST_TEXT_STEPS)
    else:
        count = math.ceil(min(max(STEPS, FEWEST_EPOCHS * per_epoch), MOST_EPOCHS * per_epoch) / 100) * 100
    return Choice(count, f"{count / per_epoch:,.0f} epochs")


def eval_every(config: Config, data: DataFacts) -> Choice:
    """Validate a pretrained model often, since it may peak early, and a long run about 20 times."""
    usual = 25 if _tunes_text_encoder(config) else 50 if is_pretrained(config.values["model"]) else 200
    return Choice(max(usual, int(config.trainer.steps or 0) // 20), "")


RULE: dict[str, Callable[[Config, DataFacts], Choice]] = {
    "sampler.small_classes": small_classes,
    "sampler.across_recordings": across_recordings,
    "group_size": group_size,
    "batch_size": batch_size,
    "loss.class_weight": class_weight,
    "model.backbone_lr_factor": backbone_lr_factor,
    "optimizer.lr": learning_rate,
    "trainer.steps": steps,
    "trainer.eval_every": eval_every,
}
"""The function that resolves each key. It may use the keys before it. A choice without a reason is not announced."""


def wanted_group_size(config: Config) -> int:
    """Return 2 for a loss that is known to learn from items without a positive, and otherwise 4."""
    return 2 if getattr(config.component("loss").target, "needs", None) == Needs() else GROUP_SIZE


def fillable_group_size(config: Config, data: DataFacts, wanted: int) -> int:
    """Return the group size nearest to the `wanted` one with which whole groups of distinct classes fill a batch."""
    given = config.run.batch_size
    return auto_group_size(data.class_sizes, None if given == "auto" else given, wanted)


def distinct_items(config: Config, data: DataFacts) -> int:
    """Return the size of the largest batch that `sampler=distinct` can fill."""
    treatment = config.values["sampler"].get("small_classes")
    if config.run.group_size == 1:
        return data.items
    if treatment == "auto":
        treatment = small_classes(config, data).value
    return 2 * data.items - data.paired_items if treatment == "repeat" else data.paired_items


def _describe_start(config: Config, data: DataFacts) -> str:
    return (
        "for a pretrained model" if is_pretrained(config.values["model"]) else f"for {data.modality.name} from scratch"
    )


def _is_adapter(config: Config) -> bool:
    return config.values["model"]["_target_"] == ADAPTER


def _tunes_text_encoder(config: Config) -> bool:
    return config.values["model"]["_target_"] == TEXT_MODEL and is_pretrained(config.values["model"])


def _is_distinct(config: Config) -> bool:
    return config.values["sampler"]["_target_"] == DISTINCT
