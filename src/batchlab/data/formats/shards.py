"""WebDataset's shards: tars in which the neighbouring files of one name, up to its first dot, are a sample."""

import json
import os
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np
import torch
from torch.utils.data import DataLoader

from batchlab.data.containers import Index
from batchlab.data.listing import CLUTTER, nfc
from batchlab.data.modalities.image.decoding import IMAGE_SUFFIXES
from batchlab.errors import UserError, first_few
from batchlab.labels import encode
from batchlab.system.limits import usable_cores
from batchlab.system.progress import progress_bar
from batchlab.system.workers import receive_batches, worker_options

BYTES_A_WORKER = 1 << 25
MOST_LABEL_BYTES, LONGEST_LABEL, LONGEST_NAME = 1 << 20, 200, 200
LABELS = "label=cls reads 001.cls, label=json.person reads that field of 001.json, and label=folder takes its folder"


class Sample(NamedTuple):
    """The place of an image in a shard, with its label or with the `cause` that it can't be used."""

    offset: int
    size: int
    name: str
    label: str = ""
    cause: str = ""


def scan_shards(paths: Sequence[Path], label: str) -> Index:
    workers = min(usable_cores(), len(paths), sum(path.stat().st_size for path in paths) // BYTES_A_WORKER)
    options = worker_options(workers if workers > 1 else 0)
    scan: Any = partial(_scan_shard, label=label)
    loader = DataLoader(cast(Any, paths), None, collate_fn=scan, generator=torch.Generator(), **options)
    shards = []
    with progress_bar("shard", 0, len(paths)) as show:
        for columns in receive_batches(loader):
            shards.append(columns)
            show(len(shards), "")
    offsets, sizes, names, labels = (np.concatenate([shard[column] for shard in shards]) for column in range(4))
    causes, corrupt = [cause for shard in shards for cause in shard[4]], labels == ""
    if corrupt.all():
        found = f" ({os.fsdecode(names[0])}: {causes[0]})" if causes else ""
        raise UserError(f"No sample of {first_few(paths)} has an image and a label{found}. {LABELS}.")
    labels[corrupt] = labels[corrupt.argmin()]
    classes, labels = encode(labels)
    files = np.repeat(np.arange(len(paths), dtype=np.int32), [len(shard[0]) for shard in shards])
    return Index(files, offsets, sizes, names, labels, classes, np.flatnonzero(corrupt), np.array(causes, str))


def _scan_shard(path: Path, label: str) -> tuple | UserError:
    """Return the samples' offsets, sizes, names and labels, and the causes of those without a label."""
    try:
        with path.open("rb") as file:
            samples = list(_read_samples(file, label))
    except OSError as error:
        return UserError(f"{path} can't be read ({error.strerror}). Check it.")
    except tarfile.TarError:
        return UserError(f"{path} does not start as an uncompressed tar does. Get it again, or uncompress it: gunzip.")
    offsets, sizes, names, labels, causes = zip(*samples, strict=True) if samples else [()] * 5
    short = np.array([os.fsencode(name)[-LONGEST_NAME:] for name in names], bytes)
    return np.array(offsets, np.int64), np.array(sizes, np.int64), short, np.array(labels, str), [*filter(None, causes)]


def _read_samples(file: BinaryIO, label: str) -> Iterator[Sample]:
    corrupt: list[Sample] = []
    for key, members in groupby(_read_members(file, corrupt), lambda member: _split_name(member.name)[0]):
        by_suffix = {_split_name(member.name)[1]: member for member in members}
        images = [member for member in by_suffix.values() if member.name.lower().endswith(IMAGE_SUFFIXES)]
        if not images and label.partition(".")[0].lower() not in by_suffix:
            continue  # Such as a README.
        first = (images or list(by_suffix.values()))[0]
        sample = Sample(first.offset_data, first.size, first.name)
        try:
            if len(images) != 1:
                raise ValueError(f"its sample has {len(images)} images among {first_few(by_suffix, 5)}")
            yield sample._replace(label=_read_label(file, key, by_suffix, label))
        except (ValueError, RecursionError) as error:
            yield sample._replace(cause=str(error))
    yield from corrupt


def _read_members(file: BinaryIO, corrupt: list[Sample]) -> Iterator[tarfile.TarInfo]:
    """Yield a tar's files, and add to `corrupt` the gaps between them, which tarfile skips in silence."""

    def is_blank(start: int, stop: int) -> bool:
        file.seek(start)
        return not any(file.read(min(1 << 20, stop - at)).strip(b"\0") for at in range(start, stop, 1 << 20))

    tarfile.open(fileobj=file, mode="r:").close()
    size, end = file.seek(0, os.SEEK_END), file.seek(0)
    with tarfile.open(fileobj=file, mode="r:", ignore_zeros=True) as tar, suppress(tarfile.ReadError):
        while (member := tar.next()) is not None and member.size >= 0 and member.offset_data + member.size <= size:
            if member.offset > end and not is_blank(end, member.offset):
                corrupt.append(Sample(end, 0, "?", cause="its header is corrupt"))
            end = tar.offset
            tar.members.clear()  # type: ignore[attr-defined]
            if any(level.startswith(CLUTTER) and level not in (".", "..") for level in member.name.split("/")):
                continue
            if member.islnk() or member.issym() or member.issparse():
                corrupt.append(Sample(member.offset, 0, member.name, cause="it is a link, or is stored sparse"))
            elif member.isfile():
                yield member
    if end >= size or not is_blank(end, size):
        corrupt.append(Sample(end, 0, "?", cause="the shard is cut short or corrupt from there on"))


def _split_name(name: str) -> tuple[str, str]:
    folder, slash, own = name.removeprefix("./").rpartition("/")
    stem, _, suffix = own.partition(".")
    return folder + slash + stem, suffix.lower()


def _read_label(file: BinaryIO, key: str, by_suffix: dict[str, tarfile.TarInfo], label: str) -> str:
    """Return a sample's label, or raise ValueError with the reason that it has none."""
    suffix, _, field = label.partition(".") if label.startswith("json.") else (label, "", "")
    value: object
    if label == "folder":
        value = key.rpartition("/")[0]
    elif (member := by_suffix.get(suffix.lower())) is None:
        raise ValueError(f"its sample has no .{suffix} among {first_few(by_suffix, 5)}")
    else:
        file.seek(member.offset_data)
        content = file.read(min(member.size, MOST_LABEL_BYTES))
        value = json.loads(content) if suffix == "json" else content.decode("utf-8-sig")
        for name in field.split(".") if field else ():
            value = value.get(name) if isinstance(value, dict) else None
    text = nfc(str(value).strip()) if isinstance(value, str | int) else ""
    if not 0 < len(text) <= LONGEST_LABEL or "\0" in text or "\n" in text:
        raise ValueError(f"its {label} is not a number, or a name of up to {LONGEST_LABEL} characters")
    return text
