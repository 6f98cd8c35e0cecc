"""Digests of the code, the first weights and the files that a config names."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from batchlab.builders.corpus import build_request
from batchlab.config.components import locate
from batchlab.config.trust import foreign_targets
from batchlab.config.validate import Config
from batchlab.data.cache.checking import digest_files
from batchlab.data.checking import used_indices
from batchlab.data.encoded import EncodedModality
from batchlab.data.files import FileSource
from batchlab.data.listing import list_files
from batchlab.data.splits import Splits
from batchlab.models.weights import weights_file
from batchlab.runs.metrics import FileDigest
from batchlab.runs.provenance import Provenance, digest_code, digest_file

Files = tuple[FileSource, np.ndarray]
"""A source, and the indices of its items that the run reads."""


def build_provenance(config: Config, splits: Splits) -> Provenance:
    """Digest what a run is made from. Data that is not in files of its own is covered by its fingerprint."""
    sections = config.values | {"trainer": None}  # Its loggers affect no result.
    targets = [(key, target) for key, section in sections.items() for target in foreign_targets(section)]
    digests = digest_code(locate(key, target) for key, target in targets)
    if (weights := config.model.weights) is not None and (path := weights_file(weights)).is_file():
        digests[f"model.weights={weights}"] = digest_file(path)
    digests |= {key: digest_file(each.path) for key, each in splits.modality.attachments.items() if each.path}
    for name, found in _files(config, splits):
        contents = [digest_files(source, indices, build_request(config).workers) for source, indices in found]
        # A file that can't be read has no digest, and is left for the check of files to name.
        if found and not any(b"" in digest for digest in contents):
            whole = hashlib.sha256(b"".join(digest.tobytes() for digest in contents)).hexdigest()[:16]
            digests[name] = FileDigest(path=str(found[0][0].roots[0]), digest=whole)
    return digests


def files_changed_since(config: Config, splits: Splits, name: str, time: float) -> list[str]:
    """Return the files of one role in the provenance that were changed after `time`."""
    found = dict(_files(config, splits)).get(name, [])
    paths = (source.path(index) for source, indices in found for index in indices.tolist())
    return [str(path) for path in paths if path.stat().st_ctime > time]


def _files(config: Config, splits: Splits) -> Iterator[tuple[str, Sequence[Files]]]:
    uses_train = config.trainer.trains or splits.by == "items" or config.evaluation.needs_reference
    parts = [*([splits.train] if uses_train and splits.train else []), *splits.held_out]
    encoded = [source for source in dict.fromkeys(items.source for items in parts) if isinstance(source, FileSource)]
    # Which copies are left out of training varies with the validation split, and the digest must not.
    left_out = [each for each in splits.left_out if each.reason != "unlabelled" and splits.train in parts]
    files = [
        source.whole_files(used_indices(source, [*(each.members for each in parts), *left_out])) for source in encoded
    ]
    yield "data" if splits.train in parts else "held-out data", files
    if config.trainer.trains and isinstance(modality := splits.modality, EncodedModality):
        for key, root in modality.augment_folders(config.values["augment"]).items():
            if root.is_dir() and (names := list_files(root, modality.suffixes)):
                yield f"augment.{key}", [(FileSource([(root, names)], modality), np.arange(len(names)))]
