"""From embeddings to the scores of pairs.

Embeddings are [items, dimensions] and are compared by cosine, or they are [items, crops, dimensions] and are compared
by minus the mean distance between their crops, each of length 1.
"""

import numpy as np
import torch
from torch.nn import functional as F

from batchlab.data.corpus import Templates
from batchlab.evaluation.neighbours import TILE_SCORES

VECTORS_AT_A_TIME = 512
"""Few enough to stay in the CPU's cache."""
PRODUCTS_A_PAIR = 32
"""Up to so many cosines for each pair that is wanted, one matrix product is used in place of fetching the pairs."""


def pair_scores(embeddings: torch.Tensor, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    if embeddings.ndim == 2 and len(embeddings) ** 2 <= min(TILE_SCORES, PRODUCTS_A_PAIR * len(left)):
        unit = F.normalize(embeddings)
        return (unit @ unit.T).numpy().take(left.astype(np.int64, copy=False) * len(unit) + right)
    lengths, scores = embeddings.norm(dim=-1).clamp(min=1e-12), torch.empty(len(left))
    sides = torch.from_numpy(left), torch.from_numpy(right)
    size = -(-VECTORS_AT_A_TIME // lengths[0].numel())
    for a, b, place in zip(*(whole.split(size) for whole in (*sides, scores)), strict=True):
        first, second = embeddings.index_select(0, a), embeddings.index_select(0, b)
        if embeddings.ndim == 2:
            torch.sum(first.mul_(second), dim=1, out=place)
        else:
            place.copy_(_closeness(first @ second.mT / lengths[a, :, None] / lengths[b, None]).mean(dim=(1, 2)))
    return (scores / (lengths[sides[0]] * lengths[sides[1]]) if embeddings.ndim == 2 else scores).numpy()


class CrossScorer:
    """Gives the scores of any items with each `known` one, after `as_norm` if there is a `top`."""

    def __init__(self, known: torch.Tensor, cohort: torch.Tensor | None, top: int | None) -> None:
        self._known = F.normalize(known, dim=-1)
        self._cohort = (cohort, top) if top and cohort is not None else None
        self._statistics = self._cohort and _cohort_statistics(known, *self._cohort)

    def __call__(self, asked: torch.Tensor) -> np.ndarray:
        """[asked, known]"""
        known, scores = self._known, torch.empty(len(asked), len(self._known))
        size = max(1, TILE_SCORES // (len(known) * known[0, ..., 0].numel() ** 2))
        for tile, place in zip(F.normalize(asked, dim=-1).split(size), scores.split(size), strict=True):
            if tile.ndim == 2:
                torch.mm(tile, known.T, out=place)
            else:
                place.copy_(_closeness(torch.einsum("acd,ked->akce", tile, known)).mean(dim=(2, 3)))
        if self._cohort is None or self._statistics is None:
            return scores.numpy()
        mean, deviation = _cohort_statistics(asked, *self._cohort)
        return _normalised(scores.numpy(), (mean[:, None], deviation[:, None]), self._statistics)


def as_norm(
    scores: np.ndarray, embeddings: torch.Tensor, left: np.ndarray, right: np.ndarray, cohort: torch.Tensor, top: int
) -> np.ndarray:
    """Each score in standard deviations above its item's `top` scores with the cohort, averaged over the two items."""
    mean, deviation = _cohort_statistics(embeddings, cohort, top)
    return _normalised(scores, (mean[left], deviation[left]), (mean[right], deviation[right]))


def _normalised(scores: np.ndarray, *sides: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    first, second = ((scores - mean) / deviation for mean, deviation in sides)
    return (first + second) / 2


def _cohort_statistics(embeddings: torch.Tensor, cohort: torch.Tensor, top: int) -> tuple[np.ndarray, np.ndarray]:
    cohort, tops = F.normalize(cohort), []
    for tile in embeddings.split(max(1, TILE_SCORES // (len(cohort) * embeddings[0, ..., 0].numel()))):
        cosines = F.normalize(tile, dim=-1) @ cohort.T
        best = (cosines if tile.ndim == 2 else _closeness(cosines).mean(dim=1)).topk(top, sorted=False).values
        tops.append(torch.stack(torch.std_mean(best, dim=1, correction=0)))
    deviation, mean = torch.cat(tops, dim=1).numpy()
    return mean, np.maximum(deviation, 1e-6)


def pooled(embeddings: torch.Tensor, templates: Templates) -> torch.Tensor:
    """A vector for each template, as for IJB-C: the sum over its media of their weighted embeddings' mean.

    The embeddings keep their lengths, which are greater for clearer faces. Those of an enrolled model do not.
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
    """For crops, their mean direction."""
    return F.normalize(embeddings, dim=2).mean(dim=1) if embeddings.ndim == 3 else embeddings


def _closeness(cosines: torch.Tensor) -> torch.Tensor:
    return -(2 - 2 * cosines).clamp(min=0).sqrt()
