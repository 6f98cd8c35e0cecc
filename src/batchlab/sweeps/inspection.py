"""Showing what every sampler would do with the training labels, for `batchlab inspect`."""

import json
import re
import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import cast

import numpy as np

from batchlab.builders.data import build_training_labels
from batchlab.builders.relations import relations_of
from batchlab.builders.sampler import build_sampler
from batchlab.config.auto import resolve_model, resolve_training
from batchlab.config.compose import compose, config_groups, plain_values, read_choices
from batchlab.config.overrides import explain_override_errors
from batchlab.config.quoting import quote_paths, quote_value
from batchlab.config.validate import Config
from batchlab.data.cache.folder import release_folders
from batchlab.data.corpus import Items
from batchlab.errors import UserError
from batchlab.report.inspection import Inspection, draw_batches, print_table
from batchlab.samplers.diagnostics import first_blocks, tally
from batchlab.samplers.steps import adapts
from batchlab.system.files import write_atomically
from batchlab.system.outputs import guard_outputs

INSPECTION_FORMAT = 1
PICTURED_BATCHES = 12


def inspect_samplers(overrides: Sequence[str], config_dir: Path | None = None, force: bool = False) -> None:
    """Print a table of all samplers, and write its figures and a picture of the batches into `hydra.run.dir`."""
    chosen, configs, folder = _compose_configs(quote_paths(overrides), config_dir)
    picture, figures = folder / "batches.png", folder / "samplers.json"
    try:
        with guard_outputs("inspect", [picture, figures], force=force):
            _inspect(chosen, configs, picture, figures)
    finally:
        release_folders()
    print(f"Saved {picture}, and the figures beside it in {figures.name}")


def _inspect(chosen: Config, configs: Mapping[str, Config | UserError], picture: Path, figures: Path) -> None:
    items = build_training_labels(chosen)
    if items is None:
        raise UserError("There is no training data to sample from. Set dataset.root=FOLDER.")
    items = items.with_variants()
    chosen = _resolve(chosen, items)
    steps = _count_steps(chosen, items)

    results: dict[str, Inspection | None] = {}
    notes: dict[str, list[str]] = {}
    for name, config in configs.items():
        if isinstance(config, Config) and items.relation not in relations_of(config.component("sampler")):
            continue
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            results[name], remarks = _inspect_one(name, config, items, steps)
        notes[name] = [*(str(warning.message) for warning in caught), *remarks]
    served = {name: inspected for name, inspected in results.items() if inspected}
    if not served:
        print_table(results, notes)
        raise UserError("No sampler can serve with these settings. Each one's reason is above.")

    sizes = {_resolve(cast(Config, configs[name]), items).run.batch_size for name in served}
    batch_size = " or ".join(map(str, sorted(sizes)))
    if items.relation == "classes":
        print(f"{len(items):,} training items in {len(items.classes):,} classes; {steps:,} steps of {batch_size} items")
    else:
        print(f"{items.summary()}; {steps:,} steps of {batch_size} pairs. Below, each query counts as a class")
    print_table(results, notes)
    picture.parent.mkdir(parents=True, exist_ok=True)
    superclasses = None
    if items.superclasses is not None:
        superclasses = items.superclasses[np.unique(items.labels, return_index=True)[1]]
    draw_batches(served, items.class_sizes, superclasses, picture)
    stored = {
        name: {"figures": inspected and inspected.figures, "notes": notes[name]} for name, inspected in results.items()
    }
    write_atomically(figures, json.dumps({"format": INSPECTION_FORMAT, "samplers": stored}, indent=2) + "\n")


def _compose_configs(
    overrides: Sequence[str], config_dir: Path | None = None
) -> tuple[Config, dict[str, Config | UserError], Path]:
    """Return the config as typed, the config or the error for each sampler, and the output folder.

    A `sampler.KEY` goes to the sampler that was chosen, and to every other that has that key.
    """
    names = [name for name in config_groups()["sampler"] if name != "auto"]
    if config_dir is not None:
        if not config_dir.is_dir():
            raise UserError(f"--config-dir {config_dir} is not a folder. Name one that holds sampler/NAME.yaml.")
        names += sorted(file.stem for file in config_dir.glob("sampler/*.yaml"))
        overrides = [*overrides, f"hydra.searchpath=[{quote_value(f'file://{config_dir.absolute()}')}]"]
    options = {word: found[1] for word in overrides if (found := re.match(r"\+*sampler\.(\w+)", word))}
    common = [word for word in overrides if word not in options and not word.startswith("sampler=")]

    once = cache(lambda *words: compose(words))

    def configure(words: Sequence[str]) -> Config:
        hydra_config = once(*words)
        return Config(plain_values(hydra_config), read_choices(hydra_config.hydra), words)

    with explain_override_errors(overrides):
        base = once(*(word for word in overrides if word not in options))
        chosen = base.hydra.runtime.choices.sampler
        keys = {name: once(*common, f"sampler={name}").sampler for name in [*names, chosen]}
        # An option that no sampler has goes to the chosen one, to be refused or added there.
        unclaimed = [word for word, key in options.items() if not any(key in known for known in keys.values())]
        configs: dict[str, Config | UserError] = {}
        for name, known in keys.items():
            own = [word for word, key in options.items() if key in known or (name == chosen and word in unclaimed)]
            try:
                configs[name] = configure([*common, f"sampler={name}", *own])
            except UserError as error:
                if name == chosen:
                    raise
                configs[name] = error
    return cast(Config, configs[chosen]), {name: configs[name] for name in names}, Path(base.hydra.run.dir).absolute()


def _resolve(config: Config, items: Items) -> Config:
    return resolve_training(resolve_model(config, items.source.modality), items)


def _count_steps(config: Config, items: Items) -> int:
    """Return the number of steps that training with the chosen sampler would take. Every sampler gets as many."""
    if config.trainer.epochs:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The table shows them.
            return config.trainer.epochs * len(build_sampler(config, items))
    if config.trainer.minutes:
        raise UserError("inspect trains nothing, so it can't time trainer.minutes. Use trainer.steps=600.")
    if not config.trainer.steps:
        raise UserError("A budget of 0 leaves no batches to inspect. Use trainer.steps=100 or more.")
    return int(config.trainer.steps)


def _inspect_one(
    name: str, config: Config | UserError, items: Items, steps: int
) -> tuple[Inspection | None, list[str]]:
    try:
        if isinstance(config, UserError):
            raise config
        sampler = build_sampler(_resolve(config, items), items)
        counts = tally(sampler, items.labels, steps, items.recordings)
    except UserError as error:
        return None, [f"can't serve. {str(error).removeprefix(f'sampler={name}: ')}"]
    blocks = first_blocks(sampler, min(steps, PICTURED_BATCHES))
    batches = [items.labels[batch] for _, block in blocks for batch in block]
    adaptive = ["Shown as it starts. In training, the model decides which classes come together."]
    return Inspection(counts.figures(), batches, counts.class_draws), adaptive if adapts(sampler) else []
