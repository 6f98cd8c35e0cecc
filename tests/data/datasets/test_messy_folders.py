"""Folders as people have them give what the clean folder does."""

import shutil
import unicodedata
import zipfile

import pytest
import torch

from batchlab.data import image_folder
from batchlab.data.corpus import TEST, TRAIN, VALIDATION
from batchlab.data.splits import split_corpus
from tests.support import write_images

PEOPLE = ["007", "7", "Jost", "José", "Lee, Bo [2]", "val", "李雷"]


@pytest.fixture
def clean(tmp_path):
    names = [f"{person}/{n}.{suffix}" for person in PEOPLE for n, suffix in enumerate(["JPG", "jpeg", "png", "Png"])]
    return write_images(tmp_path / "clean", names)


def labels(corpus):
    return corpus.items.classes[corpus.items.labels].tolist()


def assert_same(found, expected):
    assert split_corpus(found).fingerprint == split_corpus(expected).fingerprint
    assert labels(found) == labels(expected)
    assert torch.equal(*(corpus.items.source.read(corpus.items.indices) for corpus in (found, expected)))


@pytest.fixture
def messy(clean, tmp_path):
    root = shutil.copytree(clean, tmp_path / "my photos (été), [2]/all")
    (root / "José").rename(root / unicodedata.normalize("NFD", "José"))
    junk = [".DS_Store", "7/._0.JPG", "7/Thumbs.db", "__MACOSX/7/0.JPG", "7/.ipynb_checkpoints/2.png", "7/@eaDir/0.JPG"]
    for name in [*junk, "notes.txt", "nobody/desktop.ini"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("junk")
    (root / "empty").mkdir()
    return root


def test_clutter_accents_and_links_change_nothing(clean, messy, tmp_path, monkeypatch):
    write_images(messy.parent, ["neighbour/1.png"])
    (messy / "Jost").symlink_to((messy / "Jost").rename(tmp_path / "kept elsewhere"))
    (messy / "7/2.png").unlink()
    links = {"7/2.png": clean / "7/2.png", "7/up": "..", "7/far up": "../..", "7/itself": "itself", "7/x": "../007"}
    for link, target in (links | {"007/x": "../7", "Jost/x": messy / "7", "0 latest": "7"}).items():
        (messy / link).symlink_to(target)
    monkeypatch.setenv("HOME", str(messy.parent))
    monkeypatch.chdir(messy / "7")
    for root in (f"{messy}/", "~/all", ".."):
        assert_same(image_folder(root), image_folder(clean))


@pytest.mark.parametrize("form", ["zip", "tar", "gztar", "xztar"])
@pytest.mark.parametrize("wrapped", [False, True])
def test_an_archive_stands_for_its_folder(clean, messy, tmp_path, form, wrapped):
    archive = shutil.make_archive(tmp_path / "set", form, messy.parent if wrapped else messy)
    assert_same(image_folder(archive), image_folder(clean))


def test_a_zip_with_backslashes_or_with_utf_8_that_it_does_not_declare(clean, tmp_path):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for path in clean.glob("*/*"):
            archive.write(path, f"{path.parent.name}\\{path.name}".replace("é", "@@").replace("李雷", "%%%%%%"))
    content = (tmp_path / "set.zip").read_bytes().replace(b"Jos@@", "José".encode())
    (tmp_path / "set.zip").write_bytes(content.replace(b"%%%%%%\\", "李雷\\".encode()))
    assert_same(image_folder(tmp_path / "set.zip"), image_folder(clean))


@pytest.mark.parametrize("regex", [r"^(.+)_\d", r"^(?P<label>[^_]+)_(\d)", "^[^_]+"])
def test_a_regex_finds_the_class_in_the_name(clean, tmp_path, regex):
    (tmp_path / "flat").mkdir()
    for path in clean.glob("*/*"):
        shutil.copy(path, tmp_path / "flat" / unicodedata.normalize("NFD", f"{path.parent.name}_{path.name}"))
    assert sorted(labels(image_folder(tmp_path / "flat", label_regex=regex))) == labels(image_folder(clean))


def test_a_regex_may_name_the_superclass_and_the_recording(tmp_path):
    write_images(tmp_path, ["f-anna-c1-1.png", "f-anna-c2-1.png", "m-ben-c1-1.png"])
    corpus = image_folder(tmp_path, label_regex=r"(?P<superclass>\w)-(\w+)-(?P<recording>c\d)")
    assert labels(corpus) == ["f/anna", "f/anna", "m/ben"]
    assert (corpus.items.superclasses.tolist(), corpus.items.recordings.tolist()) == ([0, 0, 1], [0, 1, 0])


@pytest.mark.parametrize(
    ("folders", "parts"),
    [
        (["train", "val", "test"], [TRAIN, VALIDATION, TEST]),
        (["Training", "TEST"], [TRAIN, TEST]),
        (["train", "valid"], [TRAIN, VALIDATION]),
        (["train"], [TRAIN]),
    ],
)
def test_split_folders_are_splits(tmp_path, folders, parts):
    write_images(tmp_path / "set", [f"{folder}/{name}/1.png" for folder in folders for name in "ab"])
    (tmp_path / "set/logs").mkdir()
    for root in (tmp_path / "set", shutil.make_archive(tmp_path / "set", "zip", tmp_path, "set")):
        corpus = image_folder(root)
        assert (labels(corpus), corpus.parts.tolist()) == (["a", "b"] * len(parts), sorted(parts * 2))


def test_a_lone_folder_around_the_classes_or_the_splits_is_looked_into(clean, tmp_path):
    shutil.copytree(clean, tmp_path / "download/set/set")
    assert_same(image_folder(tmp_path / "download"), image_folder(clean))
    write_images(tmp_path / "other", ["set/train/a/1.png", "set/test/b/1.png"])
    assert image_folder(tmp_path / "other").parts.tolist() == [TRAIN, TEST]


def test_an_option_overrules_a_split_folder_and_a_train_among_vehicles_is_a_class(tmp_path):
    write_images(tmp_path, ["set/train/a/1.png", "set/test/b/1.png", "other/c/1.png", "other/train/1.png"])
    assert labels(image_folder(tmp_path / "set", test_root=tmp_path / "other")) == ["a", "c", "train"]
    assert labels(image_folder(test_root=tmp_path / "set")) == ["b"]


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["train/1.png", "val/2.png", "test/3.png"], {}, "train are in no class folders.*label_regex"),
        (["train/a/1.png", "test/a/1.png", "extra/a/1.png"], {"class_depth": 1}, "look like splits, and also extra"),
        (["train/a/1.png", "val/a/1.png", "dev/a/1.png"], {"class_depth": 1}, "look like splits"),
        (["set/train/a/1.png", "set/test/a/1.png"], {"class_depth": 2}, "are splits and not classes"),
        (["a_1.png", "cover.png"], {"label_regex": "(.)_"}, r"1 of the 2 file names .*cover\.png"),
        (["a_1.png"], {"label_regex": "(."}, "not a regular expression"),
        (["a_1.png"], {"label_regex": ".", "class_depth": 2}, "class_depth=auto"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, names, options, message):
    with pytest.raises(ValueError, match=message):
        image_folder(write_images(tmp_path, names), **options)


def test_pictures_in_a_format_that_is_not_read_draw_a_warning_unless_they_were_converted(tmp_path):
    write_images(tmp_path, ["a/1.jpg"])
    for name in ("1.HEIC", "1.DNG", "2.DNG"):
        (tmp_path / "a" / name).touch()
    with pytest.warns(UserWarning, match=r"not read: 1\. Convert.*\n.*: a/2\.DNG"):
        assert labels(image_folder(tmp_path)) == ["a"]
