"""Finding every unreadable file before it is needed, and the files that are copies of each other."""

import hashlib
import logging
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from batchlab.data.cache.decoding import Work, each_file
from batchlab.data.cache.room import store_of, waited_for
from batchlab.data.cache.store import Store
from batchlab.data.encoded import EncodedSource, UnreadableError
from batchlab.errors import UserError
from batchlab.system.files import file_digest

log = logging.getLogger(__name__)

DIGEST_BYTES, MOST_LISTED = 16, 1000
SILENT = b"silent".ljust(DIGEST_BYTES, b".")
"""In place of the digest of any silent clip."""


class Checked(NamedTuple):
    """By row of `source`: a digest of each readable file as decoded, and what is wrong with each of the others."""

    source: EncodedSource
    digests: np.ndarray
    faults: dict[int, str]

    @property
    def causes(self) -> dict[str, str]:
        return {self.source.location(row): cause for row, cause in sorted(self.faults.items())}

    @property
    def silent(self) -> list[str]:
        return [self.source.location(row) for row in np.flatnonzero(self.digests == SILENT).tolist()]

    def require_readable(self, way_out: str = "") -> None:
        if self.faults:
            rows = sorted(self.faults)[:MOST_LISTED]
            listed = "".join(f"\n  {self.source.location(row)}: {self.faults[row]}" for row in rows)
            listed += f"\n  and {len(self.faults) - len(rows):,} more" * (len(self.faults) > len(rows))
            count = "1 file" if len(self.faults) == 1 else f"{len(self.faults):,} files"
            raise UserError(f"{count} can't be read:{listed}\nRepair or remove what is listed{way_out}.")

    def copies(self, rows: np.ndarray, others: "Checked", originals: np.ndarray) -> list[str]:
        """For each of `rows` that has the contents of one of the `originals` among `others`, both of them."""
        # Found by their first halves, since numbers are sorted many times faster than strings.
        own, theirs = self.digests.view(np.uint64)[::2][rows], others.digests.view(np.uint64)[::2][originals]
        order = theirs.argsort(kind="stable")
        nearest = originals[order[theirs[order].searchsorted(own, side="right") - 1]]
        copied = (self.digests[rows] == others.digests[nearest]) & (self.digests[rows] != SILENT)
        pairs = zip(rows[copied].tolist(), nearest[copied].tolist(), strict=True)
        return [f"{self.source.location(row)} is {others.source.location(original)}" for row, original in pairs]


def check_files(source: EncodedSource, rows: np.ndarray, workers: int) -> Checked:
    """The cache remembers a readable file until it changes. The others are tried again, as a fault may pass."""
    faults: dict[int, str] = {}
    undecoded = np.ones(len(source), bool) if source.stored is None else source.stored.spans[:, 0] < 0
    digests = _remembered(store_of(source, "checked"), source, rows, _digest, workers, faults, undecoded, "Checking")
    by_row = np.zeros(len(source), digests.dtype)
    by_row[rows] = digests
    return Checked(source, by_row, faults)


def content_digests(source: EncodedSource, rows: np.ndarray, workers: int) -> np.ndarray:
    """For a source of files: of their own bytes, which are the same on every machine. An unreadable one's is empty."""
    store, every = store_of(source, "hashed", recipe="sha256"), np.ones(len(source), bool)
    return _remembered(store, source, rows, _content_digest, workers, {}, every, "Reading")


def _remembered(
    store: Store,
    source: EncodedSource,
    rows: np.ndarray,
    work: Work,
    workers: int,
    faults: dict[int, str],
    on_disk: np.ndarray,
    doing: str,
) -> np.ndarray:
    """The digest that `work` gives for each row. `on_disk` marks the rows for which it has to open a file."""
    keys = source.keys(rows)
    with suppress(OSError), waited_for(store):
        known = store.fixed(keys, DIGEST_BYTES)
        if not len(unknown := rows[known == b""]):
            return known
        if files := int(on_disk[unknown].sum()):
            log.info(f"{doing} {files:,} files")
        store.append(each_file(source, unknown, work, min(workers, files), faults))
        return store.fixed(keys, DIGEST_BYTES)

    # There is no cache to write to.
    made: dict[bytes, bytes] = {}
    for block_keys, digests in each_file(source, rows, work, workers, faults):
        made.update(zip(block_keys.tolist(), digests, strict=True))
    return np.array([made.get(key, b"") for key in keys.tolist()], f"S{DIGEST_BYTES}")


def _digest(source: EncodedSource, row: int) -> bytes:
    decoded = np.ascontiguousarray(source.decode(row) if (cached := source.cached_bytes(row)) is None else cached)
    return SILENT if source.kind.is_silent(decoded) else hashlib.sha256(decoded.data).digest()[:DIGEST_BYTES]


def _content_digest(source: EncodedSource, row: int) -> bytes:
    try:
        return file_digest(Path(source.location(row)))[:DIGEST_BYTES]
    except OSError as error:
        raise UnreadableError(str(error)) from error
