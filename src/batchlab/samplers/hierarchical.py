"""Batches from a few superclasses at a time, so that their classes are hard to tell apart."""

import math
import warnings
from collections.abc import Iterator
from itertools import chain
from typing import Any, Literal

import numpy as np

from batchlab.errors import Note, UserError, whole_number
from batchlab.labels import Labels, as_array, encode
from batchlab.samplers.adaptive import AdaptiveSampler
from batchlab.samplers.base import fingerprint
from batchlab.samplers.classes import ClassIndex, SmallClasses
from batchlab.samplers.combinations import shuffled_combinations
from batchlab.samplers.decks import Decks, deal_once
from batchlab.samplers.neighbours import equal_clusters
from batchlab.samplers.ranks import check_multiple, check_slices
from batchlab.samplers.recordings import Recordings

CLUSTER_EVERY = 50


class HierarchicalSampler(AdaptiveSampler):
    """For every combination of superclasses, a few batches with an equal share from each, shuffled.

    A share is made of groups from distinct classes, and groups alternate between the superclasses. A
    superclass with too few classes gives further groups, so batches are full. An inner label under two
    superclasses is two classes.

    Args:
        labels_2d: One row an item, with its class and its superclass. With `clusters`, plain labels will do.
        samples_per_class: Items in a group. "all" takes whole classes while they fit, so a batch may be short;
            a class larger than a whole share is cut to it.
        batches_per_super_tuple: Batches for each combination.
        super_classes_per_batch: Superclasses in a combination.
        inner_label: The column of the class.
        outer_label: The column of the superclass.
        small_classes: What to do with classes smaller than a group.
        clusters: Find so many superclasses of equal size, by clustering the classes under the current model. "auto"
            makes each as large as a batch. Call `observe(indices, embeddings)` once for each batch, in order.
        cluster_every: Batches that go by the same clusters.
        recordings: A label for each item, such as its video. A group spans as many of them as it can.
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
        clusters: int | Literal["auto"] | None = None,
        cluster_every: int = CLUSTER_EVERY,
        recordings: Labels = None,
    ) -> None:
        if clusters is not None and _is_flat(labels_2d):
            index = ClassIndex.of(labels_2d)
        else:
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
        self._recordings = Recordings.of(recordings, index, self._group)
        if self._whole and (clusters is not None or recordings is not None):
            raise UserError(
                "samples_per_class=all takes whole classes of given superclasses. To find clusters or to cross "
                "recordings, use groups, such as samples_per_class=4."
            )
        if clusters is not None:
            self._superclasses = self._cluster_count(clusters)
            self._hierarchy: dict[str, Any] = {"clusters": self._superclasses}
            self._adapt_every(cluster_every, "cluster_every")
        elif cluster_every != CLUSTER_EVERY:
            raise UserError(f"cluster_every={cluster_every} has no clusters to refresh. Add clusters=auto.")
        else:
            # The same structure one level up: the "items" of a superclass are places in `_classes`.
            self._families = ClassIndex.of(parents[self._classes])
            self._superclasses = len(self._families.names)
            self._hierarchy = {"superclasses": fingerprint(parents, parent_names)}
        if self._superclasses < self.super_classes_per_batch:
            raise UserError(
                f"super_classes_per_batch={super_classes_per_batch}, but the data has only "
                f"{self._superclasses}. Use super_classes_per_batch={self._superclasses}."
            )
        if self._whole and index.sizes.max() > self._share:
            warnings.warn(
                f"{(index.sizes > self._share).sum():,} classes are larger than a superclass's share of "
                f"{self._share} items, and are cut to it. "
                f"batch_size={index.sizes.max() * self.super_classes_per_batch} keeps them whole.",
                Note,
                stacklevel=2,
            )
        self._validate()

    def _cluster_count(self, clusters: int | Literal["auto"]) -> int:
        classes, least = len(self._classes), self.super_classes_per_batch
        if clusters == "auto":
            return min(max(classes // (self.batch_size // self._group), least), classes)
        if whole_number("clusters", clusters, minimum=least) > classes:
            raise UserError(f"clusters={clusters} is more than the {classes} classes. Use clusters=auto.")
        return int(clusters)

    def _pass_length(self) -> int:
        return math.comb(self._superclasses, self.super_classes_per_batch) * self.batches_per_super_tuple

    def _blocks(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        combinations = shuffled_combinations(
            self._superclasses, self.super_classes_per_batch, self.batches_per_super_tuple, self._block_rows, rng
        )
        if self.adapts:
            yield from combinations
        elif self._whole:
            for chosen in chain.from_iterable(combinations):
                yield np.concatenate([self._whole_classes(family, rng) for family in chosen])[None]
        else:
            class_decks = Decks(self._families, self._share // self._group, rng, even=False)
            item_decks = Decks(self._index, self._group, rng, recordings=self._recordings)
            for chosen in combinations:
                yield item_decks.deal(*self._groups(chosen, self._families, class_decks)).reshape(-1, self.batch_size)

    def _adapted(self, plan: np.ndarray, statistics: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
        centroids = np.zeros((len(self._classes), 1), np.int16) if statistics is None else statistics[self._classes]
        families = ClassIndex.of(equal_clusters(centroids, self._superclasses, rng))
        classes, earlier = self._groups(plan, families, Decks(families, self._share // self._group, rng, even=False))
        return deal_once(self._index, classes, self._group, rng, self._recordings, earlier).reshape(len(plan), -1)

    def _groups(self, chosen: np.ndarray, families: ClassIndex, decks: Decks) -> tuple[np.ndarray, np.ndarray]:
        """Each group's class, and how many groups that class has already given to the batch."""
        # [batches, groups, superclasses]: read in this order, the groups alternate.
        classes = self._classes[decks.deal(chosen)].transpose(0, 2, 1)
        return classes, np.arange(classes.shape[1])[:, None] // families.sizes[chosen][:, None, :]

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
            **super()._options(),
            **self._hierarchy,
            "samples_per_class": "all" if self._whole else self._group,
            "batches_per_super_tuple": self.batches_per_super_tuple,
            "super_classes_per_batch": self.super_classes_per_batch,
            "small_classes": self.small_classes,
        }


def _is_flat(labels: Labels) -> bool:
    return isinstance(labels, ClassIndex) or np.ndim(labels[:1]) < 2


def _read_hierarchy(labels_2d: Labels, inner: int, outer: int) -> tuple[ClassIndex, np.ndarray, np.ndarray]:
    """The classes, the number of each one's superclass, and the superclasses' names."""
    # As objects, a list keeps the type of each column: numbers beside strings stay numbers.
    table = np.array(labels_2d, dtype=object) if isinstance(labels_2d, list | tuple) else as_array(labels_2d)
    if table.ndim != 2 or table.shape[1] < 2:
        raise UserError(
            f"labels_2d has the shape {table.shape}, with no superclasses. Give one (class, superclass) row "
            "an item, such as numpy.column_stack([classes, superclasses]), or find them with clusters='auto'."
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
