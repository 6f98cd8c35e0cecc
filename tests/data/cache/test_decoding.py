import multiprocessing
import os
import pickle
import shutil
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image

import batchlab
from batchlab.data import image_folder
from batchlab.data.cache.decoding import decode_once
from batchlab.data.cache.store import Store
from batchlab.data.files import FileSource
from tests.support import losses, write_images

COUNT = 40
NAMES = [f"class{number % 5}/{number}.bmp" for number in range(COUNT)]
STORE_GB = len(NAMES) * (8 * 8 * 3 + 28) / 1e9


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BATCHLAB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/decoded"


@pytest.fixture
def root(tmp_path):
    return write_images(tmp_path / "data", NAMES)


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that this process decodes."""
    names, decode = [], FileSource.decode
    monkeypatch.setattr(FileSource, "decode", lambda self, row: names.append(self.path(row).name) or decode(self, row))
    return names


def opened(root, cap_gb=1, workers=0, image_size=8):
    items = image_folder(root, image_size=image_size).items
    return decode_once(items.source, items.indices, cap_gb, workers)


def assert_right(source, root, image_size=8):
    rows = np.random.default_rng(0).permutation(len(source))
    assert source.stored is not None
    assert torch.equal(source.read(rows), image_folder(root, image_size=image_size).items.source.read(rows))


def stores(cache):
    return sorted(path.parent for path in cache.glob("*/values"))


def test_each_file_is_decoded_once_and_nothing_is_written_beside_the_data(root, decoded):
    before = sorted(root.rglob("*"))
    for _ in range(2):
        source = opened(root)
        source.read(np.arange(COUNT))
    assert len(decoded) == COUNT
    assert sorted(root.rglob("*")) == before
    assert_right(source, root)


def test_workers_build_the_same(root, decoded, monkeypatch):
    monkeypatch.setattr("batchlab.data.cache.decoding.FILES_A_BLOCK", 3)
    source = opened(root, workers=2)
    assert decoded == []
    assert_right(source, root)


def test_only_added_and_changed_files_are_decoded_again_and_a_running_reader_is_undisturbed(root, decoded):
    running = opened(root)
    before = running.read(np.arange(COUNT))
    changed = root / NAMES[7]
    status = changed.stat()
    changed.write_bytes((root / NAMES[8]).read_bytes())
    os.utime(changed, ns=(status.st_atime_ns, status.st_mtime_ns))  # The same size and time, as `cp -p` may leave.
    (root / NAMES[0]).unlink()
    write_images(root, ["class1/new.png"])
    decoded.clear()
    source = opened(root)
    assert sorted(decoded) == ["7.bmp", "new.png"]
    assert_right(source, root)
    assert torch.equal(running.read(np.arange(COUNT)), before)


def test_another_size_is_another_store(root):
    for size in (8, [4, 16], [16, 4]):
        assert_right(opened(root, image_size=size), root, size)


def test_two_builders_decode_each_file_once(root, decoded):
    with ThreadPoolExecutor(2) as pool:
        sources = list(pool.map(opened, [root, root]))
    assert len(decoded) == COUNT
    for source in sources:
        assert_right(source, root)


def test_a_killed_build_leaves_no_lock_and_resumes(root, decoded, monkeypatch):
    monkeypatch.setattr("batchlab.data.cache.store.COMMIT_SECONDS", 0)
    monkeypatch.setattr("batchlab.data.cache.decoding.FILES_A_BLOCK", 8)

    def die_in_the_fifth_block():
        decode = FileSource.decode
        FileSource.decode = lambda self, index: decode(self, index) if index < 35 else os.kill(os.getpid(), 9)
        opened(root)

    builder = multiprocessing.get_context("fork").Process(target=die_in_the_fifth_block)
    builder.start()
    builder.join()
    assert builder.exitcode == -signal.SIGKILL
    source = opened(root)
    assert len(decoded) == COUNT - 4 * 8
    assert_right(source, root)


@pytest.mark.parametrize("name", ["values", "index"])
@pytest.mark.parametrize("damage", ["cut", "zeros", "gone"])
def test_a_store_with_a_torn_end_is_mended(root, cache, name, damage):
    opened(root)
    path = stores(cache)[0] / name
    if damage == "gone":
        path.unlink()
    else:
        os.truncate(path, path.stat().st_size + (100 if damage == "zeros" else -501))
    write_images(root, ["class1/new.png"])
    assert_right(opened(root), root)


def test_data_beyond_the_cap_is_read_directly(root, cache):
    assert opened(root, cap_gb=STORE_GB / 2).stored is None
    assert stores(cache) == []


def test_the_store_used_longest_ago_makes_room_unless_it_is_being_read(root, tmp_path, cache, decoded):
    second, third = (shutil.copytree(root, tmp_path / name) for name in ("second", "third"))
    cap = 2.5 * STORE_GB
    (cache / "notes").mkdir(parents=True)
    for folder in (root, second, root, third):
        opened(folder, cap)
        time.sleep(0.02)  # File times advance in ticks.
    decoded.clear()
    readers = [opened(root, cap), opened(third, cap)]
    assert (decoded, len(stores(cache))) == ([], 2)
    with pytest.warns(UserWarning, match="no room"):
        assert opened(second, cap).stored is None
    readers.pop()
    assert_right(opened(second, cap), second)
    assert (cache / "notes").exists()


def test_files_that_keep_changing_do_not_fill_the_cache(root, cache):
    for _ in range(3):
        assert_right(opened(write_images(root, NAMES), 1.5 * STORE_GB), root)
        assert Store(*stores(cache)).size <= 1.5 * STORE_GB * 1e9


def test_a_cache_that_cannot_be_written_costs_only_speed(root, cache):
    cache.parent.write_text("a file in the folder's place")
    with pytest.warns(UserWarning, match="BATCHLAB_CACHE"):
        assert opened(root).read(np.arange(3)).shape == (3, 3, 8, 8)


def test_a_corrupt_file_costs_the_others_nothing(root, decoded):
    first = root / min(NAMES)
    first.write_bytes(b"BM")
    with pytest.raises(ValueError, match=f"{first.name} can't be read"):
        opened(root).read(np.arange(2))
    first.unlink()
    decoded.clear()
    opened(root)
    assert decoded == []


def test_a_spawned_worker_is_sent_the_path_and_not_the_pixels(root, cache):
    source = opened(root, image_size=64)
    sent = pickle.dumps(source)
    assert len(sent) < 20_000
    assert_right(pickle.loads(sent), root, 64)
    shutil.rmtree(cache)
    opened(root, image_size=64)
    with pytest.raises(ValueError, match="was replaced"):
        pickle.loads(sent)


def test_a_large_jpeg_that_is_decoded_at_a_smaller_scale_looks_the_same(tmp_path):
    (tmp_path / "data/a").mkdir(parents=True)
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.linear_gradient("L").resize((900, 500)).save(tmp_path / "data/a/1.jpg", exif=turned)
    source = image_folder(tmp_path / "data", image_size=[100, 30]).items.source
    assert (source.read(np.arange(1))[0].float() - source.modality.to_tensor(source.load(0))).abs().max() <= 2


@pytest.mark.slow
def test_a_run_is_the_same_with_the_cache_and_without(pictures, tmp_path, cache, decoded):
    def run(name, *overrides):
        settings = [*pictures, "model=mlp", "trainer.steps=4", "batch_size=16", "augment=photo", *overrides]
        result = batchlab.train(*settings, folder=tmp_path / name)
        return losses(tmp_path / name), result["test"], result["identity"]

    without = run("without", "loader.cache=false")
    assert stores(cache) == []
    decoded.clear()
    assert run("cold") == run("warm", "loader.workers=2") == without
    assert len(decoded) == 192


@pytest.mark.parametrize("name", ["values", "index"])
@pytest.mark.slow
def test_a_store_that_was_overwritten_in_part_is_repaired(root, cache, name):
    opened(root)
    rng, path = np.random.default_rng(0), stores(cache)[0] / name
    for _ in range(10):
        status, content = path.stat(), bytearray(path.read_bytes())
        start = rng.integers(len(content) - 30)
        content[start : start + 30] = rng.bytes(30)
        time.sleep(0.01)  # A file's times are no finer.
        path.write_bytes(content)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        assert_right(opened(root), root)


@pytest.mark.slow
def test_unpacked_archives_are_evicted_unless_in_use_and_unpacked_again_if_changed(root, cache, tmp_path):
    archives = []
    for name in "abc":
        write_images(root, [f"class0/{name}.bmp"])
        archives.append(shutil.make_archive(tmp_path / name, "zip", root))

    def train(archive, *more):
        settings = ["dataset=folder", f"dataset.root={archive}", "dataset.image_size=8", "trainer.steps=0", *more]
        batchlab.train(*settings, "model=mlp", folder=tempfile.mkdtemp(dir=tmp_path))
        return sorted(path.name[0] for path in cache.parent.glob("unpacked/*") if path.is_dir())

    assert (train(archives[0]), train(archives[1])) == (["a"], ["a", "b"])
    (picture,) = cache.parent.glob("unpacked/b-*/class0/b.bmp")
    picture.write_bytes(bytes(picture.stat().st_size))
    image_folder(archives[1])
    assert picture.read_bytes() == (root / "class0/b.bmp").read_bytes()
    assert train(archives[2], "loader.cache_gb=0.000001") == ["b", "c"]
