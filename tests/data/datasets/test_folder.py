import os
import unicodedata
from contextlib import nullcontext

import pytest

from batchlab.data import image_folder
from batchlab.data.corpus import TEST, TRAIN
from tests.support import write_images


def listing(root, **options):
    items = image_folder(root, **options).items
    paths = [items.source.path(row).relative_to(root).as_posix() for row in items.indices]
    return dict(zip(paths, items.classes[items.labels].tolist(), strict=True))


def test_images_are_found_in_sorted_order_whatever_the_file_system_does(tmp_path, monkeypatch):
    root = write_images(tmp_path / "my [set], é", ["b/2.JPG", "b/1.png", "a b/x.jpeg", "b/._1.png", ".hidden/1.png"])
    (root / "b" / "notes.txt").write_text("not an image")
    (root / "empty").mkdir()
    (root / "b" / "loop").symlink_to(root)
    expected = [("a b/x.jpeg", "a b"), ("b/1.png", "b"), ("b/2.JPG", "b")]
    scan = os.scandir
    for reverse in (False, True):
        with monkeypatch.context() as patch:
            patch.setattr(os, "scandir", lambda path, r=reverse: nullcontext(sorted(scan(path), key=str, reverse=r)))
            assert list(listing(root).items()) == expected


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.png", ["a/1.png", "a/v/3.png", "b/1.png"]),
        ("*/*.png", ["a/1.png", "b/1.png"]),
        ("a/**/*.png", ["a/1.png", "a/v/3.png"]),
        ("[b-z]/*", ["b/1.png", "b/2.jpg"]),
    ],
)
def test_a_pattern_is_a_glob(tmp_path, pattern, expected):
    write_images(tmp_path, ["a/1.png", "a/v/3.png", "b/1.png", "b/2.jpg"])
    assert list(listing(tmp_path, pattern=pattern, class_depth=1)) == expected


def test_nested_folders_are_superclasses_or_recordings_as_the_user_says(tmp_path):
    write_images(tmp_path, ["p/x/1.png", "p/x/2.png", "p/y/1.png", "q/x/1.png"])
    with pytest.raises(ValueError, match=r"class_depth=1 for .* class_depth=2 for"):
        image_folder(tmp_path)
    deep, shallow = (image_folder(tmp_path, class_depth=depth).items for depth in (2, 1))
    assert (deep.labels.tolist(), deep.superclasses.tolist(), deep.recordings) == ([0, 0, 1, 2], [0, 0, 0, 1], None)
    assert (shallow.labels.tolist(), shallow.recordings.tolist()) == ([0, 0, 0, 1], [0, 0, 1, 2])
    assert shallow.superclasses is None


def test_a_test_root_shares_classes_by_name(tmp_path):
    write_images(tmp_path, ["train/b/1.png", "train/c/1.png", "test/a/1.png", "test/c/2.png"])
    corpus = image_folder(tmp_path / "train", test_root=tmp_path / "test")
    assert corpus.items.labels.tolist() == [1, 2, 0, 2]
    assert corpus.parts.tolist() == [TRAIN, TRAIN, TEST, TEST]
    assert corpus.items.source.path(3) == tmp_path / "test/c/2.png"
    with pytest.raises(ValueError, match="trained on and scored"):
        image_folder(tmp_path / "train", test_root=tmp_path / "train")


def test_an_image_in_no_class_is_left_out_with_a_warning(tmp_path):
    write_images(tmp_path, ["a/1.png", "cover.png"])
    with pytest.warns(UserWarning, match=r"cover\.png"):
        assert listing(tmp_path) == {"a/1.png": "a"}


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        ([], {}, "holds no images"),
        (["1.png"], {}, "Give each class a subfolder"),
        (["a/1.png"], {"class_depth": 2}, "class_depth=1"),
        (["a/1.png"], {"pattern": "*.jpg"}, r"pattern=\*\.jpg"),
        (["a/1.png"], {"test_root": "nowhere"}, "test_root=nowhere does not exist"),
        (["a/1.png"], {"image_size": [1, 2, 3]}, "image_size=64"),
        (["a/1.png"], {"superclasses": "nowhere.csv"}, "nowhere.csv can't be read"),
    ],
)
def test_mistakes_name_the_way_out(tmp_path, names, options, message):
    with pytest.raises(ValueError, match=message):
        image_folder(write_images(tmp_path, names), **options)


@pytest.fixture
def superclasses_from(tmp_path):
    root = write_images(tmp_path / "data", ["007/1.png", "7/1.png", unicodedata.normalize("NFD", "José/1.png")])

    def read(content):
        (tmp_path / "list.csv").write_bytes(content)
        return image_folder(root, superclasses=tmp_path / "list.csv").items.superclasses.tolist()

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "007,b\n7,a\nJosé,b",
        "Our classes\r\n\r\nClass;Superclass\r\n007;b\r\n7;a\r\n;\r\nJosé;b\r\nunused;c\r\n",
        'Super class\tnote\tCLASS\nb\tx\t"007"\na\t\t7\nb\ty\tJosé\n',
        '007, "big, b"\r7, "big, a"\rJosé , "big, b"\r',
        "007  big b\n7    big a\nJosé big b\n",
    ],
)
def test_superclass_files_are_read_as_people_write_them(superclasses_from, text, encoding):
    assert superclasses_from(text.encode(encoding)) == [1, 0, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"7,a\nJos\xc3\xa9,b", "1 of the 3 classes: 007"), (b"7,a\n7,b", "both a and b"), (b"PK\x03\x04", "as CSV")],
)
def test_a_faulty_superclass_file_is_named(superclasses_from, content, message):
    with pytest.raises(ValueError, match=message):
        superclasses_from(content)


def test_superclasses_spelt_almost_alike_draw_a_warning(superclasses_from):
    with pytest.warns(UserWarning, match="both spy and Spy"):
        assert superclasses_from("007,spy\n7,Spy\nJosé,spy".encode()) == [1, 0, 1]
