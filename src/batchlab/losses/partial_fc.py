"""The margin losses of face recognition, over class centres that may be sampled and divided among ranks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import distributed, nn
from torch.nn import functional as F

from batchlab.errors import number_in, positive
from batchlab.losses.classification import Cosines, MarginClassifier

ROW_WISE_OPTIMIZERS = (torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW)
"""The optimisers whose state has the parameter's shape and starts at 0, so that some rows can take a step alone."""
SPARSE_DEVICES = ("cpu", "cuda")
"""The devices with sparse tensors. MPS has none in torch 2.6."""


class PartialFC(MarginClassifier, ABC):
    """A cosine classifier with a margin on each item's own class (An et al., 2022).

    Args:
        sample_rate: The share of the centres that a step uses: those of the batch's classes, and others at random.
            It uses no fewer than the batch has items.

    Attributes:
        sparse: True if only the sampled centres take a step. Their gradient is then a sparse tensor, as with
            `nn.Embedding`, on the devices that have those.
    """

    sparse = False
    _sampled: torch.Tensor | None = None

    def __init__(self, embedding_dim: int, num_classes: int, margin: float, scale: float, sample_rate: float) -> None:
        super().__init__()
        self.margin, self.scale = number_in("margin", margin, 0, 2, example=0.4), positive("scale", scale, example=64)
        self.sample_rate = number_in("sample_rate", sample_rate, 1e-6, 1, example=0.1)
        self.num_classes, self.own_classes, self._divided = num_classes, range(num_classes), False
        self.weight = nn.Parameter(torch.empty(num_classes, embedding_dim).normal_(std=0.01))

    def set_optimizer_class(self, kind: Any) -> None:
        self.sparse = kind in ROW_WISE_OPTIMIZERS

    def keep_only(self, classes: range) -> None:
        """Drop the other ranks' centres. Every rank must then call the loss with the same batch and random seed."""
        self.own_classes, self._divided = classes, True
        self.weight = nn.Parameter(self.weight.detach()[classes.start : classes.stop].clone())

    @contextmanager
    def around_optimizer_step(self, optimizer: torch.optim.Optimizer) -> Iterator[None]:
        """Show the optimiser only the sampled centres, so that a step's cost does not grow with the rest."""
        weight, gradient, rows = self.weight, self.weight.grad, self._sampled
        if gradient is None or rows is None or not self.sparse:
            yield
            return
        if gradient.is_sparse:  # No row is there twice, and coalescing would copy them all.
            rows, gradient = gradient._indices()[0], gradient._values()
        else:
            gradient = gradient.index_select(0, rows)
        whole, state = weight.data, optimizer.state[weight]
        moments = {name: value for name, value in state.items() if _is_matrix(value)}
        state.update({name: value.index_select(0, rows) for name, value in moments.items()})
        weight.grad, weight.data = None, whole.index_select(0, rows)
        weight.grad = gradient
        try:
            yield
        finally:
            weight.grad, weight.data = None, whole.index_copy_(0, rows, weight.data)
            for name, value in state.items():
                if _is_matrix(value):
                    moment = moments[name] if name in moments else torch.zeros_like(whole)
                    state[name] = moment.index_copy_(0, rows, value)

    def forward(self, embeddings: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        if self._divided:
            embeddings = _SummedGradient.apply(embeddings)
        centres, columns = self._centres(labels)
        rows = torch.arange(len(labels), device=labels.device)
        if self._divided:
            rows = rows[(labels >= self.own_classes.start) & (labels < self.own_classes.stop)]
        cells = rows, columns[rows]

        logits = Cosines.apply(self.scale * F.normalize(embeddings), centres)
        own = self.scale * self._with_margin(logits[cells] / self.scale, embeddings.detach(), rows)
        logits = logits.index_put(cells, own)
        if not self._divided:
            return F.cross_entropy(logits, columns)
        by_rank = _gather(torch.stack([logits.logsumexp(dim=1), own.new_zeros(len(labels)).index_put((rows,), own)]))
        return (by_rank[:, 0].logsumexp(dim=0) - by_rank[:, 1].sum(dim=0)).mean()

    @abstractmethod
    def _with_margin(self, cos: torch.Tensor, embeddings: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        """Apply the margin to `cos`, the cosines of these `rows` of `embeddings` with their own centres."""

    def _centres(self, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return this rank's centres for this step, and each label's position among them."""
        first, count = self.own_classes.start, max(int(self.sample_rate * self.num_classes), len(labels))
        if count >= self.num_classes:
            self._sampled = None
            return self.weight, labels - first
        # One draw over all classes, so that the number of ranks changes nothing.
        lots = torch.rand(self.num_classes, device=labels.device).index_fill_(0, labels, 2)
        drawn = lots.topk(count, sorted=False).indices.sort().values
        if self._divided:
            drawn = drawn[(drawn >= first) & (drawn < self.own_classes.stop)]
        self._sampled, sparse = drawn - first, self.sparse and labels.device.type in SPARSE_DEVICES
        return F.embedding(self._sampled, self.weight, sparse=sparse), torch.searchsorted(drawn, labels)


class CosFaceLoss(PartialFC):
    """CosFace: `scale * (cos - margin)` for the item's class (Wang et al., 2018), with insightface's settings."""

    def __init__(
        self, embedding_dim: int, num_classes: int, margin: float = 0.4, scale: float = 64.0, sample_rate: float = 1.0
    ) -> None:
        super().__init__(embedding_dim, num_classes, margin, scale, sample_rate)

    def _with_margin(self, cos: torch.Tensor, embeddings: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        return cos - self.margin


class ArcFaceLoss(PartialFC):
    """ArcFace: `scale * cos(angle + margin)` for the item's class (Deng et al., 2019), as insightface trains it.

    Unlike `AAMSoftmaxLoss`, it has no special case past pi, and the margin takes no part in the gradient.
    """

    def __init__(
        self, embedding_dim: int, num_classes: int, margin: float = 0.5, scale: float = 64.0, sample_rate: float = 1.0
    ) -> None:
        super().__init__(embedding_dim, num_classes, margin, scale, sample_rate)

    def _with_margin(self, cos: torch.Tensor, embeddings: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        return cos + ((cos.clamp(-1, 1).acos() + self.margin).cos() - cos).detach()


class AdaFaceLoss(PartialFC):
    """A margin that follows the embedding's length, which stands for the image's quality (Kim et al., 2022).

    Args:
        concentration: The paper's h. It multiplies a length's distance from the mean, in standard deviations.
        momentum: The weight of each batch in the running mean and deviation of the lengths.
    """

    EPSILON = 1e-3
    lengths: torch.Tensor

    def __init__(
        self,
        embedding_dim: int,
        num_classes: int,
        margin: float = 0.4,
        scale: float = 64.0,
        sample_rate: float = 1.0,
        concentration: float = 0.333,
        momentum: float = 0.01,
    ) -> None:
        super().__init__(embedding_dim, num_classes, margin, scale, sample_rate)
        self.concentration = number_in("concentration", concentration, 0, example=0.333)
        self.momentum = number_in("momentum", momentum, 0, 1, example=0.01)
        self.register_buffer("lengths", torch.tensor([100.0, 20.0]))  # The authors' first deviation and mean.

    def _with_margin(self, cos: torch.Tensor, embeddings: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        lengths, tiny = embeddings.float().norm(dim=1).clamp(self.EPSILON, 100), self.EPSILON
        if self.training and len(lengths) > 1:
            self.lengths.lerp_(torch.stack(torch.std_mean(lengths)), self.momentum)
        deviation, mean = self.lengths
        quality = (self.concentration * (lengths[rows] - mean) / (deviation + tiny)).clamp(-1, 1)
        angle = cos.clamp(tiny - 1, 1 - tiny).acos() - self.margin * quality
        return angle.clamp(tiny, math.pi - tiny).cos() - self.margin * (1 + quality)


class _SummedGradient(torch.autograd.Function):
    """An identity whose gradient is summed over the ranks, each of which has the part from its own centres."""

    @staticmethod
    def forward(ctx: Any, embeddings: torch.Tensor) -> torch.Tensor:
        return embeddings.view_as(embeddings)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> torch.Tensor:
        distributed.all_reduce(summed := gradient.clone(memory_format=torch.contiguous_format))
        return summed


def _gather(own: torch.Tensor) -> torch.Tensor:
    """Stack every rank's tensor as [ranks, ...], with a gradient for this rank's own."""
    shares = [torch.empty_like(own) for _ in range(distributed.get_world_size())]
    distributed.all_gather(shares, own.detach())
    shares[distributed.get_rank()] = own
    return torch.stack(shares)


def _is_matrix(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.ndim == 2
