"""Resolving the settings that are left to the data. Every `auto` that config.yaml records is resolved here."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from batchlab.config.compose import choice_values
from batchlab.config.rule import ADAPTS, DISTINCT, M_PER_CLASS, RULE, DataFacts, distinct_items
from batchlab.config.validate import Config
from batchlab.data.corpus import Items
from batchlab.data.modality import Modality
from batchlab.data.splits import Splits
from batchlab.errors import UserError
from batchlab.options.wording import as_typed, typed_keys
from batchlab.runs.identity import flatten, name_choices
from batchlab.samplers.sizes import sampler_arguments

MONITORS = {"classes": "map_at_r", "pairs": "ndcg_at_10", "scores": "spearman"}


def resolve_auto(config: Config, splits: Splits) -> Config:
    """Return the config with each `auto` resolved. What only training needs stays `auto` in a run that only scores.

    With `trainer.minutes`, the steps and the validation interval are left to `with_steps`.
    """
    settings: dict[str, Any] = {} if splits.by == "pairs" else {"dataset.split": splits.by}
    if config.trainer.monitor == "auto" and splits.validation is not None:
        usual = "balanced_accuracy" if splits.by == "items" else MONITORS[splits.validation.relation]
        settings["trainer.monitor"] = "eer" if splits.validation.trials or splits.validation.verifies else usual
    config = resolve_model(config.with_settings(settings), splits.modality)
    if config.is_auto("augment") and config.trainer.trains:
        config = _choose(config, "augment", splits.modality.default_augment)
    if config.trainer.trains and splits.train:
        return resolve_training(config, splits.train.with_variants())
    return config.changed({}, name_choices(config.values, config.choices))


def resolve_training(config: Config, items: Items) -> Config:
    """Return the config with the sampler, the sizes, the loss, the learning rate and the budget resolved."""
    data, given, reasons = describe_data(items), config.run.batch_size, {}
    if data.has_pairs:
        config = _choose_for_pairs(config, "infonce" if items.relation == "pairs" else "cosent")
    if config.choices.get("sampler") == "auto" and config.values["sampler"]["_target_"] == DISTINCT:
        reasons["sampler"] = "it repeats no item"
        if given != "auto" and given > distinct_items(config, data):
            config = config.with_settings({"sampler._target_": M_PER_CLASS})
            reasons["sampler"] = "the batch is larger than the data"
    config = config.changed({}, name_choices(config.values, config.choices), reasons)
    for key, rule in RULE.items():
        if _is_open(config, key):
            value, reason = rule(config, data)
            config = config.with_settings({key: value}, {key: reason})
    batch_size, group_size = int(config.run.batch_size), int(config.run.group_size)
    supplied = sampler_arguments(batch_size, group_size, config.run.seed, len(items.classes))
    return config.changed({"sampler": config.values["sampler"] | config.component("sampler").filled(supplied)}, {})


def with_steps(config: Config, steps: int, items: Items) -> Config:
    """Return a resolved config with these steps in place of its `trainer.minutes`."""
    reason = {"trainer.steps": f"timed for trainer.minutes={config.trainer.minutes:g}"}
    return resolve_training(config.with_settings({"trainer.steps": steps, "trainer.minutes": None}, reason), items)


def with_recorded(config: Config, recorded: Mapping[str, Any]) -> Config:
    """Return the config with the values that its `auto`s and its minutes became when the run began.

    Args:
        recorded: The run's config.yaml.
    """
    own, values = flatten(config.values), flatten(recorded)
    settings = {key: values[key] for key in RULE if own.get(key) == "auto" and key in values}
    if config.trainer.minutes is not None and values["trainer.steps"]:
        settings |= {"trainer.steps": values["trainer.steps"], "trainer.minutes": None}
    return config.with_settings(settings)


def describe_data(items: Items) -> DataFacts:
    return DataFacts(
        items.class_sizes, items.recordings is not None, items.source.modality, items.relation != "classes"
    )


def explain_choices(config: Config) -> str:
    """Return the resolved settings that have a reason, as overrides, each run of them followed by its reason."""
    values, by_reason = flatten(config.values) | dict(config.choices), defaultdict(list)
    for key, reason in config.reasons.items():
        if reason:
            by_reason[reason].append(f"{key}={as_typed(values[key])}")
    return ", ".join(f"{' '.join(words)} ({reason})" for reason, words in by_reason.items())


def _is_open(config: Config, key: str) -> bool:
    waits_for_timing = key == "trainer.eval_every" and config.trainer.minutes is not None
    return flatten(config.values).get(key) == "auto" and not waits_for_timing


def resolve_model(config: Config, modality: Modality) -> Config:
    """Resolve `model=auto`. Vectors get the adapter, unless they are to get another length or hidden layers."""
    section = config.values["model"]
    keeps_length = section.get("embedding_dim", "auto") == "auto" and not isinstance(section.get("hidden"), list)
    if config.is_auto("model") and modality.default_model == "adapter" and keeps_length:
        section.pop("embedding_dim", None)
        return _choose(config.changed({"model": section}, {}, {"model": ADAPTS}), "model", "adapter")
    if section.get("embedding_dim") == "auto":
        config = config.with_settings({"model.embedding_dim": modality.embedding_dim})
    if not config.is_auto("model"):
        return config
    return _choose(config, "model", "mlp" if modality.default_model == "adapter" else modality.default_model)


def _choose_for_pairs(config: Config, loss: str) -> Config:
    """Replace a sampler and a loss of `auto`, which are for classes. What the user has changed in them stays."""
    if config.run.group_size not in ("auto", 1):
        raise UserError(
            f"group_size={config.run.group_size} is for data with classes, and this has pairs. Leave it out."
        )
    typed = typed_keys(config.overrides)
    for group, name in (("sampler", "no_duplicates"), ("loss", loss)):
        section, usual = config.values[group], choice_values(group, "auto")
        if config.choices.get(group) == "auto" and section["_target_"] == usual["_target_"]:
            kept = {
                key: value
                for key, value in section.items()
                if (key, value) not in usual.items() or f"{group}.{key}" in typed
            }
            config = config.changed(
                {group: choice_values(group, name) | kept}, {group: name}, {group: "the data has pairs"}
            )
    return config


def _choose(config: Config, group: str, name: str) -> Config:
    chosen = choice_values(group, name) or {"_target_": name}
    return config.changed({group: chosen | config.values[group] | {"_target_": chosen["_target_"]}}, {group: name})
