"""The settings that are left to the data. Each `auto` that config.yaml records is resolved here."""

import numpy as np

from batchlab.builders.sampler import sampler_arguments
from batchlab.config.compose import choice_values
from batchlab.config.validate import Config
from batchlab.data.corpus import Items
from batchlab.data.splits import Splits

BATCH_SIZE, GROUP_SIZE = 128, 4
DEFAULT_MODELS = {"images": "convnet", "audio": "tdnn", "vectors": "mlp"}
DEFAULT_AUGMENTS = {"images": "affine", "audio": "none", "vectors": "none"}


def resolve_auto(config: Config, splits: Splits) -> Config:
    """What only training needs stays `auto` in a run that only scores."""
    values, choices = config.values, {}
    values["dataset"]["split"] = splits.by
    if config.trainer.monitor == "auto" and splits.validation is not None:
        usual = "balanced_accuracy" if splits.by == "items" else "map_at_r"
        values["trainer"]["monitor"] = usual if splits.validation.trials is None else "eer"
    if config.is_auto("model"):
        choices["model"] = DEFAULT_MODELS[splits.modality.name]
    if config.is_auto("augment") and config.trainer.trains:
        choices["augment"] = DEFAULT_AUGMENTS[splits.modality.name]
    for group, name in choices.items():
        chosen = choice_values(group, name)
        values[group] = chosen | values[group] | {"_target_": chosen["_target_"]}
    config = config.changed(values, choices)
    return resolve_sizes(config, splits.train.with_variants()) if config.trainer.trains and splits.train else config


def resolve_sizes(config: Config, items: Items) -> Config:
    """A batch size and a group size that these training items can fill, whichever sampler is used."""
    group_size, batch_size = config.run.group_size, config.run.batch_size
    if group_size == "auto":
        group_size = auto_group_size(items.class_sizes, None if batch_size == "auto" else batch_size)
    if batch_size == "auto":
        batch_size = auto_batch_size(items.class_sizes, group_size)
    sampler = config.component("sampler").filled(sampler_arguments(batch_size, group_size, config.run.seed, items))
    return config.changed(
        {"batch_size": batch_size, "group_size": group_size, "sampler": config.values["sampler"] | sampler}, {}
    )


def auto_group_size(class_sizes: np.ndarray, batch_size: int | None = None) -> int:
    """4. Pairs where most classes are smaller than that, and more where classes are too few to fill a batch.

    Where that does not make a given batch of two classes or more, it is the smallest size that does.
    """
    typical = np.median(class_sizes)
    to_fill = BATCH_SIZE // _power_of_two(len(class_sizes))
    usual = 2 if typical < GROUP_SIZE else max(GROUP_SIZE, min(to_fill, _power_of_two(int(class_sizes.min()))))
    if batch_size is None:
        return usual
    sizes = [usual, *range(GROUP_SIZE, min(int(typical), batch_size) + 1), 3, 2]
    return next(
        (size for size in sizes if batch_size % size == 0 and 2 <= batch_size // size <= len(class_sizes)), usual
    )


def auto_batch_size(class_sizes: np.ndarray, group_size: int) -> int:
    """128, or fewer where there are not the classes for so many groups."""
    classes = int((class_sizes >= group_size).sum())
    return max(2, _power_of_two(min(classes, BATCH_SIZE // group_size))) * group_size


def _power_of_two(limit: int) -> int:
    """The largest one up to `limit`."""
    return 1 << (max(limit, 1).bit_length() - 1)
