"""Any loss and miner of pytorch-metric-learning, which is imported only here."""

import inspect
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import torch
from torch import nn

from batchlab.errors import UserError, closest
from batchlab.losses.needs import Needs
from batchlab.options.checking import check_options, rejects_options
from batchlab.options.signatures import parameters


class PMLLoss(nn.Module):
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
    ) -> None:
        super().__init__()
        from pytorch_metric_learning import losses, miners

        if miner is None and miner_options:
            raise UserError("miner_options has no miner to go to. Name one, such as miner=MultiSimilarityMiner.")
        sizes = {"num_classes": num_classes, "embedding_size": embedding_dim}
        self.loss = _build(_find(losses, "name", name), "loss.options", options or {}, sizes)
        self.miner = None
        if miner is not None:
            self.miner = _build(_find(miners, "miner", miner), "loss.miner_options", miner_options or {}, {})
        has_proxies = "num_classes" in parameters(type(self.loss))[0]
        self.needs = Needs() if has_proxies else Needs(classes=2, paired_classes=1)

    def forward(self, embeddings: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        if self.miner is None:
            return self.loss(embeddings, labels)
        return self.loss(embeddings, labels, self.miner(embeddings, labels))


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
