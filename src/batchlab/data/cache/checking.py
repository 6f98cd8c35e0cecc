"""Finding every unreadable file before it is needed, and the files that are copies of each other."""

import hashlib
import logging
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from batchlab.data.cache.decoding import each_file, store_of, waited_for
from batchlab.data.encoded import EncodedSource
from batchlab.errors import UserError

log = logging.getLogger(__name__)

DIGEST_BYTES = 16


class Checked(NamedTuple):
    """By row of `source`: a digest of each readable file as decoded, and what is wrong with each of the others."""

    source: EncodedSource
    digests: np.ndarray
    faults: dict[int, str]

    @property
    def causes(self) -> dict[str, str]:
        return {self.source.location(row): cause for row, cause in sorted(self.faults.items())}

    def require_readable(self, way_out: str = "") -> None:
        if self.faults:
            listed = "".join(f"\n  {path}: {cause}" for path, cause in self.causes.items())
            count = "1 file" if len(self.faults) == 1 else f"{len(self.faults):,} files"
            raise UserError(f"{count} can't be read:{listed}\nRepair or remove what is listed{way_out}.")

    def copies(self, rows: np.ndarray, others: "Checked", originals: np.ndarray) -> list[str]:
        """For each of `rows` that has the contents of one of the `originals` among `others`, both of them."""
        copied = rows[np.isin(self.digests[rows], others.digests[originals])]
        matched = originals[np.isin(others.digests[originals], self.digests[copied])]
        original = dict(zip(others.digests[matched].tolist(), matched.tolist(), strict=True))
        return [
            f"{self.source.location(row)} is {others.source.location(original[self.digests[row]])}"
            for row in copied.tolist()
        ]


def check_files(source: EncodedSource, rows: np.ndarray, workers: int) -> Checked:
    """The cache remembers a readable file until it changes. The others are tried again, as a fault may pass."""
    checked = Checked(source, np.zeros(len(source), f"S{DIGEST_BYTES}"), {})
    store, keys = store_of(source, "checked"), source.keys(rows)
    with suppress(OSError), waited_for(store):
        if len(unknown := rows[store.fixed(keys, DIGEST_BYTES) == b""]):
            undecoded = len(unknown) if source.stored is None else int((source.stored.spans[unknown, 0] < 0).sum())
            if undecoded:
                log.info(f"Checking {undecoded:,} files")
            store.append(each_file(source, unknown, _digest, min(workers, undecoded), checked.faults))
        checked.digests[rows] = store.fixed(keys, DIGEST_BYTES)
        return checked

    # There is no cache to write to.
    made: dict[bytes, bytes] = {}
    for block_keys, digests in each_file(source, rows, _digest, workers, checked.faults):
        made.update(zip(block_keys.tolist(), digests, strict=True))
    checked.digests[rows] = [made.get(key, b"") for key in keys.tolist()]
    return checked


def _digest(source: EncodedSource, row: int) -> bytes:
    cached = source.cached_bytes(row)
    return hashlib.sha256(source.decode(row).tobytes() if cached is None else cached.data).digest()[:DIGEST_BYTES]
