"""Dividing pairs into training, validation and test parts that do not leak."""

import hashlib
import logging
from dataclasses import replace
from functools import cached_property

import numpy as np

from batchlab.class_names import text_digests
from batchlab.data.contents import Contents
from batchlab.data.corpus import TEST, TRAIN, VALIDATION, Corpus, LeftOut, Reason
from batchlab.data.judgements import MISSING, Judgements
from batchlab.data.pair_items import PairItems, PairSet
from batchlab.data.settings import DataSettings
from batchlab.data.source import SILENT
from batchlab.data.splits import Splits
from batchlab.errors import UserError
from batchlab.labels import dense, find_components
from batchlab.seeding import Purpose, stream
from batchlab.training_record import TrainingRecord

log = logging.getLogger(__name__)

GIANT = 0.2
"""The share of the pairs above which a connected group is too large to keep in one part."""
SHARED_POSITIVES = 0.1
"""The share of a given test part's positives that training must have too, for validation to be drawn by query."""


def split_pairs(
    corpus: Corpus, contents: Contents, settings: DataSettings, trained: TrainingRecord, tests_all: bool
) -> Splits:
    """Hold out whatever the pairs do not bring themselves, and leave out what would leak.

    Args:
        trained: What the model was trained on before. No such query is scored.
        tests_all: Score all the pairs, or the test part that they bring, and keep no other part.
    """
    _check_settings(settings)
    table = _PairTable(corpus, contents, trained)
    if tests_all:
        table.keep(table.rows.parts == TEST if TEST in table.rows.parts else np.ones(len(table.rows), bool))
        table.rows.parts[:] = TEST
    elif not (settings.validation_share or settings.validation_path):
        table.keep(table.rows.parts != VALIDATION)
    table.leave_out(table.is_known() & (table.rows.parts != TRAIN), "trained_on")
    was_given = tests_all or TEST in table.given_parts
    if was_given and TEST not in table.rows.parts:
        raise UserError("Nothing of the test data is left to score. Give queries that the model has not met.")
    if not was_given:
        table.draw(TEST, settings.test, [settings.split_seed], by_query=False)
    table.leave_out_leaks()

    shared, by_query = None, was_given and table.shares_positives() and settings.validation_like_test
    if settings.validation_share and VALIDATION not in table.rows.parts and TRAIN in table.rows.parts:
        shared = table.fingerprint(settings.validation_share)
        seeds = [settings.split_seed, *([] if settings.validation_seed is None else [settings.validation_seed])]
        table.draw(VALIDATION, settings.validation_share, seeds, by_query)
        table.leave_out_leaks()
    if table.split_queries:
        log.info(f"{table.split_queries:.0%} of the pairs are in giant connected groups, which are split by query.")

    train = table.train()
    return Splits(
        by="pairs",
        train=train,
        validation=table.held_out(VALIDATION, settings.validation_documents, settings.split_seed),
        test=_require(table.held_out(TEST)),
        fingerprint=table.fingerprint(0),
        skipped=corpus.skipped,
        shared_fingerprint=shared,
        left_out=table.left_out,
        training=table.record(train),
    )


class _PairTable:
    """A corpus's judgements while they are split. Arrays by item have one more entry, for a missing document.

    Attributes:
        split_queries: The share of the pairs that a draw has found in giant groups.
    """

    def __init__(self, corpus: Corpus, contents: Contents, trained: TrainingRecord) -> None:
        assert corpus.judgements is not None
        self._items, self._trained, self.left_out = corpus.items, trained, list(corpus.left_out)
        self.split_queries, self.given_parts = 0.0, np.unique(corpus.judgements.parts)
        size, present = len(corpus.items.source) + 1, corpus.items.indices
        self._digests = np.zeros((2, size), np.uint64)
        self._digests[:, present] = contents.digests, contents.file_digests
        self._copies = np.arange(size) + size
        self._copies[present] = contents.copies
        self._copies = dense(self._copies)
        readable = np.isin(np.arange(size), np.r_[present, size - 1])

        self.rows = rows = corpus.judgements
        self.keep(readable[rows.queries] & readable[rows.documents])
        self.leave_out(
            (self._digests[0, self.rows.queries] == SILENT) | (self._digests[0, self.rows.documents] == SILENT),
            "silent",
        )
        self.rows = replace(self.rows, corpus=rows.corpus[readable[rows.corpus]])
        if not rows.has_ids:
            self._merge_copies()
        self._leave_out_repeats()

    def keep(self, mask: np.ndarray) -> None:
        self.rows = self.rows.take(mask)

    def leave_out(self, mask: np.ndarray, reason: Reason) -> None:
        if len(queries := self.rows.queries[mask & self.rows.is_pair]):
            self.left_out.append(LeftOut(reason, self._items.source, queries))
        self.keep(~mask)

    def is_known(self) -> np.ndarray:
        """Return a mask of the rows whose query the model was trained on. Either side of a scored pair counts."""
        known = np.logical_or(*np.isin(self._digests, self._trained.items))
        return known[self.rows.queries] | (known[self.rows.documents] & self.rows.scored)

    def shares_positives(self) -> bool:
        """Return True if training has many of the test's positives, as where all search one corpus, and say so."""
        rows = self.rows.take(self.rows.is_pair & (self.rows.documents != MISSING))
        train, test = (self._copies[rows.documents[rows.parts == part]] for part in (TRAIN, TEST))
        if (share := np.isin(test, train).sum() / max(len(test), 1)) > SHARED_POSITIVES:
            log.info(f"As the data comes, {share:.0%} of the test's positives also match a training query.")
        return bool(share > SHARED_POSITIVES)

    def draw(self, part: int, share: float, seeds: list[int], by_query: bool) -> None:
        """Move a share of the training pairs to a part. Groups are taken in the order of their names' digests."""
        rows, name = self.rows, "test" if part == TEST else "validation"
        own = np.flatnonzero(rows.parts == TRAIN)
        groups = dense(self._find_groups(rows.take(own), by_query))
        queries, inverse = np.unique(rows.queries[own], return_inverse=True)
        names = np.full(groups.max(initial=-1) + 1, np.iinfo(np.uint64).max, np.uint64)
        np.minimum.at(names, groups, text_digests(map(self._items.source.name, queries.tolist()))[inverse])
        sizes = np.bincount(groups, rows.is_pair[own])
        free = np.flatnonzero((np.bincount(groups, self.is_known()[own]) == 0) & (sizes > 0))
        order = free[text_digests(f"{part} {seeds} {each}" for each in names[free].tolist()).argsort(kind="stable")]
        count = max(2, int(np.sum(sizes[order].cumsum() - sizes[order] / 2 < share * sizes.sum())))
        if (count := min(count, len(free), int(np.sum(sizes > 0)) - 2)) < 2:
            way_out = (
                "Add pairs, or use validation=none." if part == VALIDATION else "Add pairs, or set test_path=FILE."
            )
            raise UserError(f"Too few queries are left to hold a {name} part out: {len(free)} that are new. {way_out}")
        rows.parts[own[np.isin(groups, order[:count])]] = part

    def leave_out_leaks(self) -> None:
        """Take out of training, and then of validation, each row with an item that is a query of a later part."""
        for part in (TRAIN, VALIDATION):
            rows = self.rows
            later = rows.is_pair & (rows.parts > part)
            asked = np.zeros(len(self._copies), bool)
            asked[self._copies[np.r_[rows.queries[later], rows.documents[later & rows.scored]]]] = True
            leaking = asked[self._copies[rows.queries]] | asked[self._copies[rows.documents]]
            self.leave_out(leaking & (rows.parts == part), "leaks")

    def train(self) -> PairItems | None:
        rows = self.rows.take((self.rows.parts == TRAIN) & (self.rows.documents != MISSING))
        if rows.is_pair.any():
            return PairItems.of(self._items, rows, self._copies)
        if TRAIN in self.given_parts and (self.rows.parts != TEST).any():
            raise UserError("No pair is left to train on. Give training pairs that are not in the held-out data too.")
        return None

    def held_out(self, part: int, most_documents: int | None = None, seed: int = 0) -> PairSet | None:
        """Return a part's set, with its own documents and a sample of the corpus, up to `most_documents` in all."""
        rows, name = self.rows.take(self.rows.parts == part), "test" if part == TEST else "validation"
        if not rows.is_pair.any():
            return None
        rows = rows.take(np.isin(rows.queries, rows.queries[rows.is_pair]))
        if rows.scored[0] and len(np.unique(rows.grades)) < 2:
            raise UserError(f"All {name} pairs have the score {rows.grades[0]:g}. Add pairs with other scores.")
        others = np.setdiff1d(rows.corpus[: 0 if rows.scored[0] else None], rows.documents)
        if most_documents is not None:
            others = stream(seed, Purpose.SPLIT).permutation(others)[
                : max(most_documents - len(set(rows.documents)), 0)
            ]
        found = PairSet.among(self._items, name, replace(rows, corpus=others), self._copies)
        if len(found.judged.corpus) < 2:
            raise UserError(f"The {name} queries have one document to choose from. Add pairs, or set corpus=FILE.")
        return found

    def record(self, train: PairItems | None) -> TrainingRecord:
        if train is None:
            return TrainingRecord()
        digests = np.unique(self._digests[:, np.r_[train.indices, train.pairs.documents]])
        return TrainingRecord(items=digests[digests != 0])

    def fingerprint(self, validation_share: float) -> str:
        """Return a digest of the data and of its parts as they are now."""
        rows, digest = self.rows, hashlib.sha256(self._data_digest)
        for column in (rows.queries, rows.documents, rows.grades, rows.parts, dense(rows.sources), rows.corpus):
            digest.update(column.astype("<f8").tobytes())
        digest.update(repr(float(validation_share)).encode())
        return digest.hexdigest()[:16]

    @cached_property
    def _data_digest(self) -> bytes:
        return self._items.source.fingerprint(self._items.indices)

    def _find_groups(self, rows: Judgements, by_query: bool) -> np.ndarray:
        """Return a number for each row, which it shares with the rows that must stay in its part."""
        queries = self._copies[rows.queries]
        if by_query or not len(rows):
            return queries
        links = np.column_stack([queries, self._copies[rows.documents]])[rows.is_pair & (rows.documents != MISSING)]
        connected = find_components(np.arange(len(self._copies)), pairs=links)[queries]
        shares = np.bincount(connected, rows.is_pair) / max(rows.is_pair.sum(), 1)
        has_several = np.bincount(connected[np.unique(queries, return_index=True)[1]]) > 1
        giant = (shares > GIANT) & has_several
        self.split_queries = self.split_queries or float(shares[giant].sum())
        return np.where(giant[connected], queries + len(self._copies), connected)

    def _merge_copies(self) -> None:
        """Let the first of its copies stand for each query, and for each document. Scored pairs stay as they are."""
        rows = self.rows

        def firsts(indices: np.ndarray) -> np.ndarray:
            first = np.full(len(self._copies), len(self._copies))
            np.minimum.at(first, self._copies[indices], indices)
            return first[self._copies]

        asking, asked = firsts(rows.queries[~rows.scored]), firsts(np.r_[rows.documents[~rows.scored], rows.corpus])
        self.rows = replace(
            rows,
            queries=np.where(rows.scored, rows.queries, asking[rows.queries]),
            documents=np.where(rows.scored, rows.documents, asked[rows.documents]),
            corpus=np.unique(asked[rows.corpus]),
        )

    def _leave_out_repeats(self) -> None:
        """Keep the highest grade of a query and a document in a part. Triplets repeat a pair for each negative."""
        rows = self.rows
        order = np.lexsort((-rows.grades, rows.documents, rows.queries, rows.parts))
        keys = np.stack([rows.parts, rows.queries, rows.documents])[:, order]
        repeats = np.zeros(len(rows), bool)
        repeats[order[1:]] = (keys[:, 1:] == keys[:, :-1]).all(axis=0)
        self.keep(~repeats | rows.scored | (rows.documents == MISSING))


def _require(test: PairSet | None) -> PairSet:
    if test is None:
        raise UserError("No test query has a positive. Give it pairs that match.")
    return test


def _check_settings(settings: DataSettings) -> None:
    usual = DataSettings()
    for name in ("split", "split_version", "cv_folds", "ambiguous_labels", "shared_names"):
        if (value := getattr(settings, name)) != getattr(usual, name):
            raise UserError(f"{name}={value} is for data with classes, and this has pairs. Leave it out.")
