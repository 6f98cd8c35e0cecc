import io
import zipfile

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageOps

from batchlab.data.near_copies import at_one_size, near_copies, perceptual_hash
from tests.support import splits_of


def jpeg(picture, quality):
    picture.save(content := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(content)


CHANGES = {
    "flip": ImageOps.mirror,
    "half": lambda picture: picture.resize((picture.width // 2, picture.height // 2)),
    "jpeg": lambda picture: jpeg(picture, 50),
    "all": lambda picture: jpeg(ImageOps.mirror(picture).resize((150, 150)), 75),
}


def photo(number):
    blobs = np.random.default_rng(number).integers(256, size=(7, 7, 3), dtype=np.uint8)
    return Image.fromarray(blobs).resize((96, 96), Image.BICUBIC)


def product(number):
    """On white, in a few shapes and colours, and otherwise different only in the size and place of its label."""
    pen = ImageDraw.Draw(picture := Image.new("RGB", (200, 200), "white"))
    pen.rounded_rectangle((60 - number % 2 * 8, 25, 140, 175), 10, ["black", "navy", "darkred"][number % 3])
    pen.rectangle((75, 40 + number // 6 * 5, 125, 48 + number // 6 * 6), "white")
    return picture


def pairs(pictures, classes, side=64):
    x = np.array([np.atleast_3d(picture.resize((side, side), Image.BILINEAR)) for picture in pictures])
    channels_first = torch.from_numpy(x).permute(0, 3, 1, 2)
    return near_copies(perceptual_hash(x), classes, lambda rows: at_one_size(channels_first[rows])).tolist()


@pytest.mark.parametrize("change", CHANGES)
def test_a_copy_stays_with_its_original_and_is_not_its_match(tmp_path, change):
    for number in range(40):
        (folder := tmp_path / f"class{number % 4}").mkdir(exist_ok=True)
        photo(number).save(folder / f"{number}.png")
        CHANGES[change](photo(number)).save(folder / f"{number}_{change}.png")
    splits = splits_of("dataset=folder", f"dataset.root={tmp_path}")
    for items in (splits.train, splits.validation, splits.test):
        originals = [items.source.name(row).removesuffix(".png").partition("_")[0] for row in items.indices.tolist()]
        assert set(np.unique(originals, return_counts=True)[1]) == {2}
    assert len(set(zip(originals, splits.test.recordings, strict=True))) == len(set(splits.test.recordings)) == 8
    assert splits_of("dataset=folder", f"dataset.root={tmp_path}", "dataset.keep_together=[]").test.recordings is None


def test_a_copy_is_found_under_another_label_too():
    pictures = [*map(photo, range(20)), *(change(photo(n)) for n, change in enumerate(CHANGES.values()))]
    assert pairs(pictures, np.arange(24)) == [[n, 20 + n] for n in range(4)]


@pytest.mark.parametrize("classes", [np.arange(90), np.zeros(90, int)], ids=["apart", "in one class"])
def test_plain_product_shots_and_blank_pictures_stay_apart(classes):
    blanks = [Image.new("RGB", (9, 9), (shade, 0, 0)) for shade in range(6)]
    assert pairs([*map(product, range(84)), *blanks], classes) == []


def test_no_two_characters_of_omniglot_are_merged(real_data):
    with zipfile.ZipFile(real_data / "omniglot/images_evaluation.zip") as archive:
        names = [name for name in archive.namelist() if name.endswith(".png")]
        drawings = [Image.open(archive.open(name)).convert("L") for name in names]
    assert pairs(drawings, np.unique([name.rpartition("/")[0] for name in names], return_inverse=True)[1], 28) == []
