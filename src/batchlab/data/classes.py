"""Settling which class each item is of, where its label means none or could mean several."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from batchlab.class_names import Sameness, plain_spelling
from batchlab.data.corpus import Corpus, LeftOut
from batchlab.errors import UserError, first_few
from batchlab.labels import encode, find_unlabelled


def without_unlabelled(corpus: Corpus) -> Corpus:
    """Leave out the items whose label is -1. Those of a trial list need no label, and stay."""
    items = corpus.items
    unlabelled = find_unlabelled(_own_labels(corpus))[items.labels]
    if corpus.trials and corpus.parts is not None:
        unlabelled &= ~np.isin(corpus.parts, list(corpus.trials))
    if not unlabelled.any():
        return corpus
    if unlabelled.all():
        raise UserError("Every item has the label -1, which stands for none. Give them classes.")
    left_out = LeftOut("unlabelled", items.source, items.indices[unlabelled])
    return replace(corpus.subset(~unlabelled), left_out=[*corpus.left_out, left_out])


def with_settled_names(corpus: Corpus, answer: Sameness) -> Corpus:
    """Join or keep apart the classes whose labels differ only in spelling, or only in their superclass."""
    items = corpus.items
    if items.classes.dtype.kind in "iu" or answer == "different":
        return corpus
    names, labels, alike = items.classes.tolist(), _own_labels(corpus), defaultdict(list)
    for number, label in enumerate(labels):
        alike[plain_spelling(label)].append(number)
    twins = [numbers for numbers in alike.values() if len(numbers) > 1]
    if twins and answer == "ask":
        listed = first_few((" and ".join(names[number] for number in numbers[:2]) for numbers in twins), 5)
        faults = {
            "differ only in their spelling": any(len({labels[n] for n in numbers}) > 1 for numbers in twins),
            "are under several superclasses": any(
                len({labels[n] for n in numbers}) < len(numbers) for numbers in twins
            ),
        }
        raise UserError(
            f"Some labels {', or '.join(fault for fault in faults if faults[fault])}: {listed}. If those are one class "
            "each, use ambiguous_labels=same. If they are separate classes, use ambiguous_labels=different."
        )
    if not twins and not corpus.own_labels:
        return corpus

    largest, sizes = np.arange(len(names)), items.class_sizes
    for numbers in twins:  # A joined class has the spelling and the superclass that most of its items have.
        largest[numbers] = max(numbers, key=sizes.__getitem__)
    classes, renumbered = encode([labels[number] for number in largest])
    parents = items.superclasses
    if parents is not None:
        parents = encode(parents[np.unique(items.labels, return_index=True)[1]][largest][items.labels])[1]
    joined = replace(items, classes=classes, labels=renumbered[items.labels], superclasses=parents)
    if joined.recordings is not None:
        joined = replace(joined, recordings=replace(corpus, items=joined).recordings_by_class())
    return replace(corpus, items=joined, own_labels={})


def _own_labels(corpus: Corpus) -> list[object]:
    names = corpus.items.classes.tolist()
    return [corpus.own_labels.get(name, name) for name in names] if corpus.own_labels else names
