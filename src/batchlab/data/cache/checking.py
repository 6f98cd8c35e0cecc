"""Finding every unreadable file before it is needed, and taking digests of the others."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from batchlab.data.cache.decoding import Work, each_file
from batchlab.data.cache.room import store_of, waited_for
from batchlab.data.cache.store import Store
from batchlab.data.encoded import EncodedSource, UnreadableError
from batchlab.data.source import SILENT, Digests, digest_of
from batchlab.errors import UserError
from batchlab.system.files import file_digest

log = logging.getLogger(__name__)

DIGEST_BYTES, MOST_LISTED = 16, 1000
CHECK_FORMAT = 2


class Checked(NamedTuple):
    """The `digests` of the readable files as decoded, and by row of `source` what is wrong with each of the others."""

    source: EncodedSource
    digests: Digests
    faults: dict[int, str]

    @property
    def causes(self) -> dict[str, str]:
        return {self.source.location(row): cause for row, cause in sorted(self.faults.items())}

    def require_readable(self, way_out: str = "") -> None:
        if self.faults:
            rows = sorted(self.faults)[:MOST_LISTED]
            listed = "".join(f"\n  {self.source.location(row)}: {self.faults[row]}" for row in rows)
            listed += f"\n  and {len(self.faults) - len(rows):,} more" * (len(self.faults) > len(rows))
            count = "1 file" if len(self.faults) == 1 else f"{len(self.faults):,} files"
            raise UserError(f"{count} can't be read:{listed}\nRepair or remove what is listed{way_out}.")


def check_files(source: EncodedSource, rows: np.ndarray, workers: int) -> Checked:
    """The cache remembers a readable file until it changes. The others are tried again, as a fault may pass."""
    faults: dict[int, str] = {}
    undecoded = np.ones(len(source), bool) if source.stored is None else source.stored.spans[:, 0] < 0
    store = store_of(source, "checked", f"{source.modality.recipe} {CHECK_FORMAT}")
    by_row = np.zeros(len(source), [("exact", "<u8"), ("perceptual", "<f2", (source.modality.hash_length,))])
    found = _remembered(store, source, rows, _digests, by_row.itemsize, workers, faults, undecoded, "Checking")
    by_row[rows] = found.view(by_row.dtype)
    return Checked(
        source, Digests(by_row["exact"], by_row["perceptual"] if source.modality.hash_length else None), faults
    )


def content_digests(source: EncodedSource, rows: np.ndarray, workers: int) -> np.ndarray:
    """For a source of files: of their own bytes, which are the same on every machine. An unreadable one's is empty."""
    store, every = store_of(source, "hashed", recipe="sha256"), np.ones(len(source), bool)
    return _remembered(store, source, rows, _content_digest, DIGEST_BYTES, workers, {}, every, "Reading")


def _remembered(
    store: Store,
    source: EncodedSource,
    rows: np.ndarray,
    work: Work,
    size: int,
    workers: int,
    faults: dict[int, str],
    on_disk: np.ndarray,
    doing: str,
) -> np.ndarray:
    """The `size` bytes that `work` gives for each row. `on_disk` marks the rows for which it has to open a file."""
    keys = source.keys(rows)
    with suppress(OSError), waited_for(store):
        known = store.fixed(keys, size)
        if not len(unknown := rows[known == b""]):
            return known
        if files := int(on_disk[unknown].sum()):
            log.info(f"{doing} {files:,} files")
        store.append(each_file(source, unknown, work, min(workers, files), faults))
        return store.fixed(keys, size)

    # There is no cache to write to.
    made: dict[bytes, bytes] = {}
    for block_keys, digests in each_file(source, rows, work, workers, faults):
        made.update(zip(block_keys.tolist(), digests, strict=True))
    return np.array([made.get(key, b"") for key in keys.tolist()], f"S{size}")


def _digests(source: EncodedSource, row: int) -> bytes:
    kind, decoded = source.modality, source.decode(row) if (cached := source.cached_bytes(row)) is None else cached
    return (SILENT.astype("<u8").tobytes() if kind.is_silent(decoded) else digest_of(decoded)) + kind.perceptual_hash(
        decoded
    )


def _content_digest(source: EncodedSource, row: int) -> bytes:
    try:
        return file_digest(Path(source.location(row)))[:DIGEST_BYTES]
    except OSError as error:
        raise UnreadableError(str(error)) from error
