"""By default `identify` names 1% of strangers, or fewer where the data can't show so low a rate."""

import warnings

import numpy as np
import pytest

import batchlab
from batchlab.data import in_memory


def people(count, seed, shift=0):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(count, 1, 32)) + shift + 0.6 * rng.normal(size=(count, 6, 32))).astype(np.float32)


def model_of(classes, folder, *words):
    data = in_memory(people(classes, 0).reshape(-1, 32), np.arange(6 * classes) // 6)
    batchlab.train("model=adapter", "trainer.steps=0", *words, data=data, folder=folder)
    return batchlab.load(folder)


def shares_named(model, size=10, shift=0):
    staff = people(size, 1, shift)
    gallery = {f"person{n}": items[0] for n, items in enumerate(staff)}
    asked = people(2000, 2, shift)[:, 0], staff[:, 1:].reshape(-1, 32)
    return [np.mean([found.name is not None for found in model.identify(items, gallery)]) for items in asked]


def test_with_data_enough_one_stranger_in_a_hundred_is_named(tmp_path):
    model = model_of(400, tmp_path, "dataset.validation=0.6")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        strangers, known = shares_named(model)
    assert (0.004 < strangers < 0.02, known > 0.85) == (True, True)


@pytest.mark.parametrize("classes", [30, 60, 150])
def test_with_less_it_errs_toward_unknown_and_says_how_much_would_do(tmp_path, classes):
    with pytest.warns(UserWarning, match="errs toward rejecting.* 10,000 among about 143 classes"):
        strangers, known = shares_named(model_of(classes, tmp_path))
    assert (strangers <= 0.01, known > 0) == (True, True)


def test_a_gallery_that_is_unlike_the_validation_data_raises_the_threshold(tmp_path):
    with pytest.warns(UserWarning, match="threshold is raised"):
        assert shares_named(model_of(400, tmp_path, "dataset.validation=0.6"), 100, shift=1.5)[0] < 0.03


def test_a_run_without_a_threshold_ranks_the_matches_and_names_nobody(tmp_path):
    staff = people(3, 1)
    with pytest.warns(UserWarning, match="nobody is named.* batchlab calibrate"):
        (found,) = model_of(30, tmp_path, "dataset.validation=none").identify(
            staff[1, 0], dict(enumerate(staff[:, 1:]))
        )
    assert (found.name, found.threshold, found.matches[0].name) == (None, None, "1")


def test_a_run_that_was_split_by_items_says_that_it_has_seen_no_stranger(tmp_path):
    with pytest.warns(UserWarning, match="has no strangers.* batchlab calibrate"):
        strangers, known = shares_named(model_of(15, tmp_path, "dataset.validation=0.4"))
    assert (strangers <= 0.01, known > 0) == (True, True)
