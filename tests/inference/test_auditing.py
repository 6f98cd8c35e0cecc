import csv
import shutil

import numpy as np
import pytest

import batchlab
from batchlab.data import in_memory
from batchlab.data.splits import split_corpus


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def likely(path, *columns):
    return {frozenset(row[name] for name in columns) for row in table(path) if row["likely"] == "true"}


def clean_data():
    rng, y = np.random.default_rng(0), np.arange(320) // 8
    return (rng.normal(size=(40, 64))[y] + 0.5 * rng.normal(size=(320, 64))).astype(np.float32), y


def audited(x, y, home):
    batchlab.train("model=adapter", "trainer.steps=0", data=(data := in_memory(x, y)), folder=home / "run")
    return batchlab.load(home / "run").audit(data=data, out=home)


def test_clean_data_has_no_likely_faults(tmp_path):
    found = audited(*clean_data(), tmp_path)
    counts = {"items": 320, "classes": 40, "splits": 3, "wrong_labels": 0, "duplicates": 0, "same_identity": 0}
    assert found == counts | {"leaks": 0, "out": str(tmp_path)}


def test_wrong_labels_are_ranked_by_their_cosines_with_the_class_means(tmp_path):
    x, y = clean_data()
    y[[3, 100]] = 20, 7
    assert audited(x, y, tmp_path)["wrong_labels"] == 2
    rows, unit = table(tmp_path / "wrong_labels.csv"), x / np.linalg.norm(x, axis=1, keepdims=True)
    assert {(row["label"], row["suggested_label"]) for row in rows[:2]} == {("20", "0"), ("7", "12")}

    def cosine(item, label):
        mean = unit[(y == label) & (np.arange(320) != item)].mean(axis=0)
        return unit[item] @ mean / np.linalg.norm(mean)

    scores = [max(cosine(n, c) for c in range(40) if c != y[n]) - cosine(n, y[n]) for n in range(320)]
    assert [float(row["score"]) for row in rows] == pytest.approx(sorted(scores, reverse=True)[:100], abs=1e-4)


def test_copies_and_second_names_are_found_and_across_splits_they_are_leaks(tmp_path):
    x, y = clean_data()
    splits, rng = split_corpus(in_memory(x, y)), np.random.default_rng(1)
    (a, b, c, d), (e, f) = splits.train.classes[:4], splits.test.classes[:2]
    for first, second in ((a, b), (c, e)):
        x[y == second] = x[y == first].mean(axis=0) + 0.4 * rng.normal(size=(8, 64))
    x[8 * d + 1], x[8 * f] = x[8 * d] + 0.01, x[8 * d + 2] + 0.01
    x[8 * f + 1] = x[8 * d + 3]  # The run leaves an exact copy out, so it is no leak.
    audited(x, y, tmp_path)
    labels = "left_label", "right_label"

    def pairs(*listed):
        return {frozenset(map(str, pair)) for pair in listed}

    assert likely(tmp_path / "same_identity.csv", *labels) == pairs((a, b), (c, e))
    assert likely(tmp_path / "duplicates.csv", *labels) == pairs((d, d), (d, f))
    assert likely(tmp_path / "leaks.csv", "kind", *labels) == pairs(("duplicate", d, f), ("same identity", c, e))
    assert [
        sum(row["likely"] == "true" for row in table(tmp_path / f"{name}.csv")) for name in ("duplicates", "leaks")
    ] == [3, 2]


@pytest.mark.parametrize(("kind", "media"), [("faces", "data:image/jpeg"), ("voices", "data:audio/flac")])
def test_the_page_shows_other_data_and_its_names_stay_text(run_of, files, tmp_path, kind, media):
    for name, person in (("train/=1+1", 0), ("train/<b>Ben", 1), ("test/<b>Ben", 1), ("test/Cy", 2)):
        shutil.copytree(files / f"p{person}", tmp_path / "data" / name)
    found = batchlab.load(run_of(kind)).audit(f"dataset.root={tmp_path}/data", out=tmp_path / "audit")
    assert (found["items"], found["splits"], found["duplicates"]) == (16, 2, 4)
    page = (tmp_path / "audit/audit.html").read_text(encoding="utf-8")
    assert (media in page, "&lt;b&gt;Ben" in page, "<b>Ben" in page) == (True, True, False)
    assert {row["label"] for row in table(tmp_path / "audit/wrong_labels.csv")} == {"'=1+1", "<b>Ben", "Cy"}
    assert [row["kind"] for row in table(tmp_path / "audit/leaks.csv")] == ["duplicate"] * 4 + ["same label"]
