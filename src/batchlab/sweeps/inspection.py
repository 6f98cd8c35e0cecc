"""`batchlab inspect`: what every sampler would do with the training labels."""

import json
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from batchlab.builders.data import batch_sizes, build_sampler, build_splits
from batchlab.config.overrides import sampler_configs
from batchlab.config.validate import Config
from batchlab.data.corpus import Items
from batchlab.errors import UserError
from batchlab.report.inspection import Inspected, draw_batches, print_table
from batchlab.samplers.diagnostics import first_blocks, tally
from batchlab.system.files import write_whole

INSPECTION_FORMAT = 1
PICTURED_BATCHES = 12


def inspect(overrides: Sequence[str], config_dir: Path | None = None) -> None:
    """Print the table, and write it and the picture where a run's folder would be."""
    chosen, configs, folder = sampler_configs(overrides, config_dir)
    items = build_splits(chosen).train
    if items is None:
        raise UserError("There is no training data to sample from. Set dataset.root=FOLDER.")
    items = items.with_variants()
    steps = _steps(chosen, items)

    results: dict[str, Inspected | None] = {}
    notes: dict[str, list[str]] = {}
    for name, config in configs.items():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            results[name], remarks = _inspect_one(name, config, items, steps)
        notes[name] = [*(str(warning.message) for warning in caught), *remarks]
    served = {name: inspected for name, inspected in results.items() if inspected}
    if not served:
        print_table(results, notes)
        raise UserError("No sampler can serve with these settings. Each one's reason is above.")

    batch_size = batch_sizes(chosen, items)[0]
    print(f"{len(items):,} training items in {len(items.classes):,} classes; {steps:,} steps of {batch_size} items")
    print_table(results, notes)
    folder.mkdir(parents=True, exist_ok=True)
    superclasses = None
    if items.superclasses is not None:
        superclasses = items.superclasses[np.unique(items.labels, return_index=True)[1]]
    draw_batches(served, items.class_sizes, superclasses, folder / "batches.png")
    stored = {
        name: {"figures": inspected and inspected.figures, "notes": notes[name]} for name, inspected in results.items()
    }
    write_whole(
        folder / "samplers.json", json.dumps({"format": INSPECTION_FORMAT, "samplers": stored}, indent=2) + "\n"
    )
    print(f"Saved {folder / 'batches.png'}, and the figures beside it in samplers.json")


def _steps(config: Config, items: Items) -> int:
    """Every sampler gets the steps that training with the chosen one would take."""
    if config.trainer.epochs:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are shown with its row.
            return config.trainer.epochs * len(build_sampler(config, items))
    if not config.trainer.steps:
        raise UserError("A budget of 0 leaves no batches to inspect. Use trainer.steps=100 or more.")
    return config.trainer.steps


def _inspect_one(name: str, config: Config | UserError, items: Items, steps: int) -> tuple[Inspected | None, list[str]]:
    try:
        if isinstance(config, UserError):
            raise config
        sampler = build_sampler(config, items)
        counts = tally(sampler, items.labels, steps)
    except UserError as error:
        return None, [f"can't serve. {str(error).removeprefix(f'sampler={name}: ')}"]
    blocks = first_blocks(sampler, min(steps, PICTURED_BATCHES))
    batches = [items.labels[batch] for _, block in blocks for batch in block]
    adaptive = ["Shown as it starts. In training, the model decides which classes meet."]
    return Inspected(counts.figures(), batches, counts.class_draws), adaptive if hasattr(sampler, "observe") else []
