import hashlib
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from batchlab.data import omniglot, orl, synthetic_glyphs
from batchlab.data.cache.folder import ensure_cached
from batchlab.data.datasets import retrieval_presets
from batchlab.data.splits import split_corpus
from tests.support import write_images

NAMES = ("images_background", "images_evaluation")


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A tiny Omniglot, unpacked in `source` and zipped in `zips`."""
    monkeypatch.setenv("BATCHLAB_CACHE", str(tmp_path / "cache"))
    for name in NAMES:
        write_images(tmp_path / "source" / name, [f"{name}_script/c{c}/{n}.png" for c in range(2) for n in range(2)])
        shutil.make_archive(tmp_path / "zips" / name, "zip", tmp_path / "source", name)
    return tmp_path


@pytest.fixture
def requests(published, monkeypatch):
    """Serves the zips on loopback in the publisher's place, and lists what is asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=published / "zips"))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(retrieval_presets, "OMNIGLOT_URL", f"http://127.0.0.1:{server.server_port}")
    sums = {name: hashlib.md5((published / "zips" / f"{name}.zip").read_bytes()).hexdigest() for name in NAMES}
    monkeypatch.setattr(retrieval_presets, "OMNIGLOT_MD5", sums)
    yield asked
    server.shutdown()
    server.server_close()


def test_downloaded_zipped_and_unpacked_data_are_the_same(published, requests):
    before = sorted((published / "zips").rglob("*"))
    roots = (None, None, published / "zips", published / "source", published)
    assert len({split_corpus(omniglot(root), validation=0).fingerprint for root in roots}) == 1
    assert requests == [f"/{name}.zip" for name in NAMES]
    assert sorted((published / "zips").rglob("*")) == before


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [(lambda path: path.write_bytes(b"other"), "does not match the known hash"), (lambda path: path.unlink(), "404")],
)
def test_a_failed_download_keeps_nothing_and_says_what_to_do(published, requests, corrupt, message):
    corrupt(published / "zips" / "images_background.zip")
    with pytest.raises(ValueError, match=f"{message}.*root=FOLDER"):
        omniglot()
    assert not list((published / "cache" / "downloads").glob("*/*"))


def test_missing_or_corrupt_data_says_where_to_get_it(published):
    with pytest.raises(ValueError, match=r"att_faces\.zip and set root="):
        orl()
    with pytest.raises(ValueError, match=r"neither s1 nor att_faces\.zip"):
        orl(published)
    (published / "zips" / "images_evaluation.zip").write_bytes(b"cut short")
    with pytest.raises(ValueError, match="Get it again"):
        omniglot(published / "zips")
    (published / "zips" / "images_evaluation.zip").unlink()
    with pytest.raises(ValueError, match=r"neither images_evaluation\.zip.*https://"):
        omniglot(published / "zips")


def test_a_cache_entry_is_whole_even_if_a_builder_dies_or_loses_a_race(published):
    def dies(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    def loses(folder):
        (folder / "loser").touch()
        ensure_cached("entry", lambda other: (other / "winner").touch())

    with pytest.raises(KeyboardInterrupt):
        ensure_cached("entry", dies)
    assert [path.name for path in ensure_cached("entry", loses).iterdir()] == ["winner"]
    assert {path.name for path in (published / "cache").iterdir()} == {"entry", "entry.manifest"}


@pytest.mark.slow
def test_glyphs_are_hierarchical_and_long_tailed():
    items = synthetic_glyphs().items
    sizes = sorted(items.class_sizes)
    assert (len(set(items.superclasses)), len(sizes)) == (16, 576)
    assert sizes[-1] >= 10 * sizes[len(sizes) // 2]


def test_real_omniglot_has_its_published_counts(real_data):
    splits = split_corpus(omniglot(real_data / "omniglot"), validation=0)
    found = [(len(part), len(part.classes), len(set(part.superclasses))) for part in (splits.train, splits.test)]
    assert found == [(19_280, 964, 30), (13_180, 659, 20)]


def test_real_orl_tests_on_the_last_twenty_subjects(real_data, tmp_path):
    shutil.unpack_archive(real_data / "orl.zip", tmp_path)
    for root in (real_data, real_data / "orl.zip", tmp_path, tmp_path / "orl"):
        splits = split_corpus(orl(root), validation=0)
        assert (len(splits.train), len(splits.test)) == (200, 200)
        assert set(splits.test.classes) == {f"s{subject}" for subject in range(21, 41)}
