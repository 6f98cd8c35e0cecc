"""Batches from a few superclasses at a time, so that their classes are hard to tell apart."""

import math
import warnings
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from batchlab.errors import UserError, whole_number
from batchlab.labels import Labels, as_array, encode
from batchlab.samplers.base import BatchSampler, fingerprint
from batchlab.samplers.classes import ClassIndex, SmallClasses
from batchlab.samplers.combinations import shuffled_combinations
from batchlab.samplers.decks import Decks
from batchlab.samplers.ranks import check_multiple, check_slices


class HierarchicalSampler(BatchSampler):
    """For every combination of superclasses, a few batches with an equal share from each, shuffled.

    A share is made of groups from distinct classes, and groups alternate between the superclasses. A
    superclass with too few classes gives further groups, so batches are full. An inner label under two
    superclasses is two classes.

    Args:
        labels_2d: One row an item, with its class and its superclass.
        samples_per_class: Items in a group. "all" takes whole classes while they fit, so a batch may be short;
            a class larger than a whole share is cut to it.
        batches_per_super_tuple: Batches for each combination.
        super_classes_per_batch: Superclasses in a combination.
        inner_label: The column of the class.
        outer_label: The column of the superclass.
        small_classes: What to do with classes smaller than a group.
    """

    def __init__(
        self,
        labels_2d: Labels,
        batch_size: int,
        samples_per_class: int | Literal["all"],
        batches_per_super_tuple: int = 4,
        super_classes_per_batch: int = 2,
        inner_label: int = 0,
        outer_label: int = 1,
        small_classes: SmallClasses = "repeat",
        *,
        seed: int = 0,
        num_batches: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        index, parents, parent_names = _read_hierarchy(labels_2d, inner_label, outer_label)
        super().__init__(index, batch_size, seed=seed, num_batches=num_batches, rank=rank, world_size=world_size)
        self.batches_per_super_tuple = whole_number("batches_per_super_tuple", batches_per_super_tuple)
        self.super_classes_per_batch = whole_number("super_classes_per_batch", super_classes_per_batch)
        self.small_classes = small_classes
        self._whole = samples_per_class == "all"
        self._group = 1 if self._whole else whole_number("samples_per_class", samples_per_class)
        self._share = self.batch_size // self.super_classes_per_batch
        check_multiple(
            self.batch_size,
            self.super_classes_per_batch * self._group,
            f"super_classes_per_batch={super_classes_per_batch}, samples_per_class={samples_per_class}",
        )

        self._classes = index.usable(self._group, small_classes)
        # The same structure one level up: the "items" of a superclass are places in `_classes`.
        self._families = ClassIndex.of(parents[self._classes])
        self._parents_fingerprint = fingerprint(parents, parent_names)
        if len(self._families.names) < self.super_classes_per_batch:
            raise UserError(
                f"super_classes_per_batch={super_classes_per_batch}, but the data has only "
                f"{len(self._families.names)}. Use super_classes_per_batch={len(self._families.names)}."
            )
        if self._whole and index.sizes.max() > self._share:
            warnings.warn(
                f"{(index.sizes > self._share).sum():,} classes are larger than a superclass's share of "
                f"{self._share} items, and are cut to it. "
                f"batch_size={index.sizes.max() * self.super_classes_per_batch} keeps them whole.",
                stacklevel=2,
            )
        self._validate()

    def _pass_length(self) -> int:
        return math.comb(len(self._families.names), self.super_classes_per_batch) * self.batches_per_super_tuple

    def _blocks(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        families = self._families
        combinations = shuffled_combinations(
            len(families.names),
            self.super_classes_per_batch,
            self.batches_per_super_tuple,
            self._block_rows,
            rng,
        )
        if self._whole:
            for block in combinations:
                for chosen in block:
                    yield np.concatenate([self._whole_classes(family, rng) for family in chosen])[None]
            return

        groups = self._share // self._group
        class_decks = Decks(families, groups, rng, even=False)
        item_decks = Decks(self._index, self._group, rng)
        for chosen in combinations:
            # [batches, groups, superclasses]: read in this order, the groups alternate.
            classes = self._classes[class_decks.deal(chosen)].transpose(0, 2, 1)
            earlier = np.arange(groups)[:, None] // families.sizes[chosen][:, None, :]
            yield item_decks.deal(classes, earlier).reshape(-1, self.batch_size)

    def _whole_classes(self, family: int, rng: np.random.Generator) -> np.ndarray:
        index, families = self._index, self._families
        classes = rng.permutation(families.members[families.starts[family] :][: families.sizes[family]])
        taken, room = [], self._share
        while len(classes):
            items = index.members[index.starts[classes[0]] :][: index.sizes[classes[0]]]
            taken.append(rng.choice(items, min(len(items), room), replace=False))
            room -= len(taken[-1])
            classes = classes[1:][index.sizes[classes[1:]] <= room]
        return np.concatenate(taken)

    def _dropped_classes(self) -> int:
        return len(self._index.names) - len(self._classes)

    def _check_ranks(self, world_size: int) -> None:
        if self._whole:
            raise UserError(
                f"samples_per_class=all gives batches of varying size, which {world_size} ranks can't share "
                "equally. Use a number, such as samples_per_class=4."
            )
        check_slices(self.batch_size, world_size, self._group)

    def _options(self) -> dict[str, Any]:
        return {
            "superclasses": self._parents_fingerprint,
            "samples_per_class": "all" if self._whole else self._group,
            "batches_per_super_tuple": self.batches_per_super_tuple,
            "super_classes_per_batch": self.super_classes_per_batch,
            "small_classes": self.small_classes,
        }


def _read_hierarchy(labels_2d: Labels, inner: int, outer: int) -> tuple[ClassIndex, np.ndarray, np.ndarray]:
    """The classes, the number of each one's superclass, and the superclasses' names."""
    # As objects, a list keeps the type of each column: numbers beside strings stay numbers.
    table = np.array(labels_2d, dtype=object) if isinstance(labels_2d, list | tuple) else as_array(labels_2d)
    if table.ndim != 2 or table.shape[1] < 2:
        raise UserError(
            f"labels_2d has the shape {table.shape}, with no superclasses. Give one (class, superclass) row "
            "an item, such as numpy.column_stack([classes, superclasses])."
        )
    columns = range(-table.shape[1], table.shape[1])
    if inner not in columns or outer not in columns or (inner - outer) % table.shape[1] == 0:
        raise UserError(
            f"inner_label={inner} and outer_label={outer} must be two of the {table.shape[1]} columns, "
            "such as inner_label=0 and outer_label=1."
        )
    names, codes = encode(table[:, inner])
    parent_names, parent_codes = encode(table[:, outer], "superclasses")
    parents = np.empty(len(names), dtype=np.int32)
    parents[codes] = parent_codes
    if (parents[codes] != parent_codes).any():
        pairs, codes = encode(codes.astype(np.int64) * len(parent_names) + parent_codes)
        names, parents = names[pairs // len(parent_names)], pairs % len(parent_names)
    return ClassIndex(names, codes), parents, parent_names
