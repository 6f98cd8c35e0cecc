"""Labels that mean none, and labels that may or may not be one class."""

import numpy as np
import pytest

import batchlab
from batchlab.data import in_memory
from tests.support import splits_of, write_images

X = np.random.default_rng(0).normal(size=(120, 3))


def all_classes(splits):
    return sorted({str(name) for part in (splits.train, splits.validation, splits.test) for name in part.classes})


def from_a_table(tmp_path, labels, categories=None):
    files = [f"{n}.png" for n in range(len(labels))]
    columns = [["path", *files], ["label", *map(str, labels)], *([["category", *categories]] if categories else [])]
    (write_images(tmp_path, files) / "list.csv").write_text("\n".join(map(",".join, zip(*columns, strict=True))))
    return lambda *words: splits_of(
        "dataset=table", f"dataset.path={tmp_path}/list.csv", "dataset.image_size=12", *words
    )


def from_arrays(tmp_path, labels, categories=None):
    return lambda *words: splits_of(*words, data=in_memory(X[: len(labels)], labels, categories))


each_source = pytest.mark.parametrize("source", [from_a_table, from_arrays])


@each_source
@pytest.mark.parametrize("kind", [int, float, str])
def test_items_with_the_label_minus_1_are_left_out_and_counted(tmp_path, source, kind):
    splits = source(tmp_path, [kind(label) for label in [-1, -1, 0, 1, 2] * 6], list("xyxyy" * 6))()
    assert (len(all_classes(splits)), splits.describe()["left_out"]["unlabelled"]) == (3, 12)
    assert not any("-1" in name or "/" in name for name in all_classes(splits))


@each_source
def test_but_beside_1_alone_it_is_a_class(tmp_path, source):
    assert all_classes(source(tmp_path, [-1, 1] * 6)()) == ["-1", "1"]


def test_a_test_split_whose_labels_are_withheld_is_drawn_from_the_rest():
    datasets = pytest.importorskip("datasets")
    features = datasets.Features(x=datasets.List(datasets.Value("float64")), label=datasets.ClassLabel(names=[*"ab"]))
    parts = {"train": {"x": X[:40], "label": [0, 1] * 20}, "test": {"x": X[40:50], "label": [-1] * 10}}
    data = datasets.DatasetDict({name: datasets.Dataset.from_dict(rows, features) for name, rows in parts.items()})
    splits = splits_of("dataset=huggingface", data=data)
    assert (all_classes(splits), len(splits.test), splits.describe()["left_out"]["unlabelled"]) == (["a", "b"], 8, 10)


@each_source
@pytest.mark.parametrize(
    ("labels", "categories", "fault", "apart"),
    [
        (["Anna", "anna", "anna", "ben"], None, "spelling: Anna and anna", ["Anna", "anna", "ben"]),
        (["Ánna", "anna", "anna", "ben"], None, "spelling: anna and Ánna", ["anna", "ben", "Ánna"]),
        (["anna", "anna", "anna", "ben"], "xyyy", "superclasses: x/anna and y/anna", ["x/anna", "y/anna", "y/ben"]),
    ],
)
def test_labels_that_may_be_one_class_stop_the_run_until_it_is_told(tmp_path, source, labels, categories, fault, apart):
    split = source(tmp_path, labels * 5, categories and [*categories] * 5)
    with pytest.raises(batchlab.UserError, match=rf"{fault}.*ambiguous_labels=same.*ambiguous_labels=different"):
        split()
    assert all_classes(split("dataset.ambiguous_labels=different")) == apart
    joined = split("dataset.ambiguous_labels=same")
    assert (all_classes(joined), joined.test.class_sizes.tolist()) == (["anna", "ben"], [3, 1])
    assert (joined.train.superclasses is None) if categories is None else len(set(joined.train.superclasses)) == 1
