import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import batchlab
from batchlab import UserError
from batchlab.data import image_folder
from batchlab.data.corpus import TEST
from batchlab.evaluation import reid_metrics
from tests.packing import picture
from tests.support import write_images

SMALL = "dataset.image_size=12", "trainer.steps=2", "batch_size=8"


def by_the_rules(queries, people, gallery, known, cameras, known_cameras):
    precisions, firsts = [], []
    for query, person, camera in zip(queries, people, cameras, strict=True):
        kept = (known != -1) & ~((known == person) & (known_cameras == camera))
        scores, matches = (gallery @ query / np.linalg.norm(gallery, axis=1))[kept], (known == person)[kept]
        if matches.any():
            precisions.append(average_precision_score(matches, scores))
            firsts.append((scores > scores[matches].max()).sum())
    return {"map": np.mean(precisions)} | {f"recall_at_{k}": np.mean(np.array(firsts) < k) for k in (1, 5, 10)}


@pytest.mark.parametrize("seed", range(6))
def test_map_and_cmc(seed, monkeypatch):
    monkeypatch.setattr("batchlab.evaluation.retrieval.TILE_SCORES", 500)
    rng, size = np.random.default_rng(seed), (8, 70, 400)[seed % 3]
    people, known, centres = rng.integers(12, size=30), rng.integers(-1, 10, size), rng.normal(size=(12, 6))
    queries, gallery = (centres[labels] + rng.normal(size=(len(labels), 6)) for labels in (people, known))
    case = queries, people, gallery, known, rng.integers(3, size=30), rng.integers(3, size=size)
    found = reid_metrics(*case)
    assert found | by_the_rules(*case) == pytest.approx(found)


def test_labels_and_cameras_must_fit():
    one = np.ones((1, 2))
    with pytest.raises(UserError, match="No query has a match"):
        reid_metrics(one, [1], one, [1], [0], [0])
    with pytest.raises(UserError, match="Give each its label"):
        reid_metrics(one, [1, 2], one, [1])


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    """The folder, and for each of its own the person and the camera of each file."""
    root, rng = tmp_path_factory.mktemp("market"), np.random.default_rng(0)
    people = {
        "bounding_box_train": np.arange(1, 9).repeat(4),
        "query": np.arange(20, 26).repeat(2),
        "bounding_box_test": np.r_[np.arange(20, 26).repeat(5), [-1] * 5, [0] * 20],
        "gt_bbox": np.arange(20, 26),
    }
    files = {}
    for folder, labels in people.items():
        (root / folder).mkdir()
        (root / folder / "Thumbs.db").write_bytes(b"x")
        for n, (person, camera) in enumerate(zip(labels, rng.integers(1, 4, len(labels)), strict=True)):
            path = root / folder / f"{'-1' if person < 0 else f'{person:04}'}_c{camera}s1_{n:06}_00.jpg"
            picture(20 + abs(person) % 3, int(rng.integers(1 << 30))).save(path)
            files.setdefault(folder, []).append((path, person, camera))
    return root, files


@pytest.mark.parametrize("form", ["folder", "table"])
def test_market_1501_as_folders_or_as_a_table(market, tmp_path, form):
    root, files = market
    splits = {"bounding_box_train": "train", "query": "query", "bounding_box_test": "gallery"}
    rows = [f"{path},{person},{camera},{splits[name]}\n" for name in splits for path, person, camera in files[name]]
    (tmp_path / "list.csv").write_text("path,pid,camid,split\n" + "".join(rows))
    data = f"dataset.root={root}" if form == "folder" else f"dataset.path={tmp_path}/list.csv"
    result = batchlab.train(f"dataset={form}", data, "dataset.validation=none", *SMALL, folder=tmp_path / "run")
    assert result["data"]["sizes"]["train"] == {"items": 32, "classes": 8}
    assert [result["protocol"]["test"][key] for key in ("queries", "gallery")] == [12, 50]

    model = batchlab.load(tmp_path / "run")
    (asked, people, cameras), (known, *rest) = (zip(*files[name], strict=True) for name in list(splits)[1:])
    expected = by_the_rules(
        model.embed(asked), people, model.embed(known), np.array(rest[0]), cameras, np.array(rest[1])
    )
    assert result["test"] | expected == pytest.approx(result["test"], abs=1e-3)  # Rounding may swap two ranks.
    assert model.evaluate(f"dataset.test_root={root}")["test"]["map"] == pytest.approx(result["test"]["map"])


def test_distractors_are_not_one_person(market):
    corpus = image_folder(market[0])
    assert sorted(corpus.items.subset(corpus.parts == TEST).class_sizes) == [1] * 20 + [7] * 6


def test_class_folders_of_queries_and_a_gallery(tmp_path):
    names = ["gallery/a/1.png", "gallery/b/1.png", "query/a/2.png", "train/c/1.png"]
    items = image_folder(write_images(tmp_path, names)).items
    found = zip(items.classes[items.labels].tolist(), items.roles.tolist(), strict=True)
    assert list(found) == [("c", [True, True]), ("a", [True, False]), ("a", [False, True]), ("b", [False, True])]


@pytest.mark.slow
def test_the_recipe_trains(market, tmp_path):
    pytest.importorskip("timm")
    small = "model.pretrained=false", "dataset.image_size=[32,16]", "trainer.steps=2"
    result = batchlab.train("experiment=market1501", f"dataset.root={market[0]}", *small, folder=tmp_path)
    assert 0 < result["test"]["map"] <= 1
