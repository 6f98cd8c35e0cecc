"""Loading a finished run's model, with the modality that prepares its items."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch

from batchlab.builders.network import build_network
from batchlab.compute.devices import Compute
from batchlab.config.components import instantiate, locate
from batchlab.config.trust import foreign_targets, require_trust
from batchlab.data.loader import Loader, preserve_global_generators
from batchlab.data.modality import Modality, restore_modality
from batchlab.evaluation.model_card import ModelCard, reading_card
from batchlab.models.weights import load_weights
from batchlab.runs.environment import reveal
from batchlab.runs.folder import RunFolder


class LoadedRun(NamedTuple):
    """A finished run, ready to embed. `trust` lets its settings run code from outside batchlab."""

    folder: RunFolder
    card: ModelCard
    modality: Modality
    loader: Loader
    network: torch.nn.Module
    compute: Compute
    trust: bool


def load_run(path: Path, device: str, trust: bool, options: Mapping[str, Any]) -> LoadedRun:
    """Load the run in a folder. `options` change how its modality reads items, such as `align`."""
    card = ModelCard.read(folder := RunFolder(path))
    if not trust:
        require_trust(foreign_targets([card.model, card.inputs]), path)
    compute = Compute.choose(device, "fp32")
    with preserve_global_generators():
        if "_target_" in card.inputs:  # Importing the class registers it.
            locate("modality", card.inputs["_target_"])
        with reading_card(folder):
            modality = restore_modality(card.inputs, path, options)
        network = build_network(card.model, None, card.inputs["shape"], download=False)
        loader = Loader(transform=instantiate("dataset.transform", reveal(card.inputs["transform"])))
    load_weights(network, folder.weights)
    return LoadedRun(folder, card, modality, loader, compute.place(network).eval(), compute, trust)
