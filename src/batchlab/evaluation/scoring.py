"""The scores of pairs of embeddings.

Embeddings are [items, dimensions] and are compared by cosine, or they are [items, crops, dimensions] and are compared
by minus the mean distance between their crops, each of length 1.
"""

import numpy as np
import torch
from torch.nn import functional as F

from batchlab.data.corpus import Templates
from batchlab.evaluation.neighbours import TILE_SCORES

VECTORS_AT_A_TIME = 512
"""The number of vectors fetched at a time, which is small enough for the CPU's cache."""
PRODUCTS_PER_PAIR = 32
"""The most cosines per wanted pair at which one matrix product is quicker than fetching the pairs."""


def pair_scores(embeddings: torch.Tensor, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    if embeddings.ndim == 2 and len(embeddings) ** 2 <= min(TILE_SCORES, PRODUCTS_PER_PAIR * len(left)):
        unit = F.normalize(embeddings)
        return (unit @ unit.T).numpy().take(left.astype(np.int64, copy=False) * len(unit) + right)
    lengths, scores = embeddings.norm(dim=-1).clamp(min=1e-12), torch.empty(len(left))
    sides = torch.from_numpy(left), torch.from_numpy(right)
    size = -(-VECTORS_AT_A_TIME // lengths[0].numel())
    for a, b, out in zip(*(whole.split(size) for whole in (*sides, scores)), strict=True):
        first, second = embeddings.index_select(0, a), embeddings.index_select(0, b)
        if embeddings.ndim == 2:
            torch.sum(first.mul_(second), dim=1, out=out)
        else:
            out.copy_(_closeness(first @ second.mT / lengths[a, :, None] / lengths[b, None]).mean(dim=(1, 2)))
    return (scores / (lengths[sides[0]] * lengths[sides[1]]) if embeddings.ndim == 2 else scores).numpy()


class CrossScorer:
    """A scorer of any items against the `known` ones, which applies AS-norm if `top` is set."""

    def __init__(self, known: torch.Tensor, cohort: torch.Tensor | None, top: int | None) -> None:
        self._known = F.normalize(known, dim=-1)
        self._cohort = (cohort, top) if top and cohort is not None else None
        self._statistics = self._cohort and _cohort_statistics(known, *self._cohort)

    def __call__(self, queries: torch.Tensor) -> np.ndarray:
        """Return the scores, [queries, known]."""
        known, scores = self._known, torch.empty(len(queries), len(self._known))
        size = max(1, TILE_SCORES // (len(known) * known[0, ..., 0].numel() ** 2))
        for tile, out in zip(F.normalize(queries, dim=-1).split(size), scores.split(size), strict=True):
            if tile.ndim == 2:
                torch.mm(tile, known.T, out=out)
            else:
                out.copy_(_closeness(torch.einsum("acd,ked->akce", tile, known)).mean(dim=(2, 3)))
        if self._cohort is None or self._statistics is None:
            return scores.numpy()
        mean, deviation = _cohort_statistics(queries, *self._cohort)
        return _standardise(scores.numpy(), (mean[:, None], deviation[:, None]), self._statistics)


def as_norm(
    scores: np.ndarray, embeddings: torch.Tensor, left: np.ndarray, right: np.ndarray, cohort: torch.Tensor, top: int
) -> np.ndarray:
    """Apply adaptive symmetric normalisation (AS-norm) to the scores of pairs.

    Each score is standardised by the `top` cohort scores of each of its two items, and the two results are averaged.
    """
    mean, deviation = _cohort_statistics(embeddings, cohort, top)
    return _standardise(scores, (mean[left], deviation[left]), (mean[right], deviation[right]))


def _standardise(scores: np.ndarray, *sides: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    first, second = ((scores - mean) / deviation for mean, deviation in sides)
    return (first + second) / 2


def _cohort_statistics(embeddings: torch.Tensor, cohort: torch.Tensor, top: int) -> tuple[np.ndarray, np.ndarray]:
    # Crops are compared by distance, and a cosine near 1 leaves too few digits of that in single precision.
    precision = torch.float32 if embeddings.ndim == 2 else torch.float64
    cohort, tops = F.normalize(cohort.to(precision)), []
    for tile in embeddings.split(max(1, TILE_SCORES // (len(cohort) * embeddings[0, ..., 0].numel()))):
        cosines = F.normalize(tile.to(precision), dim=-1) @ cohort.T
        best = (cosines if tile.ndim == 2 else _closeness(cosines).mean(dim=1)).topk(top, sorted=False).values
        tops.append(torch.stack(torch.std_mean(best, dim=1, correction=0)))
    deviation, mean = torch.cat(tops, dim=1).float().numpy()
    return mean, np.maximum(deviation, 1e-6)


def pooled(embeddings: torch.Tensor, templates: Templates) -> torch.Tensor:
    """Pool embeddings into templates as IJB-C does: average them within each image or video, and sum those means.

    The embeddings keep their lengths, which are greater for clearer faces. Those of an enrolled model are normalised.
    """
    groups = np.unique(np.column_stack([templates.templates, templates.media]), axis=0, return_inverse=True)[1].ravel()
    shares = (templates.weights / np.bincount(groups)[groups]).astype(np.float32)
    vectors, sums = one_vector_each(embeddings), torch.zeros(templates.templates.max() + 1, embeddings.shape[-1])
    vectors = F.normalize(vectors) if templates.enrolled else vectors
    members = torch.from_numpy(templates.items).long(), torch.from_numpy(templates.templates), torch.from_numpy(shares)
    for items, owners, share in zip(*(column.split(VECTORS_AT_A_TIME) for column in members), strict=True):
        sums.index_add_(0, owners, vectors[items] * share[:, None])
    return sums


def one_vector_each(embeddings: torch.Tensor) -> torch.Tensor:
    """Return one vector per item: the mean direction of its crops, if it has any."""
    return F.normalize(embeddings, dim=2).mean(dim=1) if embeddings.ndim == 3 else embeddings


def _closeness(cosines: torch.Tensor) -> torch.Tensor:
    return -(2 - 2 * cosines).clamp(min=0).sqrt()
