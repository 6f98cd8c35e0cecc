"""Finding the items that are silent, and those that are copies of each other, for the split."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from batchlab.class_names import name_digests
from batchlab.data.cache.folder import ensure_cached
from batchlab.data.corpus import Items
from batchlab.data.loader import Loader
from batchlab.data.near_copies import SIDE, at_one_size, near_copies, perceptual_hash
from batchlab.data.source import SILENT, Digests, Source, as_tuple, digest_values
from batchlab.errors import UserError
from batchlab.labels import dense, find_components

log = logging.getLogger(__name__)

PAIRS_FORMAT = 1
FEW_PICTURES = 500
"""The number of pictures up to which a search for near copies is quicker than the cache."""


class Contents(NamedTuple):
    """The group of copies and the digests, or 0, of each item of a corpus's `sets` in turn.

    The `digests` of decoded values change with the framing. The `file_digests` change with the encoding.
    """

    digests: np.ndarray
    file_digests: np.ndarray
    copies: np.ndarray

    @classmethod
    def unknown(cls, count: int) -> "Contents":
        return cls(np.zeros(count, np.uint64), np.zeros(count, np.uint64), np.arange(count))


def find_copies(sets: Sequence[Items], read: Mapping[Source, Digests], near: bool) -> Contents:
    """Group the items that decode to the same values and, if `near`, the pictures that are near copies."""
    digests = np.concatenate([read[items.source].exact[items.indices] for items in sets])
    known = (digests != 0) & (digests != SILENT)
    copies = dense(np.where(known, digests, np.arange(len(digests), dtype=np.uint64)))
    hashes = [own[items.indices] for items in sets if near and (own := read[items.source].perceptual) is not None]
    if len(hashes) == len(sets):
        pairs = _near_pairs(sets, np.concatenate(hashes), digests, copies)
        copies = find_components(copies, pairs=pairs) if len(pairs) else copies
    files = [
        np.zeros(len(items), np.uint64) if (own := read[items.source].files) is None else own[items.indices]
        for items in sets
    ]
    return Contents(digests, np.concatenate(files), copies)


def array_digests(source: Source, workers: int) -> Digests:
    """Return the digests of every item of a source that needs no decoding."""
    if source.digests is not None:
        return Digests(source.digests)
    indices, exact, hashes = np.arange(len(source)), list[bytes](), []
    items = Items.unlabelled(source, indices)
    for batch in Loader(workers=workers).in_order(items, source.items_per_read):
        values = as_tuple(batch.inputs)[0].numpy()
        exact += map(digest_values, values)
        hashes += [perceptual_hash(values.transpose(0, 2, 3, 1))] if source.modality.has_pictures else []
    return Digests(np.frombuffer(b"".join(exact), "<u8"), np.concatenate(hashes) if hashes else None)


def _near_pairs(sets: Sequence[Items], hashes: np.ndarray, digests: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Return pairs of items that are near copies. They are cached by the items' digests and class names."""
    names = np.concatenate([name_digests(items.classes.tolist())[items.labels] for items in sets])

    @cache
    def search() -> np.ndarray:
        classes = dense(names)
        distinct = np.unique(classes.astype(np.int64) << 32 | copies, return_index=True)[1]
        return distinct[near_copies(hashes[distinct], classes[distinct], lambda some: _pictures(sets, distinct[some]))]

    def build(folder: Path) -> None:
        log.info(f"Looking for near copies among {np.count_nonzero(digests):,} pictures")
        np.save(folder / "pairs.npy", search())

    if len(digests) > FEW_PICTURES:
        key = hashlib.sha256(digests.tobytes() + names.tobytes()).hexdigest()[:24]
        with suppress(UserError, OSError, ValueError):  # There may be no cache to write to.
            return np.load(ensure_cached(f"copies/{PAIRS_FORMAT}-{key}", build) / "pairs.npy")
    return search()


def _pictures(sets: Sequence[Items], places: np.ndarray) -> torch.Tensor:
    pictures, start = torch.empty(len(places), 3, SIDE, SIDE), 0
    for items in sets:
        own = np.flatnonzero((start <= places) & (places < start + len(items)))
        # Only a user's own dataset can have pictures of several sizes.
        for block in np.split(own, len(own) if items.source.runs_user_code else 1) if len(own) else ():
            pictures[block] = at_one_size(torch.as_tensor(items.source.read(items.indices[places[block] - start])))
        start += len(items)
    return pictures
