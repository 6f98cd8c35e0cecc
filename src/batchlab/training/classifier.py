"""Starting the loss's classifier from the one that was trained with `model.weights`."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from batchlab.class_names import text_digests
from batchlab.data.corpus import Items
from batchlab.errors import UserError
from batchlab.models.weights import loss_tensors, weights_file
from batchlab.runs.folder import RunFolder, read_json
from batchlab.runs.lineage import Lineage
from batchlab.runs.record import RunRecord
from batchlab.training.checkpoints import read_checkpoint

log = logging.getLogger(__name__)

WESPEAKER_VARIANTS = ("", "@0.9", "@1.1")
Tensors = Mapping[str, torch.Tensor]


class Classifier(NamedTuple):
    """Views of a loss's `weight`, as [classes, dimensions], and of its `bias`, as [classes]."""

    weight: torch.Tensor
    bias: torch.Tensor | None


class SavedLoss(NamedTuple):
    """A loss's tensors, and the `text_digests` of each list of classes that their rows may stand for."""

    tensors: Tensors
    class_lists: list[np.ndarray]
    remark: str = ""


@torch.no_grad()
def keep_classifier(loss: nn.Module, weights: str, train: Items, classes: list[str], dimensions: int) -> None:
    """Copy the saved classifier's rows into the loss, by class name. `classes` are those of all variants of `train`."""
    if (own := _find_classifier(dict(loss.named_parameters()), len(classes), dimensions)) is None:
        return
    try:
        stored = _read_saved_loss(weights_file(weights), train)
    except (OSError, ValueError, KeyError) as error:
        log.warning(f"The classifier of the first weights can't be read, so it starts anew.\n  {weights}: {error}")
        return
    found = ((names, _find_classifier(stored.tensors, len(names), dimensions)) for names in stored.class_lists)
    names, earlier = next(((names, earlier) for names, earlier in found if earlier is not None), (np.zeros(0), None))
    rows, digests = {name: row for row, name in enumerate(names.tolist())}, text_digests(classes).tolist()
    kept = [place for place, name in enumerate(digests) if name in rows]
    if earlier is None or not kept:
        log.info(f"{weights} has no classifier for these {len(classes):,} classes, so it starts anew.")
        return
    for mine, theirs in zip(own, earlier, strict=True):
        if mine is not None and theirs is not None:
            mine[kept] = theirs[[rows[digests[place]] for place in kept]].to(mine.dtype)
    rest = " The others start anew." * (len(kept) < len(classes))
    log.info(
        f"Kept the classifier of {weights} for {len(kept):,} of the {len(classes):,} classes.{rest}{stored.remark}"
    )


def _read_saved_loss(path: Path, train: Items) -> SavedLoss:
    folder, variants = RunFolder.of_weights(path), train.source.modality.variants
    if folder is None:
        names = sorted(map(str, train.classes.tolist()))  # Both toolkits number the speakers so.
        lists = [[name + suffix for suffix in suffixes for name in names] for suffixes in ([""], WESPEAKER_VARIANTS)]
        remark = " It names none, so they are taken to be the same, in sorted order."
        return SavedLoss(loss_tensors(path), list(map(text_digests, lists)), remark)
    if (checkpoint := read_checkpoint(folder)[0]) is None:
        raise UserError("it is kept in checkpoint.pt, and the run has none.")
    classes, metrics = read_json(folder.card)["classes"], RunRecord(folder.path).metrics
    lists = [
        list(map(str, classes)) if list(suffixes) == [""] else sorted(f"{c}{s}" for s in suffixes for c in classes)
        for suffixes in ([variants, [""]] if metrics.variants is None else [metrics.variants])
    ]
    later = f" It is that of step {checkpoint['step']:,}, and the weights are earlier."
    lineage = Lineage.read(folder)
    class_lists = list(map(text_digests, lists)) if lineage is None else [lineage.classifier_rows]
    return SavedLoss(checkpoint["loss"], class_lists, later * (checkpoint["step"] != metrics.best_step))


def _find_classifier(tensors: Tensors, classes: int, dimensions: int) -> Classifier | None:
    """Return the first classifier of this size. voxceleb_trainer's and PML's `W` has a column for each class."""
    for name, tensor in tensors.items():
        if isinstance(tensor, torch.Tensor) and tensor.ndim == 2 and name.endswith(("weight", "W", "proxies")):
            weight = tensor.T if name.endswith("W") else tensor
            if weight.shape == (classes, dimensions):
                return Classifier(weight, tensors.get(name.removesuffix("weight") + "bias"))
    return None
