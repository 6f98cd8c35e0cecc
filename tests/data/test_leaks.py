"""No item, recording or held-out class is in two parts, so data without a signal scores at chance."""

import itertools
import json
import shutil

import numpy as np
import pytest
import soundfile
from PIL import Image, ImageOps

import batchlab
from batchlab.builders.data import build_splits
from batchlab.config.compose import compose, plain_values
from batchlab.config.validate import Config
from batchlab.data import in_memory
from tests.packing import encoded, write_tar
from tests.support import splits_of, write_images, write_voices

QUICK = ["trainer.steps=0", "model=adapter"]


def smooth(rng, side=32):
    return Image.fromarray(rng.integers(256, size=(5, 5, 3), dtype=np.uint8)).resize((side, side), Image.BICUBIC)


def names(items):
    return {items.source.name(row) for row in items.indices.tolist()}


@pytest.mark.parametrize(("classes", "split"), [(10, "items"), (60, "classes")])
def test_data_with_no_signal_but_the_recording_scores_at_chance(tmp_path, classes, split):
    rng, recordings = np.random.default_rng(0), np.arange(classes * 60) // 4
    x = rng.normal(size=(classes * 15, 16))[recordings] + 0.01 * rng.normal(size=(len(recordings), 16))
    data = in_memory(x, recordings // 15, recordings=recordings % 15)
    result = batchlab.train("trainer.steps=20", "evaluation.ways=[5]", data=data, folder=tmp_path)
    assert result["data"]["split"] == split
    test = result["test"]
    assert max(test.get("accuracy", 0), test["precision_at_1"], test["few_shot_5way_1shot"] - 0.1) < 0.25
    assert test["eer"] > 0.4
    assert batchlab.load(tmp_path).evaluate(data=data)["test"] == test


@pytest.mark.parametrize("form", ["array", "dataset"])
@pytest.mark.parametrize("classes", [10, 60])
def test_noise_that_is_stored_three_times_scores_at_chance(tmp_path, classes, form):
    x, y = np.tile(np.random.default_rng(0).normal(size=(600, 16)), (3, 1)), np.tile(np.arange(600) % classes, 3)
    result = batchlab.train(
        *QUICK, data=in_memory(x if form == "array" else list(zip(x, y, strict=True)), y), folder=tmp_path
    )
    assert result["data"]["left_out"]["copies"] == 1200
    assert max(result["test"].get("accuracy", 0), result["test"]["precision_at_1"]) < 0.25
    assert result["test"]["eer"] > 0.4


def test_one_recording_of_each_class_in_the_test_part_is_classified_and_not_paired(tmp_path):
    recordings = np.arange(60) // 5
    data = in_memory(np.random.default_rng(0).normal(size=(60, 4)), recordings // 2, recordings=recordings)
    result = batchlab.train(*QUICK, data=data, folder=tmp_path)
    assert result["test"].keys() == {"accuracy", "balanced_accuracy", "recall_per_class"}
    assert "No class has a recording to spare for validation" in result["warnings"][0]


def test_classes_of_one_recording_are_split_whole_or_else_refused(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(60, 4)), np.arange(60) // 6
    result = batchlab.train(*QUICK, data=in_memory(x, y, recordings=y), folder=tmp_path)
    assert result["data"]["split"] == "classes"
    assert "No test class has two recordings" in result["warnings"][-1]
    few = in_memory(x, y // 4, recordings=y // 4)
    with pytest.raises(batchlab.UserError, match=r"Add recordings .* dataset.keep_together=\[near_copies\]"):
        splits_of(data=few)
    assert len(splits_of("dataset.keep_together=[near_copies]", data=few).test) == 12


def test_a_path_under_train_and_test_stays_in_the_test_list(tmp_path):
    files = [f"c{c}/{n}.png" for c in range(3) for n in range(6)]
    rows = [f"{name},{name[:2]},train" for name in files] + [f"{name},{name[:2]},test" for name in files[::3]]
    (write_images(tmp_path, files) / "list.csv").write_text("\n".join(["path,label,split", *rows]))
    splits = splits_of("dataset=table", f"dataset.path={tmp_path}/list.csv")
    assert (names(splits.test), names(splits.train) | names(splits.validation)) == (
        {*files[::3]},
        {*files} - {*files[::3]},
    )
    assert splits.describe()["left_out"]["leaks"] == 6


def test_validation_data_that_is_the_test_data_is_drawn_anew_or_refused(tmp_path):
    write_images(tmp_path / "all/train", [f"c{c}/{n}.png" for c in range(20) for n in range(3)])
    write_images(tmp_path / "all/test", [f"t{c}/{n}.png" for c in range(8) for n in range(4)])
    shutil.copytree(tmp_path / "all/test", tmp_path / "all/val")
    splits = splits_of("dataset=folder", f"dataset.root={tmp_path}/all")
    assert (len(splits.test), splits.describe()["left_out"]["leaks"]) == (32, 32)
    assert all(name.startswith("c") for name in splits.validation.classes)
    folders = {"root": "train", "test_root": "test", "validation": "val"}
    with pytest.raises(batchlab.UserError, match=r"No item is left to validate on.* dataset.validation=0.15"):
        splits_of("dataset=folder", *(f"dataset.{key}={tmp_path}/all/{name}" for key, name in folders.items()))


def test_a_class_of_the_test_folder_is_not_trained_on_unless_its_name_is_chance(tmp_path):
    def split(name, *words):
        write_images(tmp_path / name / "train", [f"{c}/{n}.png" for c in (name, "ben", "cy") for n in range(2)])
        write_images(tmp_path / name / "test", [f"{c}/t{n}.png" for c in (name, "dee") for n in range(2)])
        return splits_of("dataset=folder", f"dataset.root={tmp_path / name}", "dataset.validation=none", *words)

    assert (
        split("anna").train.classes.tolist()
        == split("7", "dataset.shared_names=same").train.classes.tolist()
        == ["ben", "cy"]
    )
    assert len(split("7", "dataset.shared_names=different").train.classes) == 3
    with pytest.raises(batchlab.UserError, match=r"chance: 7.*shared_names=same.*shared_names=different"):
        split("7")


def test_a_file_without_a_recording_shares_none_with_its_namesake_in_another_part(tmp_path):
    write_images(tmp_path / "train", ["a/1.png", "a/video/1.png", "a/other/1.png", "b/1.png"])
    for name in ("a/1.png", "a/video/2.png", "b/1.png"):
        (tmp_path / "test" / name).parent.mkdir(parents=True, exist_ok=True)
        smooth(np.random.default_rng(list(name.encode()))).save(tmp_path / "test" / name)
    splits = splits_of("dataset=folder", f"dataset.root={tmp_path}", "dataset.class_depth=1", "dataset.validation=none")
    assert names(splits.train) == {"a/1.png", "a/other/1.png", "b/1.png"}


def test_a_clip_as_sphere_and_as_wav_is_one_item_and_silence_is_none(tmp_path):
    for name in write_voices(tmp_path, [f"s{speaker:02}/{n}.WAV.wav" for speaker in range(11) for n in range(6)]):
        soundfile.write(
            tmp_path / name.removesuffix(".wav"), *soundfile.read(tmp_path / name, dtype="int16"), format="NIST"
        )
    soundfile.write(tmp_path / "s00/silent.wav", np.zeros(8000), 16000)
    soundfile.write(tmp_path / "s00/click.wav", np.sin(np.arange(192)), 16000)
    described = splits_of("dataset=audio_folder", f"dataset.root={tmp_path}").describe()
    assert sum(size["items"] for size in described["sizes"].values()) == 66
    assert (described["left_out"]["copies"], described["left_out"]["silent"]) == (66, 2)


@pytest.mark.parametrize("validation_seed", ["null", 3])
def test_adding_or_removing_a_class_moves_at_most_two_others(validation_seed):
    x, y = np.random.default_rng(0).normal(size=(400, 2)), np.arange(400) // 2
    config = Config(plain_values(compose(["dataset=tensor", f"dataset.validation_seed={validation_seed}"])), {})

    def parts(keep):
        splits = build_splits(config, in_memory(x[keep], y[keep]))
        return {name: part for part in ("train", "validation", "test") for name in getattr(splits, part).classes}

    for count in range(194, 201):  # Where the parts' sizes change by rounding, too.
        whole = parts(y < count)
        for removed in range(0, count, 9):
            assert len(parts((y < count) & (y != removed)).items() - whole.items()) <= 2


def drawn_dataset(rng, source, root):
    """Overrides, data from Python, and for each item's name its class, its recording and its original.

    Every class has recordings of several items, copies within and across them, and now and then another spelling.
    """
    truth, rows = {}, []
    for label, take in itertools.product(range(rng.integers(12, 16)), range(5)):
        for n in range(rng.integers(1, 4)):
            again = rows and rng.random() < 0.12  # Of the row before, which may be of another class.
            written = "-1" if rng.random() < 0.04 else f"{rng.choice(['person', 'Person'])}_{label}"
            rows.append((written, label, take, n, rows[-1][4] if again else len(rows)))
    words, data = ["dataset.ambiguous_labels=same"], None
    labels, takes = [row[0] for row in rows], [row[2] for row in rows]

    def picture(place):
        original = smooth(np.random.default_rng(rows[place][4]))
        return ImageOps.mirror(original) if place % 2 else original

    for place, (written, label, take, n, original) in enumerate(rows):
        name, recording = f"item {place}", (label, take)
        if source in ("folder", "table"):
            (root / written / f"take{take}").mkdir(parents=True, exist_ok=True)
            picture(place).save(root / (name := f"{written}/take{take}/{label}_{n}.{'png' if place % 3 else 'jpg'}"))
        elif source == "shards":
            name, recording = f"0.tar[{place}.png]", place
        elif source == "huggingface":
            name = f"image[{place}]"
        elif source == "spans":  # Two speakers share each file.
            name, recording = (
                f"{label // 2}_{take}.wav#{1 + label % 2 * 4 + n}-{1.5 + label % 2 * 4 + n:g}s",
                (label // 2, take),
            )
        truth[name] = (None if written == "-1" else label, recording, original)

    if source == "folder":
        words += ["dataset=folder", f"dataset.root={root}", "dataset.class_depth=1", "dataset.image_size=32"]
    elif source == "table":
        lines = [f"{name},{row[0]},{row[2]}" for name, row in zip(truth, rows, strict=True)]
        (root / "list.csv").write_text("\n".join(["path,label,recording", *lines]))
        words += ["dataset=table", f"dataset.path={root}/list.csv", "dataset.image_size=32"]
    elif source == "shards":
        members = [{f"{n}.png": encoded(picture(n)), f"{n}.cls": labels[n].encode()} for n in range(len(rows))]
        write_tar(root / "0.tar", {name: content for each in members for name, content in each.items()})
        words += ["dataset=shards", f"dataset.root={root}", "dataset.image_size=32"]
    elif source == "huggingface":
        datasets = pytest.importorskip("datasets")
        columns = {"image": [{"bytes": encoded(picture(n))} for n in range(len(rows))], "label": labels, "take": takes}
        data = datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image())
        words += ["dataset=huggingface", "dataset.recordings=take", "dataset.image_size=32"]
    elif source == "spans":
        waves, lines = {}, ["path,label,start,stop"]
        for name, row in zip(truth, rows, strict=True):
            file, start = name.partition("#")[0], int(name.partition("#")[2][0])
            wave = waves.setdefault(file, np.zeros(9 * 16000, np.int16))
            wave[start * 16000 :][:8000] = np.random.default_rng(row[4]).integers(-9000, 9000, 8000)
            lines.append(f"{file},{row[0]},{start},{start + 0.5}")
        for file, wave in waves.items():
            soundfile.write(root / file, wave, 16000)
        (root / "list.csv").write_text("\n".join(lines))
        words += ["dataset=table", f"dataset.path={root}/list.csv"]
    else:
        vectors = np.array([np.random.default_rng(row[4]).normal(size=4) for row in rows])
        pictures = [np.asarray(picture(place)) for place in range(len(rows))]
        x = {"vectors": vectors, "image arrays": np.array(pictures), "dataset": [(each, 0) for each in pictures]}
        data = in_memory(x[source], labels, recordings=takes)
    return words, data, truth


SOURCES = ["folder", "table", "shards", "spans", "vectors", "image arrays", "dataset"]
MODES = ["split=items", "split=classes", "split=classes cv_folds=2 cv_fold=1", "split=items validation_seed=5 test=0.4"]


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow), pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize("source", [*SOURCES, pytest.param("huggingface", marks=pytest.mark.slow)])
def test_no_item_recording_or_held_out_class_is_in_two_parts(tmp_path, source, seed):
    words, data, truth = drawn_dataset(np.random.default_rng([seed, *source.encode()]), source, tmp_path)
    for mode in MODES:
        splits = splits_of(
            *words, *(f"dataset.{word}" for word in mode.split()), f"dataset.split_seed={seed}", data=data
        )
        parts = [[truth[name] for name in names(items)] for items in (splits.train, splits.validation, splits.test)]
        for column, (first, second) in itertools.product(
            range(splits.by == "items", 3), itertools.combinations(parts, 2)
        ):
            assert {row[column] for row in first}.isdisjoint(row[column] for row in second), (mode, column)
        assert None not in {label for part in parts for label, _, _ in part}
        assert sum(map(len, parts)) + sum(splits.describe()["left_out"].values()) == len(truth)
        assert sum(map(len, parts)) > 0.7 * len(truth)

        test = [truth[splits.test.source.name(row)] for row in splits.test.indices.tolist()]
        own = np.arange(len(test)) if splits.test.recordings is None else splits.test.recordings
        for a, b in itertools.combinations(range(len(test)), 2):  # What is too alike is never a target pair.
            if test[a][0] == test[b][0] and (test[a][1] == test[b][1] or test[a][2] == test[b][2]):
                assert own[a] == own[b]


@pytest.mark.slow
def test_a_sweeps_warnings_and_counts_reach_its_report_and_its_verdict(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(200, 4)), np.arange(200) // 5
    x[1::5], y[2] = x[::5], -1
    x[4::10] = x[9::10]  # Which of these leave training varies with the validation split.
    np.savez(tmp_path / "a.npz", x=x, y=y, take=y)
    data = ["dataset=tensor", f"dataset.path={tmp_path}/a.npz", "dataset.recordings=take", "trainer.steps=1"]
    batchlab.race(*data, "sampler=random,meta", "hydra/launcher=basic", max_runs=4, folder=tmp_path / "race")
    (verdict,) = json.loads((tmp_path / "race/verdict.json").read_text())["comparisons"]
    assert (verdict["left_out"]["copies"], verdict["left_out"]["unlabelled"]) == (40, 1)
    assert sum("No test class has two recordings" in text for text in verdict["warnings"]) == 1
    for page in ("report.md", "report.html"):
        assert all(text in (tmp_path / "race" / page).read_text() for text in ("No test class has", "40 that repeat"))
