"""Any loss and miner of pytorch-metric-learning, which is imported only here."""

import inspect
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import torch
from torch import nn

from batchlab.errors import UserError, closest
from batchlab.losses.memory import PairLoss, References
from batchlab.losses.needs import Needs
from batchlab.options.checking import check_options, rejects_options
from batchlab.options.signatures import parameters

UNREGISTERED = ("queue_idx", "has_been_filled", "hist_")
WITHOUT_LABELS = ("ManifoldLoss", "SelfSupervisedLoss", "VICRegLoss")


class PMLLoss(PairLoss):
    """A class of `pytorch_metric_learning.losses` by name, optionally fed by one of its `miners`.

    Args:
        options: The loss's own arguments. `num_classes` and `embedding_size` are filled in.
        miner_options: The miner's own arguments.
    """

    def __init__(
        self,
        name: str,
        embedding_dim: int,
        num_classes: int,
        options: Mapping[str, Any] | None = None,
        miner: str | None = None,
        miner_options: Mapping[str, Any] | None = None,
        memory: int = 0,
        memory_warmup: int = 0,
        memory_align: bool = True,
    ) -> None:
        super().__init__(memory, memory_warmup, memory_align)
        from pytorch_metric_learning import losses, miners

        if miner is None and miner_options:
            raise UserError("miner_options has no miner to go to. Name one, such as miner=MultiSimilarityMiner.")
        if name in WITHOUT_LABELS:
            raise UserError(
                f"name={name} learns without labels, and batchlab gives a loss labelled batches. Try name=NTXentLoss."
            )
        if memory and name not in (suitable := losses.CrossBatchMemory.supported_losses()):
            raise UserError(
                f"name={name} can't compare a batch with a memory. Use memory=0, or one of {', '.join(suitable)}."
            )
        sizes = {"num_classes": num_classes, "embedding_size": embedding_dim}
        self.loss = _build(_find(losses, "name", name), "loss.options", options or {}, sizes)
        self.miner = None
        if miner is not None:
            self.miner = _build(_find(miners, "miner", miner), "loss.miner_options", miner_options or {}, {})
        has_proxies = "num_classes" in parameters(type(self.loss))[0]
        self.needs = Needs() if has_proxies else Needs(classes=2, paired_classes=1)

    def _against(self, embeddings: torch.Tensor, labels: torch.Tensor, references: References) -> torch.Tensor:
        if hasattr(self.loss, "hist_"):  # DynamicSoftMarginLoss keeps the last step's graph in it.
            self.loss.hist_ = self.loss.hist_.detach()
        if references.from_memory:
            return self._against_memory(embeddings, labels, references)
        if self.miner is None:
            return self.loss(embeddings, labels)
        return self.loss(embeddings, labels, self.miner(embeddings, labels))

    def _against_memory(self, embeddings: torch.Tensor, labels: torch.Tensor, references: References) -> torch.Tensor:
        from pytorch_metric_learning.utils.loss_and_miner_utils import get_all_pairs_indices, remove_self_comparisons

        others, their_labels = references.embeddings, torch.cat([labels, references.stored_labels])
        if self.miner is None:
            tuples = get_all_pairs_indices(labels, their_labels)
        else:
            tuples = self.miner(embeddings, labels, others, their_labels)
        tuples = remove_self_comparisons(tuples, torch.arange(len(labels), device=labels.device), len(others))
        return self.loss(embeddings, labels, tuples, others, their_labels)


def unregistered_state(loss: nn.Module) -> dict[str, dict[str, Any]]:
    """Return what the loss's PML modules keep outside `state_dict`, such as the position in a memory's queue."""
    return {
        name: {key: getattr(module, key) for key in UNREGISTERED if hasattr(module, key)}
        for name, module in loss.named_modules()
        if any(kind.__module__.startswith("pytorch_metric_learning.") for kind in type(module).__mro__)
        and any(hasattr(module, key) for key in UNREGISTERED)
    }


def load_unregistered_state(loss: nn.Module, stored: Mapping[str, Mapping[str, Any]]) -> None:
    for name, values in stored.items():
        for key, value in values.items():
            setattr(loss.get_submodule(name), key, value)


def _find(module: ModuleType, option: str, name: str) -> type:
    known = dict(inspect.getmembers(module, inspect.isclass))
    if name not in known:
        example = closest(name, known) or ("TripletMarginLoss" if option == "name" else "BatchHardMiner")
        raise UserError(f"{option}={name} is not in {module.__name__}. Try {option}={example}.")
    return known[name]


def _build(kind: type, key: str, options: Mapping[str, Any], sizes: Mapping[str, int]) -> Any:
    wanted = {name: size for name, size in sizes.items() if name in parameters(kind)[0]}
    check_options(kind, options, key, supplied=wanted)
    try:
        return kind(**{**wanted, **options})
    except Exception as error:
        if not rejects_options(error):
            raise
        raise UserError(f"{kind.__name__} refuses {key}={dict(options)}: {error}") from error
