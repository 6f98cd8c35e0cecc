"""Reading a dataset once for the jobs of a sweep that follow each other closely."""

from collections.abc import Callable
from pathlib import Path

from batchlab.config.trust import foreign_targets
from batchlab.config.validate import Config
from batchlab.data.cache.folder import held_folders, hold_folders
from batchlab.data.corpus import Corpus
from batchlab.runs.identity import REPLICATE_KEYS
from batchlab.runs.log import log, recorded
from batchlab.system.cache import SweepCache


def read_once(config: Config, read: Callable[[], Corpus], cache: SweepCache) -> Corpus:
    """Return the corpus from the cache if an earlier job read it, and log again what that reading logged."""
    section = config.values["dataset"]
    # A user's own dataset may have a state. Outside a job, the messages of the reading would be lost.
    if foreign_targets(section) or not log.handlers:
        return read()
    settings = {name: value for name, value in section.items() if f"dataset.{name}" not in REPLICATE_KEYS}
    key = repr([settings, config.evaluation.groups, Path.cwd()])
    if (earlier := cache.corpora.get(key)) is not None:
        corpus, messages, folders = earlier
        hold_folders(folders)
        for message in messages:
            log.log(message.levelno, message.getMessage())
        return corpus
    cache.corpora.clear()  # Two corpora may not fit into memory together.
    cache.digests.clear()
    with recorded() as messages:
        corpus = read()
    cache.corpora[key] = corpus, messages, held_folders()
    return corpus
