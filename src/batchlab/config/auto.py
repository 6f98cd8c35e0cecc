"""Resolving the settings that are left to the data. Every `auto` that config.yaml records is resolved here."""

from batchlab.config.compose import choice_values
from batchlab.config.validate import Config
from batchlab.data.corpus import Items
from batchlab.data.splits import Splits
from batchlab.samplers.sizes import auto_batch_size, auto_group_size, sampler_arguments


def resolve_auto(config: Config, splits: Splits) -> Config:
    """Return the config with each `auto` resolved. What only training needs stays `auto` in a run that only scores."""
    values, choices = config.values, {}
    values["dataset"]["split"] = splits.by
    if config.trainer.monitor == "auto" and splits.validation is not None:
        usual = "balanced_accuracy" if splits.by == "items" else "map_at_r"
        values["trainer"]["monitor"] = usual if splits.validation.trials is None else "eer"
    if config.is_auto("model"):
        choices["model"] = splits.modality.default_model
    if config.is_auto("augment") and config.trainer.trains:
        choices["augment"] = splits.modality.default_augment
    for group, name in choices.items():
        chosen = choice_values(group, name) or {"_target_": name}
        values[group] = chosen | values[group] | {"_target_": chosen["_target_"]}
    config = config.changed(values, choices)
    return resolve_sizes(config, splits.train.with_variants()) if config.trainer.trains and splits.train else config


def resolve_sizes(config: Config, items: Items) -> Config:
    """Return the config with a batch size and a group size that these training items can fill, for any sampler."""
    group_size, batch_size = config.run.group_size, config.run.batch_size
    if group_size == "auto":
        group_size = auto_group_size(items.class_sizes, None if batch_size == "auto" else batch_size)
    if batch_size == "auto":
        batch_size = auto_batch_size(items.class_sizes, group_size)
    supplied = sampler_arguments(batch_size, group_size, config.run.seed, len(items.classes))
    sampler = config.values["sampler"] | config.component("sampler").filled(supplied)
    return config.changed({"batch_size": batch_size, "group_size": group_size, "sampler": sampler}, {})
