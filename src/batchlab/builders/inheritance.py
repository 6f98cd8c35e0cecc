"""The settings that a run takes over from the one that `model.weights` names: its model and its framing."""

import logging
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from batchlab.config.compose import choice_values, config_groups
from batchlab.config.trust import foreign_targets
from batchlab.config.validate import Config
from batchlab.errors import UserError, first_few
from batchlab.models.weights import weights_file
from batchlab.options.settings import common_defaults
from batchlab.options.wording import as_typed
from batchlab.runs.folder import RunFolder, read_json
from batchlab.runs.identity import flatten

log = logging.getLogger(__name__)

ADAPTER = "batchlab.models.Adapter"
OF_TRAINING = ("weights", "backbone_lr_factor", "freeze_batch_norm")
"""Keys of `model` that say how it is trained, and not what it is."""
NEUTRAL = {"zoom": 1, "crop_size": None, "fit_ink": False}
"""What a dataset does that has no such key."""
Settings = dict[str, Any]
"""By key. That of a group, `model`, has its choice."""


def settings_to_inherit(config: Config, earlier: Mapping[str, Any] | None) -> Settings | None:
    """None unless the weights are a run's.

    Args:
        earlier: The metrics.json of this run, if it has begun. It then keeps what it took at its start.
    """
    stored = None if earlier is None else earlier.get("inherited")
    if (folder := _run_of_the_weights(config)) is None or (earlier is not None and stored is None):
        return stored
    try:
        card = read_json(folder.card)
        wanted = _of_the_model(config, card["model"], folder) | _of_the_inputs(config, card, folder)
    except (OSError, ValueError, KeyError, TypeError) as error:
        if isinstance(error, UserError):
            raise
        raise UserError(f"model.weights: {folder.card} can't be used ({error}). Copy that run again.") from error
    own, on_purpose = _settings_of(config), _set_on_purpose(config)
    different = {key: value for key, value in wanted.items() if key not in own or own[key] != value}
    taken = {key: value for key, value in different.items() if key not in on_purpose}
    if "model._target_" in taken:  # The section is made anew, and keeps what the two have in common.
        taken |= {key: own[key] for key in wanted if key not in different and key.startswith("model.")}
    if stored is not None and (changed := _changed(own | stored, own | taken)):
        raise UserError(
            f"This folder holds a run with {changed}. Give it the same command, or choose another folder with "
            "hydra.run.dir=FOLDER."
        )
    if shown := _described({key: value for key, value in taken.items() if key in different}):
        log.info(f"From {folder.path}: {shown}")
    if kept := {key: value for key, value in different.items() if key not in taken}:
        warnings.warn(
            f"The first weights were trained with {_described(kept)}, and this run sets "
            f"{_described({key: own[key] for key in kept})}. They may do worse so.",
            stacklevel=2,
        )
    return taken


def with_inherited(config: Config, settings: Settings | None) -> Config:
    if not settings:
        return config
    values = config.values
    if "model._target_" in settings:
        kept = {*common_defaults()["model"], *(key.removeprefix("model.") for key in _set_on_purpose(config))}
        values["model"] = {name: value for name, value in values["model"].items() if name in kept}
    for key, value in settings.items():
        if "." in key:
            section, name = key.split(".")
            values[section][name] = value
    return config.changed(values, {key: value for key, value in settings.items() if "." not in key})


def _run_of_the_weights(config: Config) -> RunFolder | None:
    weights = config.model.weights
    return None if weights is None else RunFolder.of_weights(weights_file(weights).absolute())


def _of_the_model(config: Config, stored: Mapping[str, Any], folder: RunFolder) -> Settings:
    own, theirs = config.values["model"], {name: value for name, value in stored.items() if name not in OF_TRAINING}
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
    if own.get("name", "auto") not in ("auto", theirs.get("name")) and "model.name" in _set_on_purpose(config):
        theirs.pop("architecture", None)  # It would stand in for that name.
    choice = {"model": _choice_of(folder, theirs["_target_"])} if config.is_auto("model") else {}
    return choice | {f"model.{name}": value for name, value in theirs.items()}


def _choice_of(folder: RunFolder, target: str) -> str:
    with suppress(OSError, ValueError, KeyError):
        return str(read_json(folder.metrics_file)["choices"]["model"])
    return target.rpartition(".")[2]


def _of_the_inputs(config: Config, card: Mapping[str, Any], folder: RunFolder) -> Settings:
    inputs, own = card["inputs"], config.values["dataset"]
    theirs = {"transform": inputs["transform"]}
    if (framing := inputs["framing"]) is not None:
        theirs |= {name: framing[name] for name in ("image_size", *NEUTRAL)} | {"channels": inputs["shape"][0]}
        size, window = framing["image_size"], framing["crop_size"]
        theirs["image_size"] = _as_written(size, own.get("image_size"))
        theirs["crop_size"] = None if window == size else _as_written(window, own.get("crop_size"))
        if "detector_sha256" in (alignment := inputs.get("alignment") or {}) or not alignment:
            theirs["align"] = bool(alignment)
        if theirs.get("align") and (own["align"] or "dataset.align" not in _set_on_purpose(config)):
            theirs["detector"] = own["detector"] or str(folder.detector)
    if inputs["crop_frames"] is not None:
        theirs |= {"crop_frames": inputs["crop_frames"], "vad": inputs.get("vad", False)}
    if foreign_targets(inputs["transform"]) and own["transform"] is None:
        lacking = {"transform": theirs.pop("transform")}
    else:
        lacking = {}
    takes = config.component("dataset").takes
    if not takes("image_size"):  # Arrays are used as they are.
        theirs = {name: value for name, value in theirs.items() if name not in ("align", "detector")}
    for name in [name for name in theirs if name not in common_defaults()["dataset"] and not takes(name)]:
        if (value := theirs.pop(name)) != NEUTRAL.get(name, value):
            lacking[name] = value
    if lacking:
        described = " ".join(f"dataset.{name}={as_typed(value)}" for name, value in lacking.items())
        warnings.warn(
            f"The first weights were trained with {described}, which this run does not take over.", stacklevel=2
        )
    flip = {"evaluation.flip": True} if card["evaluation"]["flip"] else {}
    return {f"dataset.{name}": value for name, value in theirs.items()} | flip


def _as_written(size: list[int], own: Any) -> Any:
    """A card has [height, width], where a config may have one side."""
    return size[0] if size[0] == size[1] and own != size else size


def _settings_of(config: Config) -> Settings:
    sections = {key: section for key, section in config.values.items() if isinstance(section, dict)}
    return {f"{key}.{name}": value for key, section in sections.items() for name, value in section.items()}


def _set_on_purpose(config: Config) -> set[str]:
    """The keys that were typed, that a recipe sets, or that a file of the user's has changed from our default."""
    keys = {word.lstrip("+").partition("=")[0] for word in config.overrides} - {"model"}
    defaults, groups = flatten(common_defaults()), config_groups()
    for group in ("dataset", "model"):
        if (choice := config.choices.get(group)) in groups[group]:
            defaults |= flatten({group: choice_values(group, choice)})
    if (recipe := config.choices.get("experiment")) in groups["experiment"]:
        keys |= flatten(choice_values("experiment", recipe)).keys()
    own = _settings_of(config)
    keys |= {key for key, value in own.items() if key not in defaults or defaults[key] != value}
    return keys & own.keys()


def _changed(before: Settings, now: Settings) -> str:
    keys = [key for key in before | now if before.get(key) != now.get(key) and key != "dataset.detector"]
    return _described({key: before.get(key) for key in keys})


def _described(settings: Settings) -> str:
    def shown(value: Any) -> str:
        return str(value.get("_target_", "{...}")) if isinstance(value, Mapping) else as_typed(value)

    hidden = ("model._target_", "model.architecture")
    return " ".join(f"{key}={shown(value)}" for key, value in settings.items() if key not in hidden)
