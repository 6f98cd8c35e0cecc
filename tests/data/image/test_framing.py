import numpy as np
import pytest
import torch
from PIL import Image

from batchlab.data import image_folder
from batchlab.data.loader import Loader
from batchlab.data.modalities.image.framing import INK_DEVIATIONS

NOISE = np.random.default_rng(0).integers(256, size=(12, 12, 3), dtype=np.uint8)
LOADERS = pytest.mark.parametrize(
    "loader", [Loader(), Loader(transform=lambda image: image)], ids=["plain", "transform"]
)


@pytest.fixture
def items(tmp_path):
    (tmp_path / "family/a").mkdir(parents=True)
    Image.fromarray(NOISE).save(tmp_path / "family/a/1.png")
    return lambda **options: image_folder(tmp_path, class_depth=2, **options).items


def as_arrays(batches):
    return next(batches).inputs.permute(0, 2, 3, 1).numpy()


@LOADERS
def test_each_turn_and_mirror_image_is_a_class_and_a_superclass_in_training_alone(items, loader):
    plain = items(image_size=12, rotations=True, flips=True)
    turned, image = plain.with_variants(), Image.fromarray(NOISE)
    expected = {
        f"family/a{mirror}{f'@{angle}' if angle else ''}": np.array(start.rotate(angle))
        for mirror, start in (("", image), ("@mirrored", image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)))
        for angle in (0, 90, 180, 270)
    }
    found = dict(zip(turned.classes[turned.labels], as_arrays(loader.training(turned, [range(8)])), strict=True))
    np.testing.assert_equal(found, expected)
    assert len(set(turned.superclasses)) == 8
    np.testing.assert_equal(as_arrays(loader.in_order(plain, 8)), NOISE[None])


@LOADERS
def test_training_crops_lie_anywhere_and_scoring_takes_the_centre(items, loader):
    cropped = items(image_size=12, crop_size=[10, 8])
    windows = {NOISE[y : y + 10, x : x + 8].tobytes() for y in range(3) for x in range(5)}
    assert {crop.tobytes() for crop in as_arrays(loader.training(cropped, [[0] * 200]))} == windows
    np.testing.assert_equal(as_arrays(loader.in_order(cropped, 1))[0], NOISE[1:11, 2:10])


def test_zoom_keeps_the_middle_and_has_a_cache_of_its_own(items):
    zoomed, whole = (items(image_size=6, zoom=zoom).source for zoom in (2, 1))
    assert torch.equal(zoomed.read(np.array([0]))[0].permute(1, 2, 0), torch.from_numpy(NOISE[3:9, 3:9]))
    assert zoomed.modality.recipe != whole.modality.recipe


def test_a_drawing_looks_the_same_wherever_and_however_large_it_was_drawn(tmp_path):
    (tmp_path / "a").mkdir()
    for name, (left, top, side) in enumerate([(0, 0, 120), (280, 80, 240), (0, 0, 0)]):
        paper = np.full((400, 600), 255, np.uint8)
        paper[top : top + side, left : left + side] = 0
        Image.fromarray(paper).save(tmp_path / f"a/{name}.png")
    small, large, blank = (
        image_folder(tmp_path, image_size=16, channels=1, fit_ink=True).items.source.read(np.arange(3)) / 255
    )
    assert (small - large).abs().mean() < 0.03
    # A square's standard deviation is its side over the root of 12.
    assert 1 - large.mean() == pytest.approx(12 / (2 * INK_DEVIATIONS) ** 2, abs=0.02)
    assert blank.min() == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image_size": 8, "crop_size": [9, 4]}, r"crop_size=\[9,4\] does not fit into image_size=8"),
        ({"image_size": [8, 6], "rotations": True}, "square images. Try image_size=6"),
        ({"zoom": 0.5}, "zoom=0.5 must be a number from 1"),
    ],
)
def test_an_impossible_frame_is_refused(items, options, message):
    with pytest.raises(ValueError, match=message):
        items(**options)
