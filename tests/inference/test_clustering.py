import csv
import shutil

import numpy as np
import pytest
from sklearn.cluster import AgglomerativeClustering

import batchlab
from batchlab.data import in_memory, tensor_file

RNG, Y = np.random.default_rng(0), np.arange(120) % 30
X = (3 * RNG.normal(size=(3, 32))[Y % 3] + RNG.normal(size=(30, 32))[Y] + 0.1 * RNG.normal(size=(120, 32))).astype("f4")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    batchlab.train("model=adapter", "trainer.steps=0", "dataset.validation=0.5", data=in_memory(X, Y), folder=folder)
    return batchlab.load(folder)


def by_label(names, labels):
    return {frozenset(np.array(names)[labels == label].tolist()) for label in set(labels)}


@pytest.mark.parametrize("options", [{"clusters": 1}, {"clusters": 7}, {"clusters": 120}, {"threshold": 0.9}])
def test_the_groups_are_those_of_scikit_learns_average_linkage(plain, options):
    distance = 1 - options["threshold"] if "threshold" in options else None
    peer = AgglomerativeClustering(
        options.get("clusters"), metric="cosine", linkage="average", distance_threshold=distance
    )
    groups = plain.cluster(X, **options)
    assert set(map(frozenset, groups)) == by_label(plain.names(X), peer.fit_predict(X))
    assert list(map(len, groups)) == sorted(map(len, groups), reverse=True)


def test_equal_items_still_make_as_many_groups_as_are_asked_for(plain):
    assert len(plain.cluster(X[[0] * 6], clusters=4)) == 4


def test_by_default_each_group_is_a_class(plain):
    assert set(map(frozenset, plain.cluster(X))) == by_label(plain.names(X), Y)


def test_a_superclass_file_serves_the_hierarchical_sampler(plain, tmp_path):
    np.savez(data := tmp_path / "data.npz", x=X, y=Y)
    groups = plain.cluster(data, superclasses=3, out=tmp_path / "groups.csv")
    assert set(map(frozenset, groups)) == by_label(Y.astype(str), Y % 3)
    settings = f"dataset=tensor dataset.path={data} +dataset.superclasses={tmp_path}/groups.csv sampler=hierarchical"
    result = batchlab.train(*settings.split(), "trainer.steps=2", "batch_size=16", folder=tmp_path / "run")
    assert result["status"] == "finished"
    items = tensor_file(data, superclasses=tmp_path / "groups.csv").items
    assert by_label(Y, items.superclasses) == by_label(Y, Y % 3)


def test_the_table_of_groups_can_be_trained_on(faces, files, tmp_path):
    for person in range(24):
        shutil.copytree(files / f"p{person}", tmp_path / f"=unsorted/p{person}")
    groups = faces.cluster(tmp_path / "=unsorted", clusters=20, out=tmp_path / "groups.csv")
    with (tmp_path / "groups.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert all(row["path"].startswith("./=unsorted/") for row in rows)
    assert [str(tmp_path / row["path"]) for row in rows if row["label"] == "0"] == groups[0]
    settings = f"dataset=table dataset.path={tmp_path}/groups.csv dataset.image_size=8 model=mlp trainer.steps=0"
    sizes = batchlab.train(*settings.split(), folder=tmp_path / "run")["data"]["sizes"]
    assert sum(size["items"] for size in sizes.values()) == 96


@pytest.mark.parametrize(
    ("items", "options", "message"),
    [
        (X[0], {}, "from 2 to 20,000 items"),
        (X[np.zeros(20_001, int)], {}, "got 20,001"),
        (X, {"clusters": 121}, "more than the 120 items"),
        (X, {"clusters": 0}, "clusters=0"),
        (X, {"clusters": 2, "threshold": 0.5}, "Give one"),
        (X, {"out": "groups.txt"}, "must be the name of a"),
    ],
)
def test_bad_requests_are_refused(plain, items, options, message):
    with pytest.raises(batchlab.UserError, match=message):
        plain.cluster(items, **options)
