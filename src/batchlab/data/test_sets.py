"""Adding the sets of `dataset.test_sets`, and a `.bin` file as `dataset.validation`, to a dataset's own items."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from batchlab.data.corpus import TEST, Corpus, EvaluationSet, Items
from batchlab.data.datasets.named_sets import SetReader
from batchlab.data.encoded import EncodedSource
from batchlab.data.files import FileParts
from batchlab.data.formats.entry import ListOptions
from batchlab.data.settings import DataSettings
from batchlab.data.source import spread_indices
from batchlab.errors import UserError
from batchlab.options.wording import qualify_errors

log = logging.getLogger(__name__)

Tables = Sequence[tuple[str, str | None]]
"""Tables or Kaldi folders, each with the root of its paths."""


def with_named_sets(corpus: Corpus, settings: DataSettings, options: ListOptions, tables: Tables) -> Corpus:
    """Return the corpus with the sets that the settings name, and without the classes that those sets have."""
    source = corpus.items.source
    if not settings.test_set_paths and not settings.validates_on_pairs:
        return corpus
    if not isinstance(source, EncodedSource):
        raise UserError(
            "dataset.test_sets and .bin files need a dataset of image or audio files, such as dataset=folder, which "
            "says how their items are prepared."
        )
    has_ids = source.modality.reads_kaldi or isinstance(source, FileParts)
    reader, test_sets, validation_set = SetReader(corpus.items, source, options, tables if has_ids else ()), [], None
    for name, paths in settings.test_set_paths.items():
        with qualify_errors("dataset", ["encoding"], context=f"dataset.test_sets.{name}"):
            test_sets.append(reader.read(str(name), **{key: Path(path).expanduser() for key, path in paths.items()}))
            if settings.split_version > 1:
                _check_is_like(test_sets[-1], corpus.items)
    if settings.validates_on_pairs:
        # Its thresholds serve `verify`, so it is embedded as that would embed it.
        validation_set = replace(reader.read("validation", Path(str(settings.validation)).expanduser()), flip=False)
        for items in test_sets:
            if items.source.fingerprint(items.indices) == validation_set.source.fingerprint(validation_set.indices):
                raise UserError(
                    f"dataset.validation={settings.validation} is the test set {items.name}, so the weights would be "
                    "chosen on test data. Use another file, or dataset.validation=none."
                )
    corpus = _without_classes(corpus, reader.classes_named)
    if not len(corpus.items) and not source.modality.attachments:
        corpus = Corpus.empty(test_sets[0].source)  # Without a detector, only the sets tell what the model takes.
    return replace(corpus, test_sets=test_sets, validation_set=validation_set)


def _check_is_like(scored: EvaluationSet, own: Items) -> None:
    """Refuse a set that is unlike the dataset's items, such as photos beside aligned faces."""
    modality = own.source.modality
    if scored.source.modality is not modality:  # The set brings or aligns its own faces.
        return
    try:
        modality.check_items(own.source, own.indices[:1].tolist())
    except UserError:
        return  # The dataset's own items fail the check, so it tells nothing here.
    modality.check_items(scored.source, spread_indices(len(scored.source)))


def _without_classes(corpus: Corpus, labels: set[int]) -> Corpus:
    dropped = np.isin(corpus.items.labels, list(labels))
    if corpus.parts is not None:
        dropped &= corpus.parts != TEST
    if not dropped.any():
        return corpus
    log.info(f"The {len(set(corpus.items.labels[dropped])):,} classes that test sets name are used for nothing else.")
    return Corpus.empty(corpus.items.source) if dropped.all() else corpus.subset(~dropped)
