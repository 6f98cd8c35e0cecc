"""The metrics of held-out pairs: those of a search, or Spearman's correlation with given scores."""

from typing import Any

import numpy as np

from batchlab.data.corpus import Trials
from batchlab.data.judgements import MISSING
from batchlab.data.pair_items import PairSet
from batchlab.errors import UserError
from batchlab.evaluation.evaluator import Embed, Evaluator, Measurement
from batchlab.evaluation.resampling import FEWEST_CLASSES, Ratio, bootstrap
from batchlab.evaluation.search import Relevant, search_keys, search_metrics
from batchlab.evaluation.settings import EvaluationSettings
from batchlab.labels import text_array
from batchlab.samplers.arrays import spans
from batchlab.seeding import Purpose, stream

FOR_CLASSES = ("as_norm", "subtract_mean", "ways", "fpir", "groups")


class PairEvaluator(Evaluator):
    """An evaluation of pairs. They are also verified, which gives thresholds, unless their scores are graded."""

    def __init__(self, items: PairSet, settings: EvaluationSettings, seed: int) -> None:
        if used := [name for name in FOR_CLASSES if getattr(settings, name)]:
            raise UserError(f"evaluation.{used[0]} is for data with classes, and this has pairs. Leave it out.")
        self._set, self._judged, self._searches = items, items.judged, items.relation == "pairs"
        trials = _sample_trials(items, settings.max_pairs, seed) if self._searches else _scored_trials(items)
        super().__init__(items, settings, seed, trials=trials)
        self.trials = None if self._searches else trials

    @property
    def keys(self) -> list[str]:
        return [*(search_keys(self._settings.recall_at) if self._searches else ["spearman"]), *super().keys]

    def measure(self, embed: Embed) -> Measurement:
        measured = super().measure(embed)
        if self._searches:
            ratios = {name: Ratio(values, np.ones(len(values))) for name, values in self._search(measured).items()}
            own = {name: ratio.value for name, ratio in ratios.items()}
            return measured._replace(metrics=own | measured.metrics, ratios=ratios)
        from scipy.stats import spearmanr

        assert measured.scores is not None
        correlation = spearmanr(measured.scores, self._judged.grades).statistic if np.ptp(measured.scores) else 0
        return measured._replace(metrics={"spearman": float(correlation)} | measured.metrics)

    def detail(self, measured: Measurement) -> dict[str, Any]:
        """Return the DET curve, and the bootstrap over the queries of a search."""
        detail, queries = super().detail(measured), self._set.count()["classes"]
        if measured.ratios and queries >= FEWEST_CLASSES:
            detail["bootstrap"] = bootstrap(queries, measured.ratios, None, (), 0, self._seed)
        return detail

    def describe(self) -> dict[str, Any]:
        description = {
            key: value for key, value in super().describe().items() if key not in ("classes", "unlabelled_pairs")
        }
        if not self._searches:
            return description | {"pairs": "scored", "scored_pairs": len(self._judged)}
        sizes = {"queries": self._set.count()["classes"], "documents": len(self._judged.corpus)}
        return description | sizes | {"pairs": "queries and documents"}

    def _search(self, measured: Measurement) -> dict[str, np.ndarray]:
        judged, copies = self._judged, self._set.copies
        queries, rows = np.unique(judged.queries, return_inverse=True)
        columns = np.where(judged.documents == MISSING, MISSING, judged.corpus.searchsorted(judged.documents))
        # A corpus may hold the query itself, which is no answer.
        order = copies[judged.corpus].argsort()
        starts, ends = (copies[judged.corpus][order].searchsorted(copies[queries], side) for side in ("left", "right"))
        itself = np.repeat(np.arange(len(queries)), ends - starts), order[spans(starts, ends - starts)]
        relevant, unit = Relevant(rows, columns, judged.grades), measured.unit
        is_range = judged.corpus[-1] - judged.corpus[0] == len(judged.corpus) - 1  # Then no copy is needed.
        documents = unit[judged.corpus[0] : judged.corpus[-1] + 1] if is_range else unit[judged.corpus]
        return search_metrics(unit[queries], documents, relevant, self._settings.recall_at, itself)


def _scored_trials(items: PairSet) -> Trials:
    judged, levels = items.judged, np.unique(items.judged.grades)
    names = text_array([items.source.name(index) for index in items.indices.tolist()])
    return Trials(names, judged.queries, judged.documents, judged.grades == levels[1] if len(levels) == 2 else None)


def _sample_trials(items: PairSet, most: int, seed: int) -> Trials:
    """Return the matches, and as impostors all other pairs of a query and a document, or a sample of them."""
    judged = items.judged.take(items.judged.documents != MISSING)
    queries, documents, copies = np.unique(items.judged.queries), judged.corpus, items.copies.astype(np.int64)
    total = len(queries) * len(documents)
    drawn = np.arange(total) if total <= most else stream(seed, Purpose.PAIRS).integers(total, size=most)
    left, right = queries[drawn // len(documents)], documents[drawn % len(documents)]
    known = np.isin(copies[left] << 32 | copies[right], copies[judged.queries] << 32 | copies[judged.documents])
    impostors = ~known & (copies[left] != copies[right])
    targets = np.arange(len(judged) + impostors.sum()) < len(judged)
    return Trials(
        np.arange(len(items)),
        np.r_[judged.queries, left[impostors]],
        np.r_[judged.documents, right[impostors]],
        targets,
    )
