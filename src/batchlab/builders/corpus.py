"""From a config to its corpus: the labelled items, before they are split."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

from batchlab.builders.files import without_unreadable
from batchlab.builders.named_sets import with_named_sets
from batchlab.builders.reading import read_once
from batchlab.config.validate import Config
from batchlab.data.classes import with_settled_names, without_unlabelled
from batchlab.data.corpus import VALIDATION, Corpus, NoDataError
from batchlab.data.datasets.faces import with_alignment
from batchlab.data.datasets.huggingface import is_huggingface
from batchlab.data.datasets.named_sets import is_pickled_pairs
from batchlab.data.encoded import EncodedModality, EncodedSource
from batchlab.data.files import FileSource
from batchlab.data.loader import seed_globals
from batchlab.data.modalities.audio.clips import ClipSource
from batchlab.data.modalities.audio.modality import Audio
from batchlab.data.source import Source
from batchlab.errors import UserError
from batchlab.options.wording import qualify_errors
from batchlab.seeding import Purpose, derived_seed
from batchlab.system.cache import SweepCache

log = logging.getLogger(__name__)


def choice_for(data: Any) -> str:
    """The file of `conf/dataset` that has the settings for this data from Python."""
    if not (isinstance(data, Corpus) or is_huggingface(data)):
        raise UserError(
            f"data= takes a Hugging Face dataset or batchlab.data.in_memory(items, labels), and got a "
            f"{type(data).__name__}."
        )
    return "tensor" if isinstance(data, Corpus) else "huggingface"


def build_corpus(
    config: Config,
    data: Any = None,
    prepared: Callable[[Source], Source] | None = None,
    cache: SweepCache | None = None,
) -> Corpus:
    """`prepared` changes how the dataset's items are read, in place of `dataset.align` and `dataset.vad`."""
    corpus = _build_dataset(config, data, cache or SweepCache())
    source = (prepared or partial(_prepared, config))(corpus.items.source)
    corpus = replace(corpus, items=replace(corpus.items, source=source))
    if config.data.split_version > 1 and len(corpus.items):
        with qualify_errors("dataset", ["ambiguous_labels"]):
            corpus = with_settled_names(without_unlabelled(corpus), config.data.ambiguous_labels)
    return without_unreadable(config, _of_one_channel(config, with_named_sets(config, corpus)))


def _build_dataset(config: Config, data: Any, cache: SweepCache) -> Corpus:
    settings, dataset = config.data, config.component("dataset")
    validation = None if is_pickled_pairs(settings.validation_path) else settings.validation_path
    if validation is not None and (data is not None or not dataset.takes("validation")):
        raise UserError(
            f"dataset.validation={settings.validation} is read as a folder or a trial list, which this dataset does "
            "not take. Use a share, such as dataset.validation=0.15, or dataset.validation=none."
        )
    if settings.channel_column is not None and not dataset.takes("channel_column"):
        raise UserError(f"dataset.channel={settings.channel} names a column of a table. Use dataset.channel=0, or 1.")
    if is_huggingface(data) and dataset.choice != "huggingface":
        raise UserError(f"dataset={dataset.choice} names other data than the one that is given. Leave it out.")
    seed_globals(derived_seed(settings.split_seed, Purpose.DATASET))  # A user's function may draw from them.
    columns = {"channel_column": settings.channel_column, "group_columns": config.evaluation.groups}
    read = partial(dataset.build, validation=validation, **columns)
    try:
        if is_huggingface(data):
            data = read(data=data)
        corpus = read_once(config, read, cache) if data is None else data
    except UserError as error:
        kind = error.__cause__.modality if isinstance(error.__cause__, NoDataError) else None
        if config.trainer.trains or validation or not settings.test_set_paths or not isinstance(kind, EncodedModality):
            raise
        return Corpus.empty(FileSource([], kind))
    if not isinstance(corpus, Corpus):
        raise UserError(
            f"dataset={dataset.choice} gave a {type(corpus).__name__}. "
            "Return batchlab.data.in_memory(dataset, labels) from a function of your own."
        )
    unwanted = not (validation or settings.validation_share)
    if unwanted and corpus.parts is not None and 0 < (corpus.parts == VALIDATION).sum() < len(corpus.parts):
        log.info("The data's own validation part is used for nothing.")
        return corpus.subset(corpus.parts != VALIDATION)
    return corpus


def _of_one_channel(config: Config, corpus: Corpus) -> Corpus:
    if not isinstance(channel := config.data.channel, int):
        return corpus

    def chosen(items: Any) -> Any:
        if not (isinstance(items.source, FileSource) and items.source.modality.name == "audio"):
            raise UserError(f"dataset.channel={channel} is for audio files. Use dataset.channel=null.")
        return replace(items, source=ClipSource.of_channel(items.source, channel)) if len(items) else items

    return replace(corpus, items=chosen(corpus.items), test_sets=list(map(chosen, corpus.test_sets)))


def _prepared(config: Config, source: Source) -> Source:
    if config.data.vad:
        if not (isinstance(source, EncodedSource) and isinstance(source.modality, Audio)):
            raise UserError("dataset.vad=true is for audio files. Use dataset.vad=false.")
        source = source.read_as(source.modality.with_vad())
    if not config.data.align:
        return source
    kind = with_alignment(source.modality, config.data.detector)
    return cast(EncodedSource, source).read_as(kind)
