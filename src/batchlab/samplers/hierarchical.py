"""A sampler that fills each batch from a few superclasses, so that its classes are hard to tell apart."""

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
from batchlab.samplers.combinations import shuffle_combinations
from batchlab.samplers.neighbours import cluster_equally
from batchlab.samplers.queues import ClassQueues, draw_once
from batchlab.samplers.ranks import check_multiple, check_slices
from batchlab.samplers.recordings import Recordings

CLUSTER_EVERY = 50


class HierarchicalSampler(AdaptiveSampler):
    """Sampler that draws a few batches from every combination of superclasses, in shuffled order.

    Each superclass of a batch gets an equal share, made of groups from distinct classes. The groups alternate between
    the superclasses. A superclass with too few classes gives further groups, so batches are full. A class label that
    occurs under two superclasses counts as two classes.

    Args:
        labels_2d: One row per item, with its class and its superclass. Plain labels are enough with `clusters`.
        samples_per_class: The number of items in a group. "all" takes whole classes while they fit, so a batch may be
            short, and cuts a class that is larger than a whole share.
        batches_per_super_tuple: The number of batches for each combination.
        super_classes_per_batch: The number of superclasses in a combination.
        inner_label: The column of the class.
        outer_label: The column of the superclass.
        small_classes: The treatment of classes that are smaller than a group.
        clusters: The number of equal-sized superclasses to find by clustering the classes under the current model.
            "auto" makes each as large as a batch. Call `observe(indices, embeddings)` once for each batch, in order.
        cluster_every: The number of batches that use the same clusters.
        recordings: The recording of each item, such as its video. Each group spans as many as it can.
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

        self._classes = index.select_classes(self._group, small_classes)
        self._recordings = Recordings.from_labels(recordings, index, self._group)
        if self._whole and (clusters is not None or recordings is not None):
            raise UserError(
                "samples_per_class=all takes whole classes of given superclasses. To find clusters or to cross "
                "recordings, use groups, such as samples_per_class=4."
            )
        if clusters is not None:
            self._superclass_count = self._count_clusters(clusters)
            self._hierarchy: dict[str, Any] = {"clusters": self._superclass_count}
            self._adapt_every(cluster_every, "cluster_every")
        elif cluster_every != CLUSTER_EVERY:
            raise UserError(f"cluster_every={cluster_every} has no clusters to refresh. Add clusters=auto.")
        else:
            # The same structure one level up: the "items" of a superclass are positions in `_classes`.
            self._superclass_index = ClassIndex.of(parents[self._classes])
            self._superclass_count = len(self._superclass_index.names)
            self._hierarchy = {"superclasses": fingerprint(parents, parent_names)}
        if self._superclass_count < self.super_classes_per_batch:
            raise UserError(
                f"super_classes_per_batch={super_classes_per_batch}, but the data has only "
                f"{self._superclass_count}. Use super_classes_per_batch={self._superclass_count}."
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

    def _count_clusters(self, clusters: int | Literal["auto"]) -> int:
        classes, least = len(self._classes), self.super_classes_per_batch
        if clusters == "auto":
            return min(max(classes // (self.batch_size // self._group), least), classes)
        if whole_number("clusters", clusters, minimum=least) > classes:
            raise UserError(f"clusters={clusters} is more than the {classes} classes. Use clusters=auto.")
        return int(clusters)

    def _pass_length(self) -> int:
        return math.comb(self._superclass_count, self.super_classes_per_batch) * self.batches_per_super_tuple

    def _blocks(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        per_batch, repeats = self.super_classes_per_batch, self.batches_per_super_tuple
        combinations = shuffle_combinations(self._superclass_count, per_batch, repeats, self._batches_per_block, rng)
        if self.adapts:
            yield from combinations
        elif self._whole:
            for chosen in chain.from_iterable(combinations):
                yield np.concatenate([self._draw_whole_classes(superclass, rng) for superclass in chosen])[None]
        else:
            class_queues = ClassQueues(self._superclass_index, self._share // self._group, rng, even=False)
            item_queues = ClassQueues(self._index, self._group, rng, recordings=self._recordings)
            for chosen in combinations:
                classes, earlier = self._choose_classes(chosen, self._superclass_index, class_queues)
                yield item_queues.draw(classes, earlier).reshape(-1, self.batch_size)

    def _fill_window(self, plan: np.ndarray, statistics: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
        centroids = np.zeros((len(self._classes), 1), np.int16) if statistics is None else statistics[self._classes]
        superclasses = ClassIndex.of(cluster_equally(centroids, self._superclass_count, rng))
        class_queues = ClassQueues(superclasses, self._share // self._group, rng, even=False)
        classes, earlier = self._choose_classes(plan, superclasses, class_queues)
        return draw_once(self._index, classes, self._group, rng, self._recordings, earlier).reshape(len(plan), -1)

    def _choose_classes(
        self, chosen: np.ndarray, superclasses: ClassIndex, queues: ClassQueues
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each group's class, and the number of groups that this class has already given to the batch."""
        # [batches, groups, superclasses]: read in this order, the groups alternate.
        classes = self._classes[queues.draw(chosen)].transpose(0, 2, 1)
        return classes, np.arange(classes.shape[1])[:, None] // superclasses.sizes[chosen][:, None, :]

    def _draw_whole_classes(self, superclass: int, rng: np.random.Generator) -> np.ndarray:
        classes = rng.permutation(self._superclass_index.items_in(superclass))
        taken, room = [], self._share
        while len(classes):
            items = self._index.items_in(classes[0])
            taken.append(rng.choice(items, min(len(items), room), replace=False))
            room -= len(taken[-1])
            classes = classes[1:][self._index.sizes[classes[1:]] <= room]
        return np.concatenate(taken)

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
    """Return the index of the classes, each class's superclass number, and the superclasses' names."""
    # As objects, a list keeps the type of each column: numbers beside strings stay numbers.
    table = np.array(labels_2d, dtype=object) if isinstance(labels_2d, list | tuple) else as_array(labels_2d)
    if table.ndim != 2 or table.shape[1] < 2:
        raise UserError(
            f"labels_2d has the shape {table.shape}, with no superclasses. Give one (class, superclass) row "
            "per item, such as numpy.column_stack([classes, superclasses]), or find them with clusters='auto'."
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
