import numpy as np
import pillow_heif
import pytest
import torch
from PIL import Image, ImageOps

from batchlab.data.files import FileSource
from batchlab.data.modalities.image.decoding import IMAGE_SUFFIXES, as_shown, open_image
from batchlab.data.modalities.image.framing import Framing
from batchlab.data.modalities.image.modality import Images


def read(path, size=8, channels=3):
    return FileSource([(path.parent, [path.name])], Images(Framing(size), channels)).read(np.array([0]))[0]


def test_an_image_is_cropped_at_the_centre_and_never_stretched(tmp_path):
    stripes = np.repeat(np.array([[0, 200, 200, 0]], dtype=np.uint8), 4, axis=1).repeat(8, axis=0)
    Image.fromarray(stripes).save(tmp_path / "wide.png")
    assert torch.equal(read(tmp_path / "wide.png"), torch.full((3, 8, 8), 200, dtype=torch.uint8))
    assert read(tmp_path / "wide.png", (8, 16), 1)[0].tolist() == stripes.tolist()


@pytest.mark.parametrize(
    ("image", "name", "expected"),
    [
        (Image.fromarray(np.full((4, 4), 100 * 257, dtype=np.uint16)), "deep.png", [100] * 3),
        (Image.new("I", (4, 4), 100), "wide.tif", [100] * 3),
        (Image.new("I", (4, 4), 255), "dark.pgm", [1] * 3),
        (Image.new("F", (4, 4), 0.2), "float.tif", [51] * 3),
        (Image.new("RGBA", (4, 4), (0, 0, 0, 0)), "clear.png", [255] * 3),
        (Image.new("CMYK", (4, 4), (255, 0, 0, 0)), "print.tif", [0, 255, 255]),
        (Image.new("1", (4, 4), 1), "bits.png", [255] * 3),
    ],
)
def test_every_mode_gives_the_colour_that_a_viewer_shows(tmp_path, image, name, expected):
    image.save(tmp_path / name)
    assert read(tmp_path / name)[:, 0, 0].tolist() == expected


@pytest.mark.parametrize("content", [b"", b"\x89PNG\r\n\x1a\n cut short", b"%!PS-Adobe-3.0\n%%BoundingBox: 0 0 9 9\n"])
def test_an_unreadable_file_is_named(tmp_path, content):
    (tmp_path / "bad.png").write_bytes(content)
    with pytest.raises(ValueError, match=r"bad\.png can't be read as an image \(it is (empty|corrupt)"):
        read(tmp_path / "bad.png")


def test_real_files_of_every_format_load_upright(real_data):
    paths = [path for path in (real_data / "formats").rglob("*") if path.suffix in IMAGE_SUFFIXES]
    loaded = {path.name: read(path, 16).float() for path in paths}
    assert len(loaded) > 70
    for turn in range(9):
        assert (loaded[f"Landscape_{turn}.jpg"] - loaded["Landscape_1.jpg"]).abs().mean() < 3
    assert (loaded["hopper_16bit.pgm"] - loaded["hopper_gray.jpg"]).abs().mean() < 5


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("size", "shape"), [((60, 40), (16, 16)), ((40, 90), (10, 20)), ((6, 6), (16, 16))])
def test_scaling_and_cropping_are_pillows(tmp_path, channels, size, shape):
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(*size[::-1], 3), dtype=np.uint8))
    image.save(tmp_path / "noise.png")
    found = FileSource([(tmp_path, ["noise.png"])], Images(Framing(shape), channels)).decode(0).squeeze().astype(int)
    expected = ImageOps.fit(image.convert("L" if channels == 1 else "RGB"), shape[::-1], Image.Resampling.BILINEAR)
    assert np.abs(found - expected)[1:-1, 1:-1].max() <= 1  # At the edge, Pillow also reads what it crops away.


def test_an_image_beyond_the_limit_is_refused_by_its_header_and_pillows_own_limit_stays(tmp_path, monkeypatch):
    (tmp_path / "huge.pgm").write_bytes(b"P5 16000 16000 255 ")
    with pytest.raises(ValueError, match="16,000 x 16,000 pixels are over the limit of 250,000,000"):
        read(tmp_path / "huge.pgm")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    Image.new("L", (30, 20), 7).save(tmp_path / "large.png")
    assert (read(tmp_path / "large.png", channels=1).unique().tolist(), Image.MAX_IMAGE_PIXELS) == ([7], 10)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("suffix", ["png", "jpg", "gif", "bmp", "tif", "webp", "ppm"])
def test_a_file_that_is_cut_short_anywhere_is_refused(tmp_path, suffix):
    path = tmp_path / f"noise.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(256, size=(30, 30, 3), dtype=np.uint8)).save(path)
    content = path.read_bytes()
    for size in range(1, len(content) - 40, len(content) // 25):
        path.write_bytes(content[:size])
        with pytest.raises(ValueError, match="can't be read as an image"):
            read(path)


@pytest.mark.parametrize("name", ["odd_resolution.jpg", "large_profile.png"])
def test_real_pictures_with_odd_metadata(real_data, name, monkeypatch):
    found = open_image(real_data / "cases" / name, "RGB")
    monkeypatch.setattr("PIL.PngImagePlugin.MAX_TEXT_CHUNK", 10**8)
    with Image.open(real_data / "cases" / name) as stored:
        turns = {1: 0, 3: 2, 6: -1, 8: 1}[stored.getexif().get(274, 1)]
        assert np.array_equal(found, np.rot90(np.array(stored.convert("RGB")), turns))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.HEIC"])
def test_each_orientation_is_undone_once(tmp_path, name, orientation):
    pillow_heif.register_heif_opener()
    image = Image.fromarray(np.uint8([[0, 50, 100], [150, 200, 250]]).repeat(32, 0).repeat(32, 1)).convert("RGB")
    (exif := image.getexif())[274] = orientation
    image.save(tmp_path / name, exif=exif.tobytes(), quality=95)
    shown = np.array(open_image(tmp_path / name, "RGB"), int)
    assert np.abs(shown - np.array(ImageOps.exif_transpose(image))).mean() < 3


@pytest.mark.parametrize("mode", ["I;16", "F", "RGBA", "P", "RGB"])
def test_a_large_picture_is_converted_in_strips_to_the_same_and_a_huge_one_reduced(mode, monkeypatch):
    values = np.random.default_rng(0).integers(256, size=(50, 40, 4), dtype=np.uint8)
    deep = {"I;16": values[..., 0].astype(np.uint16) * 257, "F": values[..., 0] * np.float32(3)}
    image = Image.fromarray(deep[mode]) if mode in deep else Image.fromarray(values).convert(mode)
    whole = as_shown(image, "RGB")
    monkeypatch.setattr("batchlab.data.modalities.image.decoding.STRIP_PIXELS", 300)
    assert np.array_equal(as_shown(image, "RGB", smallest=3), whole)
    monkeypatch.setattr("batchlab.data.modalities.image.decoding.HUGE_PIXELS", 300)
    assert np.array_equal(as_shown(image, "RGB", smallest=3), whole.reduce(3))


def test_a_long_thin_drawing_is_framed_as_it_would_be_at_full_size(monkeypatch):
    kind, strip = Images(Framing(16, fit_ink=True), 1), Image.new("L", (901, 61), "black")
    exact = kind.decode(strip).astype(int)
    monkeypatch.setattr("batchlab.data.modalities.image.framing.LARGEST_SQUARE", 256)
    assert max(kind.framing.around_ink(strip).size) <= 256
    assert np.abs(kind.decode(strip) - exact).max() < 16
