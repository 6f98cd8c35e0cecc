"""Reading a dataset once for the jobs of a sweep that follow each other closely."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

from batchlab.config.trust import foreign_targets
from batchlab.config.validate import Config
from batchlab.data.cache.folder import held_folders, hold_folders
from batchlab.data.corpus import Corpus
from batchlab.runs.identity import REPLICATE_KEYS
from batchlab.runs.log import log, recorded
from batchlab.system.memo import remembered

FRESH_SECONDS = 60
"""Files may change while a long sweep runs, and a long job gains nothing."""


def read_once(config: Config, read: Callable[[], Corpus]) -> Corpus:
    """Each job logs what the reading said. A dataset of the user's own may have a state, and is always built."""
    section = config.values["dataset"]
    if foreign_targets(section) or not log.handlers:  # Outside a job, what it said would be lost.
        return read()
    settings = {name: value for name, value in section.items() if f"dataset.{name}" not in REPLICATE_KEYS}
    key = repr([settings, config.evaluation.groups, Path.cwd()])
    fresh = False

    def first() -> tuple[Corpus, list[logging.LogRecord], list[Path]]:
        nonlocal fresh
        with recorded() as said:
            corpus, fresh = read(), True
        return corpus, said, held_folders()

    corpus, said, folders = remembered("datasets", (key, time.monotonic() // FRESH_SECONDS), first, most=1)
    if not fresh:
        hold_folders(folders)
        for record in said:
            log.log(record.levelno, record.getMessage())
    return corpus
