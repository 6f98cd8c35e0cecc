import hashlib
import io
import json
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image

import batchlab
from batchlab import UserError
from batchlab.cli import main
from batchlab.data.modalities.image import detector as published
from batchlab.data.modalities.image.alignment import LANDMARKS, landmarks_in, warp_to_landmarks
from batchlab.data.modalities.image.detector import Detector
from batchlab.data.modalities.image.framing import Framing


@pytest.mark.parametrize(("scale", "degrees"), [(1, 0), (0.8, 20), (1.3, -35), (4, 10)])
@pytest.mark.parametrize("size", [(112, 112), (128, 128), (112, 96)])
def test_the_five_points_land_in_their_places(scale, degrees, size):
    cos, sin = scale * np.cos(np.radians(degrees)), scale * np.sin(np.radians(degrees))
    points = (LANDMARKS - 56) @ [[cos, sin], [-sin, cos]] + 90 * scale + 0.3
    grid = np.indices((int(180 * scale),) * 2)[::-1].transpose(1, 2, 0)
    dots = sum(np.exp(-((grid - point) ** 2).sum(axis=2) / (8 * scale**2)) for point in points)
    crop = np.array(warp_to_landmarks(Image.fromarray((255 * dots).round().astype(np.uint8)), points, size), float)
    grid = np.indices(size)[::-1].transpose(1, 2, 0)
    for place in LANDMARKS + np.array([(size[1] - 112) / 2, 0]):
        near = crop * (np.linalg.norm(grid - place, axis=2) < 8)
        assert np.einsum("yx,yxc->c", near, grid) / near.sum() == pytest.approx(place, abs=0.1)
    assert landmarks_in((56, 56)) == pytest.approx(LANDMARKS / 2, abs=1e-4)


@pytest.fixture(scope="module")
def yunet(real_data):
    pytest.importorskip("onnxruntime")
    return real_data / "yunet/yunet_n_dynamic.onnx"


@pytest.fixture(scope="module")
def orl(real_data):
    with zipfile.ZipFile(real_data / "orl.zip") as zipped:
        files = {"/".join(name.split("/")[-2:]): zipped.read(name) for name in zipped.namelist()}
    return lambda person, shot: Image.open(io.BytesIO(files[f"s{person}/{shot}.pgm"]))


def photo(*placed, size=(400, 300)):
    """Of faces, each with its scale and its corner."""
    canvas = Image.new("RGB", size, "gray")
    for face, scale, corner in placed:
        canvas.paste(face.resize((round(92 * scale), round(112 * scale))), corner)
    return canvas


@pytest.mark.parametrize(("scale", "size"), [(0.5, (400, 300)), (1, (2000, 1500)), (2, (400, 300)), (20, (3000, 3000))])
def test_a_face_of_any_size_is_found_in_the_same_place(yunet, orl, scale, size):
    detector, face = Detector(yunet), orl(1, 1)
    found = (detector.landmarks(photo((face, scale, (150, 40)), size=size)) - [150, 40]) / scale
    assert found == pytest.approx(detector.landmarks(face), abs=5)
    assert found[0, 0] < found[2, 0] < found[1, 0]


def tilt(points):
    """The degrees by which the least-squares fit of these points is turned anticlockwise from upright."""
    found, upright = ((marks - marks.mean(axis=0)) @ [1, 1j] for marks in (points, LANDMARKS))
    return -np.degrees(np.angle(np.vdot(upright, found)))


@pytest.mark.parametrize("people", [range(1, 21), range(21, 41)])
def test_a_face_at_any_angle_is_set_upright_to_within_5_degrees(yunet, orl, people):
    detector = Detector(yunet)
    for person in people:
        upright = photo((orl(person, 1), 1, (64, 54)), size=(220, 220))
        own = tilt(detector.landmarks(upright))
        assert abs(own) < 15
        for degrees in (30, -45, 90, 180, 270, 9 * person):
            found = tilt(detector.landmarks(upright.rotate(degrees, Image.Resampling.BILINEAR, fillcolor="gray")))
            assert abs((found - degrees - own + 180) % 360 - 180) < 5, (person, degrees)


@pytest.mark.parametrize("degrees", [90, 180, 270])
@pytest.mark.parametrize(("scale", "size"), [(0.6, (1500, 1000)), (1.2, (400, 300)), (8, (2000, 1500))])
def test_a_turned_photo_gives_the_crop_of_the_same_main_face(yunet, orl, scale, size, degrees):
    detector, middle = Detector(yunet), (size[0] // 2 - round(46 * scale), size[1] // 2 - round(56 * scale))
    upright = photo((orl(7, 2), scale, middle), (orl(12, 1), scale / 2, (10, 10)), size=size)
    crops = [detector.align(each, "", Framing(112)) for each in (upright, upright.rotate(degrees, expand=True))]
    assert np.corrcoef(*(np.ravel(crop) for crop in crops))[0, 1] > 0.95


def test_the_large_and_central_face_is_the_main_one(yunet, orl):
    detector = Detector(yunet)

    def centre(*placed, zoom=1):
        return detector.landmarks(photo(*placed), zoom).mean(axis=0)[0]

    assert centre((orl(1, 1), 1, (0, 90)), (orl(2, 1), 0.9, (160, 90))) > 160
    assert centre((orl(1, 1), 2.6, (0, 0)), (orl(2, 1), 0.4, (240, 130))) < 160
    assert detector.landmarks(photo((orl(1, 1), 1, (0, 0))), zoom=2) is None


@pytest.fixture(scope="module")
def trained(tmp_path_factory, yunet, orl):
    """Photos with a face anywhere in them, and a run on those."""
    root, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for person, shot in np.ndindex(6, 6):
        (root / f"people/p{person}").mkdir(parents=True, exist_ok=True)
        placed = orl(person + 1, shot + 1), rng.uniform(0.8, 1.5), (rng.integers(250), rng.integers(120))
        photo(placed).rotate(rng.uniform(-12, 12)).save(root / f"people/p{person}/{shot}.jpg")
    shutil.copy(yunet, root / "yunet.onnx")
    words = "dataset=folder", f"dataset.root={root}/people", "dataset.image_size=28", "model=strided_net"
    aligning = "dataset.align=true", f"dataset.detector={root}/yunet.onnx"
    result = batchlab.train(*words, *aligning, "trainer.steps=30", folder=root / "run")
    (root / "yunet.onnx").unlink()
    return root, words, result


@pytest.mark.slow
def test_the_recipe_for_aligned_faces_trains(yunet, orl, tmp_path):
    pytest.importorskip("timm")
    for person, shot in np.ndindex(6, 2):
        (folder := tmp_path / f"lfw/P{person}").mkdir(parents=True, exist_ok=True)
        photo((orl(person + 1, shot + 1), 1, (80, 60)), size=(250, 250)).save(folder / f"P{person}_{shot + 1:04}.jpg")
    (tmp_path / "peopleDevTrain.txt").write_text("4\n" + "".join(f"P{person}\t2\n" for person in range(4)))
    (tmp_path / "pairsDevTest.txt").write_text("1\nP4\t1\t2\nP4\t1\tP5\t1\n")
    data = f"dataset.root={tmp_path}", f"dataset.detector={yunet}"
    small = "batch_size=8", "model.pretrained=false", "trainer.steps=2"
    result = batchlab.train("experiment=lfw", *data, *small, folder=tmp_path / "run")
    assert result["protocol"]["test"]["target_pairs"] == 1
    assert "landmarks" in json.loads((tmp_path / "run/model.json").read_text())["inputs"]["alignment"]


def test_a_model_aligns_as_its_run_did(trained, yunet, orl, capsys):
    root, _, result = trained
    model, path = batchlab.load(root / "run"), root / "people/p0/0.jpg"
    assert model.evaluate()["test"] == result["test"]
    crop = warp_to_landmarks(image := Image.open(path), Detector(yunet).landmarks(image), (28, 28))
    assert batchlab.load(root / "run", align=False).embed(crop) == pytest.approx(model.embed(path), abs=1e-5)

    photo((orl(3, 1), 3, (700, 100)), size=(1200, 900)).save(root / "new.jpg")
    main(["identify", str(root / "run"), str(root / "new.jpg"), "--gallery", str(root / "people"), "--json"])
    assert json.loads(capsys.readouterr().out)["results"][0]["matches"][0]["name"] == "p2"
    assert model.verify(root / "new.jpg", root / "people/p2/0.jpg").same


def test_a_photo_without_a_face_is_named(trained, yunet, tmp_path):
    root, words, _ = trained
    shutil.copytree(root / "people", tmp_path / "people")
    photo().save(blank := tmp_path / "people/p0/wall.jpg")
    with pytest.raises(UserError, match=r"wall\.jpg, no face was found"):
        batchlab.load(root / "run").embed(blank)
    aligning = f"dataset.root={tmp_path}/people", "dataset.align=true", f"dataset.detector={yunet}"
    with pytest.raises(UserError, match=r"wall\.jpg: no face was found\n.*on_error=skip"):
        batchlab.train(*words, *aligning, folder=tmp_path / "run")


def test_the_export_says_that_it_takes_aligned_faces(trained, tmp_path):
    onnx = pytest.importorskip("onnx")
    batchlab.load(trained[0] / "run").export(tmp_path / "a.onnx")
    (inputs,) = (entry.value for entry in onnx.load(tmp_path / "a.onnx").metadata_props if "inputs" in entry.key)
    assert np.array(json.loads(inputs)["alignment"]["landmarks"]) == pytest.approx(LANDMARKS / 4, abs=1e-4)


def test_the_detector_is_downloaded_and_checked(trained, yunet, tmp_path, monkeypatch):
    assert hashlib.sha256(yunet.read_bytes()).hexdigest() == published.DETECTOR_SHA256
    _, words, result = trained
    served = tmp_path / "yunet.onnx"
    monkeypatch.setattr("pooch.HTTPDownloader.__call__", lambda _self, _url, file, _pooch: shutil.copy(served, file))
    (tmp_path / "yunet.onnx").write_bytes(b"another")
    with pytest.raises(UserError, match=r"SHA256 hash.* dataset\.detector=FILE"):
        batchlab.train(*words, "dataset.align=true", folder=tmp_path / "a")
    with pytest.raises(UserError, match="can't be run as YuNet"):
        batchlab.train(*words, "dataset.align=true", f"dataset.detector={tmp_path}/yunet.onnx", folder=tmp_path / "b")
    shutil.copy(yunet, tmp_path / "yunet.onnx")
    again = batchlab.train(*words, "dataset.align=true", "trainer.steps=30", folder=tmp_path / "c")
    assert (again["identity"], again["test"]) == (result["identity"], result["test"])
