"""Opening the data that a command names, prepared as the run's own was."""

import warnings
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple

from batchlab.builders.corpus import build_corpus
from batchlab.builders.data import split_as_configured
from batchlab.builders.lineage import inherited_by
from batchlab.config.trust import foreign_targets, require_trust, working_in
from batchlab.config.validate import Config
from batchlab.data.corpus import Corpus
from batchlab.data.encoded import EncodedSource
from batchlab.data.modalities.arrays import item_tensor
from batchlab.data.source import Source, spread_rows
from batchlab.data.splits import Splits
from batchlab.errors import UserError
from batchlab.inference.card import LoadedRun, ModelCard
from batchlab.inference.evaluation_data import EvaluationData, Scope
from batchlab.runs.folder import RunFolder, read_json
from batchlab.runs.request import corrupt_file


class Opened(NamedTuple):
    """`own_splits` are the run's, if this is its data."""

    config: Config
    corpus: Corpus
    own_splits: Splits | None


def open_data(run: LoadedRun, asked: EvaluationData, data: Any) -> Opened:
    def opened(config: Config, as_started: bool) -> Opened:
        if not run.trust:
            require_trust(foreign_targets(config.values["dataset"]), run.folder.path)
        with working_in(asked.request.working_folder, run.trust) if as_started else nullcontext():
            corpus = build_corpus(config, data, partial(_as_in_the_run, card=run.card))
        return Opened(config, corpus, _own_splits(config, corpus, run.folder))

    if asked.scope is Scope.RECORDED:
        return opened(asked.as_recorded(), as_started=True)
    if asked.scope is Scope.MOVED_OR_OTHER:
        with suppress(UserError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They may be of a mixture of old and new data that nobody asked for.
            if (moved := opened(asked.as_recorded(), as_started=True)).own_splits is not None:
                return moved
    return opened(asked.as_other(), as_started=asked.keeps_data)


def _as_in_the_run(source: Source, card: ModelCard) -> Source:
    inputs, media = card.inputs, card.inputs.media
    if isinstance(source, EncodedSource):
        if media is not None and source.modality.name == media.name:
            return source.read_as(media)
    elif media is None and (inputs.transform or list(item_tensor(source.load(0)).shape) == inputs.shape):
        inputs.check_scale(item_tensor(source.load(row)) for row in spread_rows(len(source)))
        return source
    taken = f"arrays of the shape {inputs.shape}" if media is None else f"files of {inputs.kind}"
    raise UserError(f"This model takes {taken}, and that data is something else. Name other data.")


def _own_splits(config: Config, corpus: Corpus, folder: RunFolder) -> Splits | None:
    """The run's own, if this is its data."""
    try:
        stored = read_json(folder.metrics_file)["data"]
        count, fingerprint = sum(size["items"] for size in stored["sizes"].values()), stored["fingerprint"]
        most = count + sum(stored.get("left_out", {}).values())
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise corrupt_file(folder.metrics_file, error) from error
    if not (count <= len(corpus.items) <= most or corpus.named_sets):
        return None
    try:
        splits = split_as_configured(config, corpus, inherited_by(folder))
    except UserError:
        return None
    return splits if splits.fingerprint == fingerprint else None
