import csv
import json
import pickle
import shutil

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from sklearn.model_selection import KFold

import batchlab
from batchlab import UserError
from batchlab.data.modalities.image.alignment import LANDMARKS
from batchlab.evaluation.folds import grid_accuracies
from tests.packing import encoded, picture, write_bin, write_faces
from tests.support import history, uncalibrated, write_images

SMALL = "dataset.image_size=12", "trainer.steps=2", "batch_size=8"


def insightface_accuracies(distances, same):
    thresholds, found = np.arange(0, 4, 0.01), []
    for others, own in KFold(10).split(distances):
        best = np.argmax([np.mean((distances[others] < threshold) == same[others]) for threshold in thresholds])
        found.append(np.mean((distances[own] < thresholds[best]) == same[own]))
    return np.array(found)


def with_mirror(run, images):
    """The sum of the network's own outputs."""
    network = batchlab.load(run)._run.network
    batches = ([np.array(view(image)) for image in images] for view in (Image.Image.copy, ImageOps.mirror))
    with torch.no_grad():
        return sum(network(torch.tensor(np.array(batch)).permute(0, 3, 1, 2) / 255) for batch in batches).numpy()


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def scores_in(path):
    with path.open() as file:
        return [float(row["score"]) for row in csv.DictReader(file)]


@pytest.mark.parametrize("seed", range(5))
def test_accuracy_by_insightfaces_protocol(seed):
    rng = np.random.default_rng(seed)
    same = rng.random(203) < 0.5
    cosines = (0.3 * same + rng.normal(0, 0.2, 203)).round(2).clip(-1, 1)  # Many lie right on a threshold.
    assert grid_accuracies(cosines, same, 10) == pytest.approx(insightface_accuracies(2 - 2 * cosines, same))


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    root = write_faces(tmp_path_factory.mktemp("faces"))
    written = {name: write_bin(root / f"{name}.bin", first) for name, first in (("a", 100), ("b", 200), ("v", 300))}
    words = "dataset=recordio", f"dataset.root={root}", f"dataset.validation={root}/v.bin", *SMALL
    sets = f"dataset.test_sets={{a:{root}/a.bin,b:{root}/b.bin}}"
    return root, written, words, batchlab.train(*words, sets, folder=root / "run")


def test_bin_files_are_scored_as_insightface_scores_them(faces):
    root, written, _, result = faces
    assert result["data"]["sizes"]["train"] == {"items": 96, "classes": 24}
    assert result["test"] == result["test_sets"]["a"]
    assert (result["monitor"], "pair_accuracy" in result["validation"]) == ("eer", True)
    for name in "ab":
        images, same = written[name]
        vectors = unit(with_mirror(root / "run", images))
        distances = ((vectors[0::2] - vectors[1::2]) ** 2).sum(axis=1)
        assert scores_in(root / f"run/scores.{name}.csv") == pytest.approx(1 - distances / 2, abs=1e-5)
        expected, found = insightface_accuracies(distances, same), result["test_sets"][name]
        assert found["pair_accuracy"] == pytest.approx(expected.mean())
        assert found["standard_deviations"]["pair_accuracy"] == pytest.approx(expected.std())


def test_they_are_scored_again_by_evaluate_or_with_no_training_data(faces, tmp_path):
    root, _, _, result = faces
    model, expected = batchlab.load(root / "run"), {"c": result["test_sets"]["b"]}
    again = model.evaluate()
    assert (again["own_test_data"], again["test_sets"]) == (True, result["test_sets"])
    assert model.evaluate(f"dataset.test_sets={{c:{root}/b.bin}}")["test_sets"] == expected
    assert model.evaluate(f"+dataset.test_sets.c={root}/b.bin")["test_sets"] == expected
    words = "dataset=folder", "dataset.image_size=12", f"+dataset.test_sets.c={root}/b.bin"
    weights = f"model.weights={root}/run/weights.safetensors"
    scored = batchlab.train(*words, weights, "trainer.steps=0", folder=tmp_path / "a")
    assert scored["test_sets"] == {"c": uncalibrated(expected["c"])}
    with pytest.raises(UserError, match="No data is named"):
        batchlab.train(*words, folder=tmp_path / "b")


def test_a_run_is_the_same_wherever_its_sets_are_kept(faces, tmp_path):
    root, _, words, result = faces
    shutil.copy(root / "a.bin", tmp_path)
    sets = f"dataset.test_sets={{a:{tmp_path}/a.bin,b:{root}/b.bin}}"
    assert batchlab.train(*words, sets, folder=tmp_path / "run")["identity"] == result["identity"]


@pytest.mark.slow
def test_the_report_has_every_set(faces, tmp_path):
    batchlab.compare(faces[0] / "run", out=tmp_path)
    (line,) = (line for line in (tmp_path / "report.md").read_text().splitlines() if line.startswith("| b "))
    assert f"{faces[3]['test_sets']['b']['pair_accuracy']:.4f}" in line


def test_a_model_of_aligned_faces_refuses_a_photo(faces):
    run = faces[0] / "run"
    with pytest.raises(batchlab.UserError, match=r"takes aligned faces.* 40 x 40 pixels.* --align"):
        batchlab.load(run).embed([*(picture(0, n) for n in range(9)), picture(0, 0, 40)])
    assert (
        batchlab.load(run, align=False).embed(picture(0, 0, 40)).shape == batchlab.load(run).embed(picture(0, 0)).shape
    )


@pytest.mark.parametrize("side", [112, 250])
def test_a_list_of_photos_is_refused_beside_a_dataset_of_aligned_faces(faces, tmp_path, side):
    for person, number in np.ndindex(2, 2):
        picture(100 + person, number, side).save(tmp_path / f"{person}{number}.png")
    (tmp_path / "pairs.txt").write_text("1 00.png 01.png\n1 10.png 11.png\n0 00.png 10.png\n")
    words = "dataset=recordio", f"dataset.root={faces[0]}", *SMALL, f"+dataset.test_sets.own={tmp_path}/pairs.txt"
    if side == 112:
        assert batchlab.train(*words, folder=tmp_path / "run")["protocol"]["test"]["target_pairs"] == 2
    else:
        with pytest.raises(UserError, match=r"test_sets.own.* 00.png has 250 x 250 pixels.* dataset.align=true"):
            batchlab.train(*words, folder=tmp_path / "run")


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        ("{a:ROOT/none.bin}", "test_sets.a: .*none.bin does not exist"),
        ("{test:ROOT/a.bin}", "a name of its own"),
        ("{a:ROOT/a.bin,A:ROOT/b.bin}", "a name of its own"),
        ("{a:3}", "must be a path"),
        ("{a:{root:ROOT}}", "must be a path"),
        ("{a:{trials:ROOT/a.bin,root:ROOT}}", "brings its own images"),
        ("{a:ROOT}", "IJB-B or IJB-C"),
        ("{a:ROOT/v.bin}", "would be chosen on test data"),
    ],
)
def test_sets_that_make_no_sense_are_refused(faces, tmp_path, sets, message):
    with pytest.raises(UserError, match=message):
        batchlab.train(*faces[2], f"dataset.test_sets={sets.replace('ROOT', str(faces[0]))}", folder=tmp_path)


def test_a_file_with_one_kind_of_pair_is_refused(faces, tmp_path):
    (tmp_path / "a.bin").write_bytes(pickle.dumps(([encoded(picture(n, 0)) for n in range(20)], [True] * 10)))
    with pytest.raises(batchlab.UserError, match="all of one kind"):
        batchlab.load(faces[0] / "run").evaluate(f"dataset.test_sets={{a:{tmp_path}/a.bin}}")


def test_the_classes_that_lists_name_are_not_trained_on(tmp_path):
    root = write_images(tmp_path / "data", [f"c{c}/{n}.png" for c in range(24) for n in range(4)])
    others = write_images(tmp_path / "others", ["x/0.png", "x/1.png", "y/0.png"])
    (tmp_path / "own").write_text("1 c0/0.png c0/1.png\n0 c0/0.png c1/0.png\n" * 10 + "0 c0/0.png c2/0.png\n")
    (tmp_path / "far").write_text("1 x/0.png x/1.png\n0 x/0.png y/0.png\n")
    (root / "c2/0.png").write_bytes(b"")
    sets = f"dataset.test_sets={{own:{tmp_path}/own,far:{{trials:{tmp_path}/far,root:{others}}}}}"
    words = "dataset=folder", f"dataset.root={root}", "dataset.validation=none", "dataset.on_error=skip"
    result = batchlab.train(*words, sets, *SMALL, folder=tmp_path / "run")
    assert "leave out 1 of a list's 21 trials" in (tmp_path / "run/train.log").read_text()
    assert result["data"]["sizes"]["train"] == {"items": 84, "classes": 21}
    assert [result["protocol"]["test_sets"][name]["impostor_pairs"] for name in ("own", "far")] == [10, 1]
    model = batchlab.load(tmp_path / "run")
    expected = model.embed(others / "x/0.png") @ model.embed([others / "x/1.png", others / "y/0.png"]).T
    assert scores_in(tmp_path / "run/scores.far.csv") == pytest.approx(expected[0], abs=1e-5)


@pytest.mark.slow
def test_templates_are_pooled_as_for_ijb_c(tmp_path):
    rng, folder = np.random.default_rng(0), tmp_path / "IJBC"
    for name in ("meta", "loose_crop"):
        (folder / name).mkdir(parents=True)
    crops, members, marks = [], [], []
    for image, (template, medium) in enumerate([(t, m) for t in (7, 30, 100, 41) for m in (t, t, t + 1)]):
        crops.append(picture(template % 2, image, 112))
        corner, score, photo = rng.integers(30, size=2), rng.uniform(0.2, 1), Image.new("RGB", (150, 150))
        photo.paste(crops[-1], tuple(corner))
        photo.save(folder / f"loose_crop/{image}.png")
        members.append((template, medium, score))
        marks.append(f"{image}.png {' '.join(map(str, (LANDMARKS + corner).ravel()))} {score}\n")
    pairs = [(7, 41, 1), (30, 100, 1), (7, 30, 0), (100, 41, 0)]
    (folder / "meta/ijbc_name_5pts_score.txt").write_text("".join(marks))
    (folder / "meta/ijbc_face_tid_mid.txt").write_text(
        "".join(f"{n}.png {t} {m}\n" for n, (t, m, _) in enumerate(members))
    )
    (folder / "meta/ijbc_template_pair_label.txt").write_text("".join(f"{a} {b} {same}\n" for a, b, same in pairs))
    words = "dataset=recordio", f"dataset.test_sets={{ijbc:{folder}}}", "trainer.steps=0", "model=strided_net"
    result = batchlab.train(*words, folder=tmp_path / "run")

    weighed = with_mirror(tmp_path / "run", crops) * np.array(members)[:, 2:]
    pooled = {
        t: unit(own[:2].mean(axis=0) + own[2]) for t, own in zip((7, 30, 100, 41), np.split(weighed, 4), strict=True)
    }
    expected = np.array([pooled[a] @ pooled[b] for a, b, _ in pairs])
    assert 1 - np.array(scores_in(tmp_path / "run/scores.ijbc.csv")) == pytest.approx(1 - expected, rel=0.05, abs=1e-6)
    assert result["protocol"]["test"]["templates"] == 4
    assert "landmarks" in json.loads((tmp_path / "run/model.json").read_text())["inputs"]["alignment"]


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["ms1mv3_r50", "ms1mv3_mbf", "casia_r50"])
def test_each_face_recipe_trains(tmp_path, recipe):
    root = write_faces(tmp_path / "faces", classes=3, side=112)
    for name in ("lfw", "agedb_30"):
        write_bin(root / f"{name}.bin", pairs=10, side=112)
    words = [f"experiment={recipe}", f"dataset.root={root}", "dataset.test_sets.cfp_fp=null", "batch_size=4"]
    result = batchlab.train(
        *words, "dataset.image_size=32", "trainer.steps=2", "optimizer.lr=0.001", folder=tmp_path / "run"
    )
    assert [float(row["loss"]) > 0 for row in history(tmp_path / "run")] == [True, True]
    assert {name: own["folds"] for name, own in result["protocol"]["test_sets"].items()} == {"lfw": 10, "agedb_30": 10}
