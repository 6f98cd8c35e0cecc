import gzip
import json
import shutil
import tarfile
from contextlib import suppress

import numpy as np
import pytest

import batchlab
from batchlab import UserError
from batchlab.data import recordio, shards
from batchlab.data.corpus import TEST, TRAIN
from tests.packing import MARKER, encoded, picture, record, write_faces, write_recordio, write_tar
from tests.support import losses

SMALL = "dataset.image_size=12", "trainer.steps=3", "batch_size=8", "augment=none", "model=mlp"


def contents(corpus):
    items = corpus.items
    return [(items.classes[label], items.source.content(row).data) for row, label in enumerate(items.labels)]


@pytest.mark.parametrize("name", ["indexed", "flat"])
@pytest.mark.parametrize("suffixes", [["rec"], ["rec", "idx"]])
def test_mxnets_own_files(real_data, tmp_path, name, suffixes):
    for suffix in suffixes:
        shutil.copy(real_data / f"recordio/{name}/train.{suffix}", tmp_path)
    items = recordio(tmp_path).items
    assert items.class_sizes.tolist() == [3, 2, 4]
    channels = items.source.read(items.indices).float().mean(dim=(2, 3)).argmax(dim=1)
    assert channels.tolist() == items.classes[items.labels].tolist()


def test_mxnets_own_record_with_a_cut_in_its_head(real_data):
    items = recordio(real_data / "recordio/magic_label_id/train.rec").items
    assert len(items) == 1
    assert items.source.read(items.indices).shape == (1, 3, 112, 112)


@pytest.mark.parametrize("seed", range(8))
def test_records_come_back_as_they_were_written(tmp_path, seed, monkeypatch):
    monkeypatch.setattr("batchlab.data.formats.recordio.BLOCK_BYTES", 64)
    rng = np.random.default_rng(seed)
    pieces = [MARKER, MARKER, b"x", b"word", b"\0\0\0\0"]
    written = [(int(rng.integers(5)) * 7, b"".join(pieces[n] for n in rng.integers(5, size=9))) for _ in range(40)]
    records = {key + 1: record([c, 1] if seed % 2 else c, image) for key, (c, image) in enumerate(written)}
    if seed % 4 < 2:  # A directory, with the wrong ranges that the floats of a very large file give.
        records |= {41: record([1, 3]), 0: record([41, 42])}
    assert contents(recordio(write_recordio(tmp_path, records))) == written


def test_a_changed_file_is_read_again(tmp_path):
    for label in (1, 2):
        assert contents(recordio(write_recordio(tmp_path, {0: record(label, b"a")}))) == [(label, b"a")]


def test_a_corrupt_record_is_named_by_its_place_or_skipped(tmp_path):
    root = write_faces(tmp_path / "faces")
    content, offsets = bytearray((root / "train.rec").read_bytes()), np.loadtxt(root / "train.idx", int)[:, 1]
    content[offsets[5]] = 0
    content[offsets[9] + 60 : offsets[9] + 160] = bytes(100)
    (root / "train.rec").write_bytes(content)
    words = "dataset=recordio", f"dataset.root={root}", *SMALL
    with pytest.raises(UserError, match=rf"(?s)2 files .*rec\[5\] at byte {offsets[5]:,}: .*\[9\] at byte"):
        batchlab.train(*words, folder=tmp_path / "stop")
    result = batchlab.train(*words, "dataset.on_error=skip", folder=tmp_path / "skip")
    assert sum(size["items"] for size in result["data"]["sizes"].values()) == 94


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("train.rec", lambda content: content[:5000], "is cut short"),
        ("train.rec", lambda content: b"", "does not start as a RecordIO"),
        ("train.rec", gzip.compress, "does not start as a RecordIO"),
        ("train.idx", lambda content: b"a b\n", "not lines of a key and an offset"),
        ("train.idx", lambda content: b"0\t4\n1\t8\n", "Only 0 of the 2 records"),
    ],
)
def test_files_that_are_no_recordio_are_refused(tmp_path, name, change, message):
    path = write_faces(tmp_path) / name
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(UserError, match=message):
        recordio(tmp_path)


@pytest.mark.filterwarnings("ignore:.*are left out")
@pytest.mark.parametrize("dataset", [recordio, shards])
def test_any_corruption_is_a_users_error(tmp_path, dataset):
    write_recordio(tmp_path, {n: record(n % 3, b"image" * n + MARKER * 2) for n in range(12)})
    write_tar(tmp_path / "a.tar", {f"{n}.{suffix}": b"1" for n in range(3) for suffix in ("jpg", "cls")})
    path, rng, read = tmp_path / ("a.tar" if dataset is shards else "train.rec"), np.random.default_rng(0), 0
    content = np.frombuffer(path.read_bytes(), np.uint8)[:7168]
    for _ in range(60):
        path.write_bytes(np.where(rng.random(len(content)) < 3 / len(content), rng.integers(256), content).astype("u1"))
        with suppress(UserError):
            read += len(contents(dataset(tmp_path)))
    assert read


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("label", ["cls", "json.who.name", "folder"])
def test_shards_give_each_image_with_its_label(tmp_path, form, label):
    written = [(name, f"{name}{n}".encode()) for name in ("anna", "José") for n in range(3)]
    for shard in range(2):
        members = {"README": b"notes"}
        for n, (name, image) in list(enumerate(written))[3 * shard : 3 * shard + 3]:
            members[f"./{name}/{n}.json"] = json.dumps({"who": {"name": name}}).encode()
            members |= {f"./{name}/._{n}.jpg": b"macOS", f"./{name}/{n}.jpg": image}
            members[f"./{name}/{n}.cls"] = f"{name}\n".encode()
        write_tar(tmp_path / f"faces-train-{shard}.tar", members, format=form)
    corpus = shards(tmp_path, label=label)
    assert contents(corpus) == written
    assert set(corpus.parts) == {TRAIN}


def test_shards_are_split_by_their_names(tmp_path):
    for name in ("test-0", "train-0"):
        write_tar(tmp_path / f"{name}.tar", {"1.png": b"x", "1.cls": b"0"})
    assert shards(tmp_path).parts.tolist() == [TEST, TRAIN]


def test_what_is_wrong_with_a_shard_is_named(tmp_path):
    path = write_tar(tmp_path / "a.tar", {"1.png": b"x", "1.cls": b"0", "2.png": b"x", "3.png": b"x" * 900})
    path.write_bytes(path.read_bytes()[:4000])
    source = shards(tmp_path).items.source
    for row, cause in ((1, r"a.tar\[2.png\] at byte 2,560 .* no .cls"), (2, "at byte 3,072 .* cut short")):
        with pytest.raises(UserError, match=cause):
            source.content(row)
    with pytest.raises(UserError, match=r"label=json\.person reads"):
        shards(tmp_path, label="txt")
    (tmp_path / "b.tar.gz").write_bytes(gzip.compress(path.read_bytes()))
    with pytest.raises(UserError, match="Uncompress each with gunzip"):
        shards(tmp_path)


@pytest.mark.slow
def test_records_shards_and_files_train_alike_with_the_cache_or_without(tmp_path):
    members = {}
    for c, n in np.ndindex(24, 4):
        (tmp_path / f"folder/{c:02}").mkdir(parents=True, exist_ok=True)
        picture(c, n).save(tmp_path / f"folder/{c:02}/{n}.png")
        members |= {f"{c}_{n}.png": encoded(picture(c, n)), f"{c}_{n}.cls": b"%02d" % c}
    write_faces(tmp_path / "recordio")
    (tmp_path / "shards").mkdir()
    write_tar(tmp_path / "shards/0.tar", members)
    found = []
    for name, cache in [("folder", True), ("recordio", True), ("recordio", False), ("shards", False)]:
        words = f"dataset={name}", f"dataset.root={tmp_path / name}", f"loader.cache={cache}", *SMALL
        result = batchlab.train(
            *words, "loader.workers=2" if name == "shards" else "seed=0", folder=tmp_path / f"{name}{cache}"
        )
        found.append((losses(tmp_path / f"{name}{cache}"), result["test"]))
    assert found == found[:1] * 4
