"""The digest by which a run knows its data and its split again."""

import hashlib
import json
from collections.abc import Callable, Iterable

import numpy as np

from batchlab.data.corpus import Corpus, Items, Trials


def fingerprints(corpus: Corpus) -> Callable[[np.ndarray], str]:
    """Return a function from each item's part to the fingerprint of that split. The data is read only once."""

    def contents(items: Items) -> bytes:
        return items.source.fingerprint(items.indices) + json.dumps(list(map(str, items.classes.tolist()))).encode()

    def labelling(items: Items, trials: Iterable[Trials]) -> bytes:
        columns = (items.labels, items.superclasses, items.recordings, items.roles)
        numbers = [column.astype("<i4").tobytes() for column in columns if column is not None]
        return b"".join([*numbers, *(listed.digest for listed in trials)])

    head = contents(corpus.items)
    tail = labelling(corpus.items, (corpus.trials[part] for part in sorted(corpus.trials)))
    for scored in filter(None, (*corpus.test_sets, corpus.validation_set)):
        tail += scored.name.encode() + contents(scored) + labelling(scored, filter(None, [scored.trials]))
    return lambda parts: hashlib.sha256(head + parts.astype("<i4").tobytes() + tail).hexdigest()[:16]
