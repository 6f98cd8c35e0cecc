"""Digests of the code, the first weights and the files that a config names."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from batchlab.builders.files import rows_of, used_parts, workers_for_files
from batchlab.config.components import locate
from batchlab.config.trust import foreign_targets
from batchlab.config.validate import Config
from batchlab.data.cache.checking import content_digests
from batchlab.data.files import FileSource
from batchlab.data.listing import list_files
from batchlab.data.modalities.audio.modality import Audio
from batchlab.data.modalities.image.alignment import AlignedFaces
from batchlab.data.splits import Splits
from batchlab.models.weights import weights_file
from batchlab.runs.metrics import FileDigest
from batchlab.runs.provenance import Provenance, digest_code, digest_file

NOISE_FOLDERS = ("noise_root", "rir_root")
Files = tuple[FileSource, np.ndarray]
"""A source, and the indices of its items that the run reads."""


def build_provenance(config: Config, splits: Splits) -> Provenance:
    """Digest what a run is made from. Data that is not in files of its own is covered by its fingerprint."""
    sections = config.values | {"trainer": None}  # Its loggers affect no result.
    targets = [(key, target) for key, section in sections.items() for target in foreign_targets(section)]
    digests = digest_code(locate(key, target) for key, target in targets)
    if (weights := config.model.weights) is not None and (path := weights_file(weights)).is_file():
        digests[f"model.weights={weights}"] = digest_file(path)
    if isinstance(splits.modality, AlignedFaces):
        digests["dataset.detector"] = digest_file(splits.modality.detector.path)
    for name, found in _files(config, splits):
        contents = [content_digests(source, rows, workers_for_files(config)) for source, rows in found]
        # A file that can't be read has no digest, and is left for the check of files to name.
        if found and not any(b"" in digest for digest in contents):
            whole = hashlib.sha256(b"".join(digest.tobytes() for digest in contents)).hexdigest()[:16]
            digests[name] = FileDigest(path=str(found[0][0].roots[0]), digest=whole)
    return digests


def files_changed_since(config: Config, splits: Splits, name: str, time: float) -> list[str]:
    """Return the files of one role in the provenance that were changed after `time`."""
    found = dict(_files(config, splits)).get(name, [])
    paths = (source.path(row) for source, rows in found for row in rows.tolist())
    return [str(path) for path in paths if path.stat().st_ctime > time]


def _files(config: Config, splits: Splits) -> Iterator[tuple[str, Sequence[Files]]]:
    parts = used_parts(config, splits)
    encoded = [source for source in dict.fromkeys(items.source for items in parts) if isinstance(source, FileSource)]
    # Which copies are left out of training varies with the validation split, and the digest must not.
    left_out = [each for each in splits.left_out if each.reason != "unlabelled" and splits.train in parts]
    files = [source.whole_files(rows_of(source, [*parts, *left_out])) for source in encoded]
    yield "data" if splits.train in parts else "held-out data", files
    for key in NOISE_FOLDERS if config.trainer.trains else ():
        if isinstance(given := config.values["augment"].get(key), str) and (root := Path(given).expanduser()).is_dir():
            source = FileSource([(root.absolute(), list_files(root, Audio.suffixes))], Audio())
            yield f"augment.{key}", [(source, np.arange(len(source)))] if len(source) else []
