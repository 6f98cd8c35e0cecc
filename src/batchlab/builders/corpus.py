"""Building the corpus that a config names: the labelled items, before they are split."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from batchlab.config.trust import foreign_targets
from batchlab.config.validate import Config
from batchlab.data.cache.folder import held_folders, hold_folders
from batchlab.data.corpus import Corpus, NoDataError
from batchlab.data.datasets.huggingface import is_huggingface
from batchlab.data.datasets.tables import table
from batchlab.data.encoded import EncodedModality
from batchlab.data.files import FileSource
from batchlab.data.formats.entry import ListOptions
from batchlab.data.loader import seed_globals
from batchlab.data.opening import prepare_corpus
from batchlab.data.request import DataRequest
from batchlab.errors import UserError
from batchlab.runs.identity import REPLICATE_KEYS
from batchlab.runs.log import log, record_messages
from batchlab.seeding import Purpose, derived_seed
from batchlab.system.cache import SweepCache


def choice_for(data: Any) -> str:
    """Return the choice of `dataset` that has the settings for data that is passed in Python."""
    if not (isinstance(data, Corpus) or is_huggingface(data)):
        raise UserError(
            f"data= takes a Hugging Face dataset or batchlab.data.in_memory(items, labels), and got a "
            f"{type(data).__name__}."
        )
    return "tensor" if isinstance(data, Corpus) else "huggingface"


def build_request(config: Config, **purpose: Any) -> DataRequest:
    """Return what the config's run asks of its data, with the fields of `purpose` in place of the run's own."""
    uses: dict[str, Any] = {"trains": config.trainer.trains, "needs_reference": config.evaluation.needs_reference}
    return DataRequest(config.data, config.loader, **uses | purpose)


def build_corpus(config: Config, request: DataRequest, data: Any = None) -> Corpus:
    """Read the config's dataset, or take the `data` from Python, and prepare it as the request says."""
    corpus, section, settings = _build_dataset(config, request, data), config.values["dataset"], config.data
    unit, boxes = section.get("span_unit", "auto"), section.get("boxes", True)
    options = ListOptions(settings.encoding, None, unit, settings.channel_column, config.evaluation.groups, boxes)
    tables = []
    if config.component("dataset").target is table:
        tables = [(section["test_path"], section["test_root"] or section["root"]), (section["path"], section["root"])]
    return prepare_corpus(corpus, request, options, [(path, root) for path, root in tables if path is not None])


def _build_dataset(config: Config, request: DataRequest, data: Any) -> Corpus:
    settings, dataset = config.data, config.component("dataset")
    validation = None if settings.validates_on_pairs else settings.validation_path
    if validation is not None and (data is not None or not dataset.takes("validation")):
        raise UserError(
            f"dataset.validation={settings.validation} is read as a folder or a trial list, which this dataset does "
            "not take. Use a share, such as dataset.validation=0.15, or dataset.validation=none."
        )
    if settings.channel_column is not None and not dataset.takes("channel_column"):
        raise UserError(f"dataset.channel={settings.channel} names a column of a table. Use dataset.channel=0, or 1.")
    if is_huggingface(data) and dataset.choice not in ("huggingface", "pairs"):
        raise UserError(f"dataset={dataset.choice} names other data than the one that is given. Leave it out.")
    seed_globals(derived_seed(settings.split_seed, Purpose.DATASET))  # A user's function may draw from them.
    columns = {"channel_column": settings.channel_column, "group_columns": config.evaluation.groups}
    read = partial(dataset.build, validation=validation, **columns)
    try:
        if is_huggingface(data):
            data = read(data=data)
        corpus = _read_once(config, read, request.cache) if data is None else data
    except UserError as error:
        modality = error.__cause__.modality if isinstance(error.__cause__, NoDataError) else None
        if request.trains or validation or not settings.test_set_paths or not isinstance(modality, EncodedModality):
            raise
        return Corpus.empty(FileSource([], modality))
    if not isinstance(corpus, Corpus):
        raise UserError(
            f"dataset={dataset.choice} gave a {type(corpus).__name__}. "
            "Return batchlab.data.in_memory(dataset, labels) from a function of your own."
        )
    return corpus


def _read_once(config: Config, read: Callable[[], Corpus], cache: SweepCache) -> Corpus:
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
    with record_messages() as messages:
        corpus = read()
    cache.corpora[key] = corpus, messages, held_folders()
    return corpus
