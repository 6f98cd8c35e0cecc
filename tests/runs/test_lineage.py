"""What a model was trained on is never scored as unseen: by a run that starts from it, or by `evaluate`."""

import shutil

import numpy as np
import pytest

import batchlab
from batchlab.data import in_memory
from tests.support import splits_of, write_images

RNG = np.random.default_rng(0)
Y = np.arange(300) // 5
X = RNG.normal(size=(60, 8))[Y] + RNG.normal(size=(300, 8))
NAMES = np.array([f"{first}{last}" for first in ("Ann ", "Bob ", "Cyd ") for last in "ABCDEFGHIJKLMNOPQRST"])
DATA = in_memory(X, Y)


def train(folder, *words, data=DATA):
    return batchlab.train("trainer.steps=2", "batch_size=8", *words, data=data, folder=folder)


def held_out(splits, column="classes"):
    return {*getattr(splits.validation, column), *getattr(splits.test, column)}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    train(folder := tmp_path_factory.mktemp("first"), "dataset.test=0.5")
    return folder, set(splits_of("dataset.test=0.5", data=DATA).train.classes)


def test_no_class_of_a_run_or_its_ancestors_is_held_out_even_when_they_are_gone(first, tmp_path):
    parent, seen = shutil.copytree(first[0], tmp_path / "parent"), first[1]
    new = np.flatnonzero(~np.isin(Y, list(seen)))
    words = [f"model.weights={parent}", "dataset.split_seed=1"]
    second = splits_of(*words, data=DATA)
    assert (held_out(second).isdisjoint(seen), len(second.test.classes)) == (True, 12)

    only_new = in_memory(X[new], Y[new])
    train(tmp_path / "child", *words, data=only_new)
    seen = seen | set(splits_of(*words, data=only_new).train.classes)
    result = train(tmp_path / "second", *words)
    shutil.rmtree(parent)
    assert held_out(splits_of(f"model.weights={tmp_path}/child", "dataset.split_seed=2", data=DATA)).isdisjoint(seen)
    assert train(tmp_path / "second", *words, "trainer.steps=3")["data"] == result["data"]
    assert batchlab.load(tmp_path / "second").evaluate(data=DATA)["own_test_data"]


def test_a_split_by_items_holds_out_no_item_that_the_weights_were_trained_on(tmp_path):
    data, fewer = in_memory(X, Y % 3), in_memory(X[1:], Y[1:] % 3)
    train(tmp_path, data=data)
    again = splits_of(f"model.weights={tmp_path}", data=fewer)
    assert held_out(again, "indices").isdisjoint(splits_of(data=data).train.indices - 1)
    with pytest.raises(batchlab.UserError, match="trained on all but 0 of the classes"):
        splits_of(
            f"model.weights={tmp_path}",
            "dataset.split=classes",
            "dataset.validation=none",
            data=in_memory(X[:40], Y[:40]),
        )


def test_weights_that_leave_one_validation_part_say_that_it_does_not_vary(tmp_path):
    train(tmp_path)
    assert splits_of(f"model.weights={tmp_path}", "dataset.validation_seed=4", data=DATA).shared_fingerprint is None


@pytest.mark.parametrize("labels", [Y, NAMES[Y]], ids=["as they were", "renamed"])
def test_evaluate_and_calibrate_leave_out_the_training_classes(first, tmp_path, labels):
    model, unseen = batchlab.load(first[0]), ~np.isin(Y, list(first[1]))
    mixed, truth = in_memory(X[1:], labels[1:]), in_memory(X[1:][unseen[1:]], labels[1:][unseen[1:]])
    found, expected = model.evaluate(data=mixed), model.evaluate(data=truth)
    assert (found["test"], found["left_out"]["trained_on"]) == (expected["test"], (~unseen[1:]).sum())
    assert model.calibrate(data=mixed, out=tmp_path / "copy")["eer_threshold"] == expected["eer_threshold"]


def test_a_number_alone_may_be_chance_and_a_name_is_not(first, tmp_path):
    model, others = batchlab.load(first[0]), in_memory(X + 1, Y)
    with pytest.raises(batchlab.UserError, match=r"may be chance.*shared_names=same.*shared_names=different"):
        model.evaluate(data=others)
    found = [model.evaluate(f"dataset.shared_names={word}", data=others) for word in ("same", "different")]
    assert [each["protocol"]["classes"] for each in found] == [60 - len(first[1]), 60]

    sizes = train(tmp_path, data=in_memory(X, NAMES[Y]))["data"]["sizes"]
    respelt = in_memory(X + 1, np.char.replace(np.char.upper(NAMES), " ", "_")[Y])
    assert batchlab.load(tmp_path).evaluate(data=respelt)["protocol"]["classes"] == 60 - sizes["train"]["classes"]
    (tmp_path / "trained_on.safetensors").unlink()
    assert batchlab.load(tmp_path).evaluate(data=respelt)["protocol"]["classes"] == 60 - sizes["train"]["classes"]


def test_a_model_that_is_split_by_classes_stores_no_name_of_a_training_class(tmp_path):
    data = in_memory(X, NAMES[Y])
    train(tmp_path, "evaluation.as_norm=5", data=data)
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert not [name for name in splits_of(data=data).train.classes if name.encode() in stored]
    assert batchlab.load(tmp_path).evaluate(data=data)["own_test_data"]


def test_training_files_are_known_at_another_size(tmp_path):
    data = [
        "dataset=folder",
        f"dataset.root={write_images(tmp_path / 'data', [f'{y}/{n}.png' for n, y in enumerate(Y[:120])])}",
    ]
    batchlab.train(*data, "dataset.image_size=8", "trainer.steps=1", folder=tmp_path / "run")
    again = splits_of(*data, "dataset.image_size=10", f"model.weights={tmp_path}/run", "dataset.split_seed=1")
    assert held_out(again) == held_out(splits_of(*data))
