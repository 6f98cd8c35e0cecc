"""Finding every unreadable file before it is needed, and taking digests of the others."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from batchlab.data.cache.decoding import Work, process_files
from batchlab.data.cache.room import locate_store, lock_store
from batchlab.data.cache.store import Store
from batchlab.data.encoded import EncodedSource, UnreadableError
from batchlab.data.source import SILENT, Digests, digest_values
from batchlab.errors import UserError
from batchlab.system.files import file_digest

log = logging.getLogger(__name__)

DIGEST_BYTES, MOST_LISTED = 16, 1000
CHECK_FORMAT = 2


class Checked(NamedTuple):
    """The `digests` of a source's readable items as decoded, and the `faults` of the others by index."""

    source: EncodedSource
    digests: Digests
    faults: dict[int, str]

    @property
    def causes(self) -> dict[str, str]:
        return {self.source.location(index): cause for index, cause in sorted(self.faults.items())}

    def require_readable(self, way_out: str = "") -> None:
        if self.faults:
            indices = sorted(self.faults)[:MOST_LISTED]
            listed = "".join(f"\n  {self.source.location(index)}: {self.faults[index]}" for index in indices)
            listed += f"\n  and {len(self.faults) - len(indices):,} more" * (len(self.faults) > len(indices))
            count = "1 file" if len(self.faults) == 1 else f"{len(self.faults):,} files"
            raise UserError(f"{count} can't be read:{listed}\nRepair or remove what is listed{way_out}.")


def check_files(source: EncodedSource, indices: np.ndarray, workers: int) -> Checked:
    """Decode and digest these items. A readable file is remembered until it changes, and the others are retried."""
    faults: dict[int, str] = {}
    undecoded = np.ones(len(source), bool) if source.stored is None else source.stored.spans[:, 0] < 0
    store = locate_store(source, "checked", f"{source.modality.recipe} {CHECK_FORMAT}")
    digests = np.zeros(len(source), [("exact", "<u8"), ("perceptual", "<f2", (source.modality.hash_length,))])
    size = digests.itemsize
    found = _compute_once(store, source, indices, _digest_item, size, workers, faults, undecoded, "Checking")
    digests[indices] = found.view(digests.dtype)
    perceptual = digests["perceptual"] if source.modality.hash_length else None
    return Checked(source, Digests(digests["exact"], perceptual), faults)


def digest_files(source: EncodedSource, indices: np.ndarray, workers: int) -> np.ndarray:
    """Return a digest of each file's own bytes, which is empty if the file is unreadable."""
    store, every = locate_store(source, "hashed", recipe="sha256"), np.ones(len(source), bool)
    return _compute_once(store, source, indices, _digest_file, DIGEST_BYTES, workers, {}, every, "Reading")


def _compute_once(
    store: Store,
    source: EncodedSource,
    indices: np.ndarray,
    work: Work,
    size: int,
    workers: int,
    faults: dict[int, str],
    on_disk: np.ndarray,
    doing: str,
) -> np.ndarray:
    """Return the `size` bytes that `work` gives for each item. `on_disk` marks the items that need a file opened."""
    keys = source.keys(indices)
    with suppress(OSError), lock_store(store):
        known = store.read_fixed(keys, size)
        if not len(unknown := indices[known == b""]):
            return known
        if files := int(on_disk[unknown].sum()):
            log.info(f"{doing} {files:,} files")
        store.append(process_files(source, unknown, work, min(workers, files), faults))
        return store.read_fixed(keys, size)

    # There is no cache to write to.
    made: dict[bytes, bytes] = {}
    for block_keys, digests in process_files(source, indices, work, workers, faults):
        made.update(zip(block_keys.tolist(), digests, strict=True))
    return np.array([made.get(key, b"") for key in keys.tolist()], f"S{size}")


def _digest_item(source: EncodedSource, index: int) -> bytes:
    cached = source.cached_bytes(index)
    decoded = source.decode(index) if cached is None else cached
    exact = SILENT.astype("<u8").tobytes() if source.modality.is_silent(decoded) else digest_values(decoded)
    return exact + source.modality.perceptual_hash(decoded)


def _digest_file(source: EncodedSource, index: int) -> bytes:
    try:
        return file_digest(Path(source.location(index)))[:DIGEST_BYTES]
    except OSError as error:
        raise UnreadableError(str(error)) from error
