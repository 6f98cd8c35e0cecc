"""Runs on data with unreadable files and copies in it."""

import csv
import shutil

import pytest

import batchlab
from batchlab.data.files import FileSource
from tests.support import losses, metrics, write_images

CAUSES = {"c0/empty.png": "it is empty", "c3/cut.jpg": "runcated", "c9/link.png": "link", "only bad/a.png": "corrupt"}


@pytest.fixture
def root(tmp_path):
    return write_images(tmp_path / "data", [f"c{c}/{n}.png" for c in range(24) for n in range(3)])


@pytest.fixture
def train(root, tmp_path):
    def run(name, *overrides):
        settings = "dataset=folder dataset.image_size=8 model=mlp trainer.steps=2 loader.workers=0"
        return batchlab.train(*settings.split(), f"dataset.root={root}", *overrides, folder=tmp_path / name)

    return run


def corrupt(root):
    write_images(root, CAUSES)
    (root / "c0/empty.png").write_bytes(b"")
    (root / "c3/cut.jpg").write_bytes((root / "c3/cut.jpg").read_bytes()[:-30])
    (root / "c9/link.png").unlink()
    (root / "c9/link.png").symlink_to("nowhere")
    (root / "only bad/a.png").write_text("<html>")


@pytest.mark.parametrize("cache", ["true", "false"])
def test_all_are_listed_before_training_and_only_they_are_tried_again(train, root, tmp_path, monkeypatch, cache):
    corrupt(root)
    decoded, decode = [], FileSource.decode
    monkeypatch.setattr(FileSource, "decode", lambda self, row: decoded.append(self.name(row)) or decode(self, row))
    for expected in (76, 4):
        decoded.clear()
        with pytest.raises(ValueError, match=r"(?s)^4 files can't be read.*dataset\.on_error=skip") as caught:
            train("run", f"loader.cache={cache}")
        assert len(set(decoded)) == expected
    lines = dict(line.strip().split(": ", 1) for line in str(caught.value).splitlines()[1:-1])
    assert all(cause in lines[str(root / name)] for name, cause in CAUSES.items())
    assert not (tmp_path / "run/history.csv").exists()


def test_they_are_listed_where_no_cache_can_be_written(train, root, tmp_path, monkeypatch):
    corrupt(root)
    monkeypatch.setenv("BATCHLAB_CACHE", str(root / "c1/0.png"))
    with pytest.raises(ValueError, match="4 files can't be read"):
        train("run")
    assert train("run", "dataset.on_error=skip")["data"]["skipped"] == 4
    assert "copies" not in (tmp_path / "run/train.log").read_text()


def test_skipping_gives_the_run_of_the_clean_data_and_records_which(train, root, tmp_path):
    clean = train("clean")
    corrupt(root)
    skipping = train("skipping", "dataset.on_error=skip")
    assert (losses(tmp_path / "skipping"), skipping["test"]) == (losses(tmp_path / "clean"), clean["test"])
    assert skipping["data"] == clean["data"] | {"skipped": 4}
    with (tmp_path / "skipping/skipped.csv").open() as file:
        assert [row["path"] for row in csv.DictReader(file)] == [str(root / name) for name in CAUSES]


def test_a_trial_that_needs_a_skipped_file_is_left_out(train, root, tmp_path):
    corrupt(root)
    (tmp_path / "trials").write_text("1 c0/empty.png c0/1.png\n0 c0/0.png c1/0.png\n1 c1/2.png c1/0.png\n")
    train("run", "dataset.on_error=skip", f"dataset.trials={tmp_path}/trials")
    assert "leave out 1 of a list's 3 trials" in (tmp_path / "run/train.log").read_text()
    rows = [line.split(",")[1:] for line in (tmp_path / "run/scores.csv").read_text().splitlines()[1:]]
    assert rows == [["c0/0.png", "c1/0.png", "0"], ["c1/2.png", "c1/0.png", "1"]]


def test_a_tables_missing_file_is_listed_too(root, tmp_path):
    rows = [f"{path},{path.parent.name}\n" for path in [*root.glob("*/*"), root / "c1/gone.png"]]
    (tmp_path / "list.csv").write_text("".join(rows))
    settings = "dataset=table", f"dataset.path={tmp_path}/list.csv", "dataset.image_size=8", "trainer.steps=1"
    with pytest.raises(ValueError, match=r"gone\.png: there is no such file"):
        batchlab.train(*settings, folder=tmp_path / "run")
    assert batchlab.train(*settings, "dataset.on_error=skip", folder=tmp_path / "run")["choices"]["augment"] == "affine"


def test_a_copy_of_a_training_file_among_the_test_files_is_not_trained_on(train, root, tmp_path):
    test = write_images(tmp_path / "test", [f"t{c}/{n}.png" for c in range(2) for n in range(2)])
    shutil.copy(root / "c5/1.png", test / "t0/renamed.png")
    train("run", f"dataset.test_root={test}", "dataset.validation=none")
    assert (tmp_path / "run/left_out.csv").read_text() == f"item,reason\n{root}/c5/1.png,leaks\n"


def test_without_validation_the_datas_own_is_set_aside(train, root, tmp_path):
    write_images(tmp_path / "set", [f"val/v{c}/{n}.png" for c in range(2) for n in range(2)])
    root.rename(tmp_path / "set/train")
    train("with", f"dataset.root={tmp_path}/set")
    train("without", f"dataset.root={tmp_path}/set", "dataset.validation=none")
    sizes = metrics(tmp_path / "with")["data"]["sizes"]
    assert sizes.pop("validation") == {"items": 4, "classes": 2}
    assert metrics(tmp_path / "without")["data"]["sizes"] == sizes
