"""The settings that a run takes over from the run that `model.weights` names: its model and its framing."""

import logging
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from batchlab.config.compose import section_keys
from batchlab.config.rule import ADAPTER
from batchlab.config.trust import foreign_targets
from batchlab.config.validate import Config
from batchlab.data.modality import MODALITIES, Modality
from batchlab.errors import UserError, first_few
from batchlab.models.weights import weights_file
from batchlab.options.settings import common_defaults
from batchlab.options.wording import as_typed, typed_keys
from batchlab.runs.folder import CorruptFileError, RunFolder, read_json
from batchlab.runs.identity import is_location
from batchlab.runs.metrics import RunMetrics
from batchlab.runs.record import RunRecord
from batchlab.runs.upgrade import upgrade

log = logging.getLogger(__name__)

TRAINING_KEYS = ("weights", "backbone_lr_factor", "freeze_batch_norm")
"""The keys of `model` that say how it is trained, and not what it is."""
Inherited = dict[str, Any]
"""Values by key. The key `model` has the group's choice."""


def settings_to_inherit(config: Config, begun: RunMetrics | None) -> Inherited | None:
    """Return the settings to take from the run of the first weights, or None if the weights are no run's.

    Args:
        begun: The metrics of this run, if it has begun. It then keeps what it took at its start, which is all
            that a stored request without `explicit` keys can go by.
    """
    stored, weights = None if begun is None else begun.inherited, config.model.weights
    folder = None if weights is None else RunFolder.of_weights(weights_file(weights).absolute())
    if folder is None or (begun is not None and (stored is None or not config.explicit)):
        return stored
    try:
        card = read_json(folder.card)
        wanted = _model_settings(config, card, folder) | _input_settings(config, card, folder)
    except (OSError, ValueError, KeyError, TypeError) as error:
        if isinstance(error, UserError):
            raise
        raise UserError(f"model.weights: {folder.card} can't be used ({error}). Copy that run again.") from error

    own = section_keys(config.values)
    different = {key: value for key, value in wanted.items() if key not in own or own[key] != value}
    taken = {key: value for key, value in different.items() if key not in config.explicit}
    if "model._target_" in taken:  # The section is made anew, and keeps what the two have in common.
        taken |= {key: own[key] for key in wanted if key not in different and key.startswith("model.")}
    if stored is not None and (changed := _describe_changes(own | stored, own | taken)):
        raise UserError(
            f"This folder holds a run with {changed}. Give it the same command, or choose another folder with "
            "hydra.run.dir=FOLDER."
        )
    if shown := _describe({key: value for key, value in taken.items() if key in different}):
        log.info(f"From {folder.path}: {shown}")
    if kept := {key: value for key, value in different.items() if key not in taken}:
        warnings.warn(
            f"The first weights were trained with {_describe(kept)}, and this run sets "
            f"{_describe({key: own[key] for key in kept})}. They may do worse so.",
            stacklevel=2,
        )
    return taken


def with_inherited(config: Config, settings: Inherited | None) -> Config:
    if not settings:
        return config
    values = config.values
    if "model._target_" in settings:
        keys = config.explicit or typed_keys(config.overrides)
        kept = {*common_defaults()["model"], *(key.removeprefix("model.") for key in keys)}
        values["model"] = {name: value for name, value in values["model"].items() if name in kept}
    for key, value in settings.items():
        if "." in key:
            section, name = key.split(".")
            values[section][name] = value
    return config.changed(values, {key: value for key, value in settings.items() if "." not in key})


def _model_settings(config: Config, card: dict[str, Any], folder: RunFolder) -> Inherited:
    own = config.values["model"]
    theirs = {
        name: value for name, value in upgrade({"model": card["model"]})["model"].items() if name not in TRAINING_KEYS
    }
    if own["_target_"] == ADAPTER != theirs["_target_"] and own.get("backbone") is None:
        theirs = {"output_key": theirs.pop("output_key", None), "backbone": theirs}
    elif own["_target_"] not in ("auto", theirs["_target_"]):
        return {}  # Loading the weights will show whether they fit.
    if foreign := set(foreign_targets(theirs)) - set(foreign_targets(own)):
        key = "model.backbone={_target_:...}" if own["_target_"] == ADAPTER else "model=NAME"
        raise UserError(
            f"The model of {folder.path} is {first_few(foreign)}, and code from outside batchlab is run only if you "
            f"name it. Do that as you did for that run, with {key}."
        )
    if own.get("name", "auto") not in ("auto", theirs.get("name")) and "model.name" in config.explicit:
        theirs.pop("architecture", None)  # It would stand in for that name.
    settings = {}
    if config.is_auto("model"):
        settings["model"] = theirs["_target_"].rpartition(".")[2]
        with suppress(CorruptFileError, KeyError):
            settings["model"] = RunRecord(folder.path).metrics.choices["model"]
    return settings | {f"model.{name}": value for name, value in theirs.items()}


def _input_settings(config: Config, card: dict[str, Any], folder: RunFolder) -> Inherited:
    inputs, own, takes = card["inputs"], config.values["dataset"], config.component("dataset").takes
    theirs = {"transform": inputs["transform"]}
    theirs |= MODALITIES.get(inputs["kind"], Modality).inherit(inputs, folder.path, own, config.explicit)
    lacking = [name for name in theirs if name not in own and not takes(name)]
    if foreign_targets(inputs["transform"]) and own["transform"] is None:
        lacking.insert(0, "transform")
    if lacking:
        described = " ".join(f"dataset.{name}={as_typed(theirs.pop(name))}" for name in lacking)
        warnings.warn(
            f"The first weights were trained with {described}, which this run does not take over.", stacklevel=2
        )
    flip = {"evaluation.flip": True} if card["evaluation"]["flip"] else {}
    return {f"dataset.{name}": value for name, value in theirs.items()} | flip


def _describe_changes(before: Inherited, now: Inherited) -> str:
    """Describe the earlier values of the settings that differ. Paths may, as files' digests are checked."""
    keys = [key for key in before | now if before.get(key) != now.get(key)]
    return _describe({key: before.get(key) for key in keys if not is_location(key, before.get(key) or now.get(key))})


def _describe(settings: Inherited) -> str:
    def show(value: Any) -> str:
        return str(value.get("_target_", "{...}")) if isinstance(value, Mapping) else as_typed(value)

    hidden = ("model._target_", "model.architecture")
    return " ".join(f"{key}={show(value)}" for key, value in settings.items() if key not in hidden)
