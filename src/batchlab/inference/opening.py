"""Opening the data that a command names, and telling whether it is the run's own."""

import warnings
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import NamedTuple

from batchlab.builders.corpus import build_corpus, build_request
from batchlab.config.trust import foreign_targets, require_trust, working_in
from batchlab.config.validate import Config
from batchlab.data.corpus import Corpus
from batchlab.data.opening import hold_out
from batchlab.data.request import DataRequest
from batchlab.data.splits import Splits
from batchlab.errors import UserError
from batchlab.inference.named_data import NamedData
from batchlab.runs.folder import RunFolder
from batchlab.runs.lineage import ancestors_trained_on
from batchlab.runs.record import RunRecord


class OpenedData(NamedTuple):
    """A corpus as a trained model reads it. `own_splits` are the run's, if this is the run's data."""

    config: Config
    request: DataRequest
    corpus: Corpus
    own_splits: Splits | None


def open_data(named: NamedData) -> OpenedData:
    if named.is_own:
        return _open(named, named.own_config(), in_runs_folder=True)
    if not named.is_other:
        with suppress(UserError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They may be of a mixture of old and new data that nobody asked for.
            if (moved := _open(named, named.own_config(), in_runs_folder=True)).own_splits is not None:
                return moved
    return _open(named, named.other_config(), in_runs_folder=named.keeps_files)


def _open(named: NamedData, config: Config, in_runs_folder: bool) -> OpenedData:
    run = named.run
    if not run.trust:
        require_trust(foreign_targets(config.values["dataset"]), run.folder.path)
    request = build_request(config, trains=False, modality=run.modality)
    with working_in(named.request.working_folder, run.trust) if in_runs_folder else nullcontext():
        corpus = build_corpus(config, request, named.data)
    return OpenedData(config, request, corpus, _own_splits(corpus, request, run.folder))


def _own_splits(corpus: Corpus, request: DataRequest, folder: RunFolder) -> Splits | None:
    """Return the run's splits if the corpus, split as the run split it, has the run's fingerprint."""
    stored = RunRecord(folder.path).metrics.data
    count = sum(size.items for size in stored.sizes.values())
    if not (
        count <= len(corpus.items) <= count + sum(stored.left_out.values()) or corpus.named_sets or corpus.judgements
    ):
        return None
    try:
        splits = hold_out(corpus, replace(request, trained=ancestors_trained_on(folder)))
    except UserError:
        return None
    return splits if splits.fingerprint == stored.fingerprint else None
