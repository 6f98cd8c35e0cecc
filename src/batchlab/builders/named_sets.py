"""From `dataset.test_sets`, and a `.bin` file as `dataset.validation`, to sets beside the dataset's own items."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from batchlab.config.validate import Config
from batchlab.data.corpus import TEST, Corpus, EvaluationSet, Items
from batchlab.data.datasets.named_sets import SetReader, is_pickled_pairs
from batchlab.data.datasets.tables import table
from batchlab.data.encoded import EncodedSource
from batchlab.data.formats.entry import ListOptions
from batchlab.data.modalities.image.alignment import AlignedFaces, FaceCrops, first_photo
from batchlab.data.modalities.image.boxes import BoxSource
from batchlab.data.source import spread_rows
from batchlab.errors import UserError
from batchlab.options.wording import qualify_errors

log = logging.getLogger(__name__)


def with_named_sets(config: Config, corpus: Corpus) -> Corpus:
    named, validation, source = config.data.test_set_paths, config.data.validation_path, corpus.items.source
    if not named and not is_pickled_pairs(validation):
        return corpus
    if not isinstance(source, EncodedSource):
        raise UserError(
            "dataset.test_sets and .bin files need a dataset of image or audio files, such as dataset=folder, which "
            "says how their items are prepared."
        )
    reader, test_sets, validation_set = _reader(config, corpus, source), [], None
    for name, paths in named.items():
        with qualify_errors("dataset", ["encoding"], context=f"dataset.test_sets.{name}"):
            test_sets.append(reader.read(str(name), **{key: Path(path).expanduser() for key, path in paths.items()}))
            if config.data.split_version > 1:
                _check_are_aligned(test_sets[-1], corpus.items)
    if validation is not None and is_pickled_pairs(validation):
        # Its thresholds serve `verify`, so it is embedded as that would embed it.
        validation_set = replace(reader.read("validation", Path(validation).expanduser()), flip=False)
        for items in test_sets:
            if items.source.fingerprint(items.rows) == validation_set.source.fingerprint(validation_set.rows):
                raise UserError(
                    f"dataset.validation={validation} is the test set {items.name}, so the weights would be chosen on "
                    "test data. Use another file, or dataset.validation=none."
                )
    corpus = _without_classes(corpus, reader.classes_named)
    if not len(corpus.items) and not isinstance(source.modality, AlignedFaces):
        corpus = Corpus.empty(test_sets[0].source)  # Only the sets can tell what the model takes.
    return replace(corpus, test_sets=test_sets, validation_set=validation_set)


def _reader(config: Config, corpus: Corpus, source: EncodedSource) -> SetReader:
    dataset = config.values["dataset"]
    unit, channels = dataset.get("span_unit", "auto"), config.data.channel_column
    options = ListOptions(
        dataset["encoding"], None, unit, channels, config.evaluation.groups, dataset.get("boxes", True)
    )
    lists = []
    if config.component("dataset").target is table and (
        source.modality.name == "audio" or isinstance(source, BoxSource)
    ):
        given = [(dataset["test_path"], dataset["test_root"] or dataset["root"]), (dataset["path"], dataset["root"])]
        lists = [(path, root) for path, root in given if path is not None]
    return SetReader(corpus.items, source, options, lists)


def _check_are_aligned(scored: EvaluationSet, own: Items) -> None:
    """Refuse a list of photos beside a dataset of aligned faces. Sets that bring or align their own faces pass."""
    kind, source = own.source.modality, scored.source
    if not (isinstance(kind, FaceCrops) and isinstance(source, EncodedSource) and source.modality is kind):
        return
    if isinstance(own.source, EncodedSource) and first_photo(own.source, own.rows[:1], kind.framing.size):
        return  # Its own pictures are of another size, so size tells nothing here.
    if photo := first_photo(source, spread_rows(len(source)), kind.framing.size):
        raise UserError(
            f"The dataset is one of aligned faces, and {photo}. For photos, use dataset.align=true. If they are "
            "aligned, use dataset=folder, or score them afterwards with batchlab evaluate --no-align."
        )


def _without_classes(corpus: Corpus, labels: set[int]) -> Corpus:
    dropped = np.isin(corpus.items.labels, list(labels))
    if corpus.parts is not None:
        dropped &= corpus.parts != TEST
    if not dropped.any():
        return corpus
    log.info(f"The {len(set(corpus.items.labels[dropped])):,} classes that test sets name are used for nothing else.")
    return Corpus.empty(corpus.items.source) if dropped.all() else corpus.subset(~dropped)
