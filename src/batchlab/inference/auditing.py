"""Ranked lists of likely faults in a dataset, for `batchlab audit`."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from batchlab.builders.data import build_data
from batchlab.builders.evaluation import build_embedder
from batchlab.data.checking import read_contents
from batchlab.data.corpus import Corpus, EvaluationSet, Items
from batchlab.data.loader import Loader
from batchlab.data.splits import Splits
from batchlab.errors import UserError
from batchlab.evaluation import suspects
from batchlab.evaluation.scoring import one_vector_each
from batchlab.evaluation.suspects import ClosePairs
from batchlab.evaluation.vectors import unit_vectors
from batchlab.inference.named_data import NamedData
from batchlab.inference.opening import open_data
from batchlab.report.audit import FEWEST_ROWS, Finding, Findings, audit_files, write_audit
from batchlab.report.document import Preview
from batchlab.system.outputs import guard_outputs

SPLITS = np.array(["train", "validation", "test", "none"])
LEFT_OUT = 3
EXAMPLES = 2
"""The number of items that the page shows of a class."""


class Described(NamedTuple):
    """An item, or a class with the item that is typical of it. It has all the splits that its items are in."""

    item: str
    label: str
    split: str


def audit(named: NamedData, out: Path, force: bool) -> dict[str, Any]:
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Name a folder for the audit.")
    with guard_outputs("audit", audit_files(out), named.paths, force):
        return _audit(named, out)


def _audit(named: NamedData, out: Path) -> dict[str, Any]:
    run, (config, request, corpus, own_splits) = named.run, open_data(named)
    if len(corpus.items.classes) < 2:
        raise UserError("An audit needs labelled items of 2 classes or more. Name them: dataset.root=FOLDER.")
    out.mkdir(parents=True, exist_ok=True)

    readable = read_contents(Corpus(corpus.items), request)[0].items
    whole = Splits("classes", None, None, EvaluationSet.of(readable, "audited"), "")
    checked = build_data(config, whole, run.compute.device)
    items: Items = checked.splits.test
    embeddings = build_embedder(config, checked, run.network, run.compute)(items)
    centred = embeddings if run.card.reference is None else embeddings - run.card.reference.centre
    audited = _Audited(items, _assign_splits(corpus, own_splits), unit_vectors(one_vector_each(centred), len(items)))
    by_items = run.card.classifies if own_splits is None else own_splits.by == "items"
    findings = {
        "wrong_labels": audited.wrong_labels(),
        "duplicates": audited.duplicates(),
        "same_identity": audited.same_identity(),
        "leaks": audited.leaks(by_items),
    }
    counts = {"items": len(items), "classes": len(items.classes), "splits": audited.split_count}
    write_audit(out, findings, counts, lambda rows: _previews(checked.loader, items.subset(np.array(rows))))
    return {"out": str(out)} | counts | {name: found.likely for name, found in findings.items()}


def _previews(loader: Loader, items: Items) -> list[Preview]:
    """Return the items as the model gets them, as small files for a page. Some modalities have none."""
    batches = replace(loader, workers=0).in_order(items, 1)
    return [Preview(*file) for batch in batches if (file := items.source.modality.preview(batch.inputs))]


def _assign_splits(corpus: Corpus, own: Splits | None) -> np.ndarray:
    """Return each item's split: as the run split them, or else as the data comes."""
    rows = corpus.items.indices
    if own is None:
        return np.zeros(len(rows), int) if corpus.parts is None else corpus.parts.astype(int)
    splits = np.full(len(rows), LEFT_OUT)
    for number, part in enumerate((own.train, own.validation, own.test)):
        if part is not None and part not in own.test_sets and not getattr(part, "threshold_grid", False):
            splits[np.isin(rows, part.indices)] = number
    return splits


@dataclass(frozen=True, eq=False)
class _Audited:
    items: Items
    splits: np.ndarray
    unit: torch.Tensor

    @property
    def split_count(self) -> int:
        return len(np.setdiff1d(self.splits, LEFT_OUT))

    def wrong_labels(self) -> Findings:
        found = suspects.wrong_labels(self.unit, self.items.labels)
        likely, rows = int((found.other > found.own).sum()), []
        for item, own, suggested, other in zip(*(column[: max(likely, FEWEST_ROWS)] for column in found), strict=True):
            described, name = self._item(item), str(self.items.classes[suggested])
            cells = *described, name, other - own, own, other
            groups = [
                ("This item", [int(item)]),
                (f"Its class, {described.label}", self._examples(self.items.labels[item], item)),
                (f"The nearest other, {name}", self._examples(suggested)),
            ]
            rows.append(Finding(cells, f"{described.item}: {own:.3f} with its class, {other:.3f} with {name}", groups))
        columns = "item", "label", "split", "suggested_label", "score", "cosine_with_label", "cosine_with_suggested"
        return Findings(columns, rows, likely)

    def duplicates(self) -> Findings:
        pairs = suspects.duplicates(self.unit, self.items.labels, np.arange(len(self.items)))
        return Findings(_pair_columns("item"), self._item_pairs(pairs, max(pairs.likely, FEWEST_ROWS)), pairs.likely)

    def same_identity(self) -> Findings:
        pairs = suspects.same_classes(self.unit, self.items.labels, np.arange(len(self.items.classes)))
        rows = self._class_pairs(pairs, max(pairs.likely, FEWEST_ROWS))
        return Findings(_pair_columns("example"), rows, pairs.likely)

    def leaks(self, by_items: bool) -> Findings:
        """Return the likely leaks between splits. In a split by items, a shared class is no leak."""
        labels, kinds = self.items.labels, dict[str, list[Finding]]()
        if self.split_count > 1:
            copies = suspects.duplicates(self.unit, labels, self.splits)
            pairs = zip(*(column[: copies.likely] for column in copies[:3]), strict=True)
            kinds["duplicate"] = [
                self._item_pair(*pair) for pair in pairs if LEFT_OUT not in self.splits[list(pair[:2])]
            ]
        if kinds and not by_items:
            shared = np.flatnonzero(self._splits_of_classes.sum(axis=1) > 1)
            kinds["same label"] = [self._shared_class(label) for label in shared.tolist()]
            twins = suspects.same_classes(self.unit, labels, self._splits_of_classes.argmax(axis=1))
            kinds["same identity"] = self._class_pairs(twins, twins.likely)
        rows = [
            Finding((kind, *row.cells), f"{kind.capitalize()}. {row.caption}", row.groups)
            for kind, found in kinds.items()
            for row in found
        ]
        return Findings(("kind", *_pair_columns("item")), rows, len(rows))

    def _item_pairs(self, pairs: ClosePairs, count: int) -> list[Finding]:
        return [self._item_pair(*pair) for pair in zip(*(column[:count] for column in pairs[:3]), strict=True)]

    def _item_pair(self, left: int, right: int, score: float) -> Finding:
        a, b = self._item(left), self._item(right)
        groups = [(f"{side.label} ({side.split})", [int(item)]) for side, item in ((a, left), (b, right))]
        return Finding((*a, *b, score), f"{a.item} and {b.item}: {score:.3f}", groups)

    def _shared_class(self, label: int) -> Finding:
        members = self._members[label]
        left, right = members[np.unique(self.splits[members], return_index=True)[1][:2]]
        return self._item_pair(left, right, float(self.unit[left] @ self.unit[right]))

    def _class_pairs(self, pairs: ClosePairs, count: int) -> list[Finding]:
        rows = []
        for left, right, score in zip(*(column[:count] for column in pairs[:3]), strict=True):
            examples = [self._examples(label) for label in (left, right)]
            a, b = (
                self._item(own[0])._replace(split=" ".join(SPLITS[:LEFT_OUT][self._splits_of_classes[label]]))
                for own, label in zip(examples, (left, right), strict=True)
            )
            groups = [(f"{side.label} ({side.split})", own) for side, own in zip((a, b), examples, strict=True)]
            rows.append(Finding((*a, *b, score), f"{a.label} and {b.label}: {score:.3f}", groups))
        return rows

    def _item(self, item: int) -> Described:
        items = self.items
        name, label = items.source.name(int(items.indices[item])), items.classes[items.labels[item]]
        return Described(name, str(label), str(SPLITS[self.splits[item]]))

    def _examples(self, label: int, but: int = -1) -> list[int]:
        """Return the most typical items of a class."""
        members = self._members[label][self._members[label] != but]
        unit = self.unit[members]
        return members[np.argsort(-(unit @ unit.sum(dim=0)).numpy(), kind="stable")[:EXAMPLES]].tolist()

    @cached_property
    def _members(self) -> list[np.ndarray]:
        return np.split(self.items.labels.argsort(kind="stable"), self.items.class_sizes.cumsum()[:-1])

    @cached_property
    def _splits_of_classes(self) -> np.ndarray:
        """A mask of the splits that each class has items in, as [classes, splits]."""
        present = np.zeros((len(self.items.classes), len(SPLITS)), bool)
        present[self.items.labels, self.splits] = True
        return present[:, :LEFT_OUT]


def _pair_columns(noun: str) -> tuple[str, ...]:
    return *(f"{side}_{name}" for side in ("left", "right") for name in (noun, "label", "split")), "score"
