import shutil

import numpy as np
import pytest

from batchlab.data import image_folder, in_memory
from batchlab.data.corpus import TEST, TRAIN, Corpus
from batchlab.data.holding_out import ValidationDraw
from batchlab.data.splits import split_corpus
from batchlab.samplers.sizes import auto_batch_size, auto_group_size
from tests.support import write_images


def corpus(sizes):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    return in_memory(np.zeros((len(labels), 2)), labels)


def parts(splits):
    return splits.train, splits.validation, splits.test


def test_a_class_split_shares_no_class_and_keeps_singletons_for_training():
    data = corpus([5] * 100 + [1] * 30)
    splits = split_corpus(data, validation=0.1)
    assert splits.by == "classes"
    assert [len(part.classes) for part in parts(splits)] == [72 + 30, 8, 20]
    assert sorted(np.concatenate([part.classes for part in parts(splits)])) == list(range(130))
    for part in parts(splits):
        assert (part.classes[part.labels] == data.items.labels[part.indices]).all()


def test_an_item_split_is_stratified_and_loses_nothing():
    splits = split_corpus(corpus([980, 20, 2, 1]), validation=0.25)
    assert splits.by == "items"
    assert [part.class_sizes.tolist() for part in parts(splits)] == [[588, 12, 1, 1], [196, 4], [196, 4, 1]]
    assert sorted(np.concatenate([part.indices for part in parts(splits)])) == list(range(1003))


@pytest.mark.parametrize("kind", ["classes", "items"])
def test_the_test_items_depend_on_the_split_seed_and_not_on_validation(kind):
    data = corpus([10] * 40)
    usual, other, bare = (split_corpus(data, kind, seed, share) for seed, share in ((0, 0.2), (1, 0.2), (0, 0)))
    assert bare.validation is None
    assert usual.test.indices.tolist() == bare.test.indices.tolist() != other.test.indices.tolist()
    assert len({usual.fingerprint, other.fingerprint, bare.fingerprint}) == 3


@pytest.mark.parametrize("kind", ["classes", "items"])
def test_a_validation_seed_draws_that_part_anew_and_leaves_the_test_part(kind):
    data = corpus([10] * 40)
    usual, *drawn = (split_corpus(data, kind, draw=ValidationDraw(seed)) for seed in (None, 0, 1))
    assert len({tuple(splits.validation.indices) for splits in (usual, *drawn)}) == 3
    assert len({splits.fingerprint for splits in (usual, *drawn)}) == 3
    for splits in drawn:
        assert splits.test.indices.tolist() == usual.test.indices.tolist()
        assert sorted(np.concatenate([part.indices for part in parts(splits)])) == list(range(400))
        assert splits.shared_fingerprint == usual.fingerprint


def test_folds_share_no_class_and_validate_on_each_once():
    data = corpus([5] * 40 + [1] * 3)
    usual = split_corpus(data)
    folds = [split_corpus(data, draw=ValidationDraw(None, 3, fold)) for fold in range(3)]
    validated = np.concatenate([splits.validation.classes for splits in folds])
    assert sorted([*validated, *usual.test.classes]) == list(range(40))
    assert [len(splits.validation.classes) for splits in folds] == [11, 11, 10]
    assert not any(set(splits.train.classes) & set(splits.validation.classes) for splits in folds)
    (shared,) = {splits.shared_fingerprint for splits in folds}
    assert shared not in (usual.fingerprint, split_corpus(data, draw=ValidationDraw(None, 4, 0)).shared_fingerprint)


def test_a_draw_that_cannot_be_made_is_named():
    data = corpus([10] * 40)
    with pytest.raises(ValueError, match="split=classes"):
        split_corpus(data, "items", draw=ValidationDraw(folds=3))
    with pytest.raises(ValueError, match="needs 34 training classes"):
        split_corpus(data, draw=ValidationDraw(folds=17))
    with pytest.raises(ValueError, match="cv_folds=null"):
        split_corpus(data, validation=0, draw=ValidationDraw(folds=3))
    assert split_corpus(data, validation=0, draw=ValidationDraw(1)).shared_fingerprint is None


def test_a_given_test_set_is_kept_and_decides_the_kind():
    items = corpus([6] * 12).items
    unseen = Corpus(items, np.where(items.labels < 3, TEST, TRAIN))
    assert split_corpus(unseen).test.classes.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="split=classes"):
        split_corpus(unseen, "items")
    assert len(split_corpus(Corpus(items, unseen.parts, conventional=True), "items").test.classes) == 12

    seen = Corpus(items, np.where(items.indices < 20, TEST, TRAIN))
    assert split_corpus(seen).by == "items"
    with pytest.raises(ValueError, match="names of held-out classes, which may be chance"):
        split_corpus(seen, "classes", validation=0)


@pytest.mark.parametrize(
    ("sizes", "kind", "message"),
    [
        ([9] * 3, "classes", "split=items"),
        ([9] * 5, "classes", "validation=none"),
        ([1] * 5, "items", "to spare"),
        ([9], "auto", "at least 2 classes"),
    ],
)
def test_data_too_small_to_split_is_refused(sizes, kind, message):
    with pytest.raises(ValueError, match=message):
        split_corpus(corpus(sizes), kind)


def test_the_fingerprint_follows_the_data_and_not_its_location(tmp_path):
    write_images(tmp_path / "here", [f"{kind}/{n}.bmp" for kind in "ab" for n in range(5)])
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    here = split_corpus(image_folder(tmp_path / "here")).fingerprint
    assert split_corpus(image_folder(tmp_path / "there")).fingerprint == here
    shutil.copy(tmp_path / "there/a/1.bmp", tmp_path / "there/a/0.bmp")  # Of the same size.
    assert split_corpus(image_folder(tmp_path / "there")).fingerprint != here
    datasets = [[[float(value)]] * 10 for value in (1, 1, 2)]
    first, same, other = (split_corpus(in_memory(rows, [0, 1] * 5)).fingerprint for rows in datasets)
    assert first == same != other


@pytest.mark.parametrize(
    ("sizes", "group", "batch"),
    [([20] * 900, 4, 128), ([2] * 900, 2, 128), ([5000] * 10, 16, 128), ([666, 14], 8, 16), ([5] * 20, 4, 64)],
)
def test_automatic_sizes_fit_the_data(sizes, group, batch):
    assert auto_group_size(np.array(sizes)) == group
    assert auto_batch_size(np.array(sizes), group) == batch


def test_data_whose_classes_have_other_names_is_other_data():
    x, y = np.arange(60.0).reshape(30, 2), np.arange(30) % 3
    assert split_corpus(in_memory(x, y)).fingerprint != split_corpus(in_memory(x, y + 1)).fingerprint
