"""What is done with a dataset's files before a model sees them: decoding, checking, and leaving out the unreadable."""

import logging
import warnings
from dataclasses import replace

import numpy as np

from batchlab.config.validate import Config
from batchlab.data.cache.checking import Checked, check_files
from batchlab.data.cache.decoding import decode_once
from batchlab.data.corpus import Corpus, Items
from batchlab.data.files import FileSource
from batchlab.data.splits import Splits
from batchlab.errors import UserError, some
from batchlab.system.machine import usable_cores

log = logging.getLogger(__name__)


def without_unreadable(config: Config, corpus: Corpus) -> Corpus:
    """Before the split, which is then the one that the data would get without those files."""
    source, rows = corpus.items.source, corpus.items.rows
    if not isinstance(source, FileSource):
        raise UserError("dataset.on_error=skip is for data in files of its own. Use dataset.on_error=stop.")
    transformed = not source.audio and (config.data.transform or config.data.train_transform)
    checked = _checked(config, source, rows, rows[:0] if transformed else rows)
    if not checked.faults:
        return corpus
    if len(checked.faults) == len(rows):
        checked.require_sound()
    files = some(f"{path} ({cause})" for path, cause in checked.causes.items())
    warnings.warn(f"Left out {len(checked.faults):,} of the {len(rows):,} files as unreadable: {files}.", stacklevel=2)
    sound = corpus.subset(~np.isin(rows, list(checked.faults)))
    for part, trials in corpus.trials.items():
        if lost := len(trials.left) - (len(sound.trials[part].left) if part in sound.trials else 0):
            if lost == len(trials.left):
                checked.require_sound(": without it, a trial list has no trials left")
            warnings.warn(
                f"That leaves out {lost:,} of a list's {len(trials.left):,} trials, so its figures don't compare "
                "with those of the whole list.",
                stacklevel=2,
            )
    return replace(sound, skipped=checked.causes)


def prepared(config: Config, splits: Splits) -> Splits:
    """The splits with their files checked and decoded."""
    source, data = splits.test.source, config.data
    if not isinstance(source, FileSource):
        return splits
    train = (
        splits.train if config.trainer.trains or splits.kind == "items" or config.evaluation.needs_reference else None
    )
    used = cached = _rows(splits.validation, splits.test, train)
    if config.loader.cache and not source.audio and (data.transform or data.train_transform):
        log.info("A transform gets each image at full size, so those images are decoded whenever they are read.")
        cached = used[:0] if data.transform else _rows(splits.validation, splits.test)
    checked = _checked(config, source, used, cached)
    checked.require_sound(", or go on without it: dataset.on_error=skip")
    for name, part in (("validation", splits.validation), ("test", splits.test)):
        if train and part and (copies := checked.copies(part.rows, train.rows)):
            pairs = some(f"{source.path(copy)} is {source.path(original)}" for copy, original in copies)
            warnings.warn(
                f"The training data has copies of {len(copies):,} of the {len(part):,} {name} files: {pairs}. "
                f"The {name} figures may flatter.",
                stacklevel=2,
            )
    return splits.read_from(checked.source)


def prepared_whole(config: Config, source: FileSource) -> FileSource:
    """For files that are not the dataset's, such as noises."""
    checked = _checked(config, source, np.arange(len(source)), np.arange(len(source)))
    checked.require_sound()
    return checked.source


def _checked(config: Config, source: FileSource, rows: np.ndarray, cached: np.ndarray) -> Checked:
    settings = config.loader
    workers = usable_cores() if settings.workers == "auto" else settings.workers
    if settings.cache and len(cached):
        source = decode_once(source, cached, settings.cache_gb, workers)
    return check_files(source, rows, workers)


def _rows(*parts: Items | None) -> np.ndarray:
    return np.sort(np.concatenate([part.rows for part in parts if part]))
