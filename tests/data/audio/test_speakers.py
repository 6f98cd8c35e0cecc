"""Whole runs on audio, in this process."""

import csv
import shutil
from itertools import combinations

import numpy as np
import pytest
import torch
import yaml
from safetensors.numpy import load_file
from scipy.io import wavfile
from sklearn.metrics import roc_curve

import batchlab
from batchlab.comparison.runs import read_run
from batchlab.config.compose import compose, plain_values
from batchlab.config.validate import Config
from batchlab.data import speechocean762
from batchlab.data.splits import split_corpus
from batchlab.models import ResNetSE34L
from tests.support import choices_for_classes, history, losses, write_voices

pytestmark = pytest.mark.slow
SHORT = ["dataset.crop_frames=20", "evaluation.crop_frames=25", "trainer.precision=fp32"]


def clips_of(speakers):
    return [f"id{speaker:05}/video{video}/{clip:05}.wav" for speaker in speakers for video in "AB" for clip in (1, 2)]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """The layout of voxceleb_trainer's data folder."""
    root = tmp_path_factory.mktemp("data")
    write_voices(root / "voxceleb2/dev/wav", clips_of(range(0, 20, 2)))
    tested = write_voices(root / "voxceleb1/wav", clips_of([3, 7, 11]))
    (root / "veri_test2.txt").write_text(
        "".join(f"{int(a[:7] == b[:7])} {a} {b}\n" for a, b in combinations(tested, 2))
    )
    for folder in ("musan/music", "musan/speech", "musan/noise", "RIRS_NOISES/simulated_rirs"):
        write_voices(root / folder, ["kind01/1.wav", "kind05/2.wav"])
    return root


@pytest.fixture
def train(tmp_path, data):
    def run(*overrides, name="run"):
        return batchlab.train("dataset=voxceleb", f"dataset.root={data}", *SHORT, *overrides, folder=tmp_path / name)

    return run


def sounds(data):
    return [f"augment.noise_root={data}/musan", f"augment.rir_root={data}/RIRS_NOISES"]


def scores(folder):
    with (folder / "scores.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("recipe", "model", "batch", "augmented"),
    [
        ("angleproto", "ResNetSE34L", 8, False),
        ("amsoftmax", "ResNetSE34L", 4, False),
        ("softmaxproto", "ResNetSE34V2", 8, True),
        ("ecapa", "EcapaTDNN", 8, True),
    ],
)
def test_each_recipe_trains_and_its_written_scores_give_its_scores(data, tmp_path, recipe, model, batch, augmented):
    small = [*SHORT, f"batch_size={batch}", "trainer.steps=2", "trainer.micro_batch_size=4", *sounds(data) * augmented]
    small += [] if recipe == "ecapa" else ["evaluation.crops=2"]
    name = f"{'retired/' * (recipe == 'ecapa')}voxceleb_{recipe}"
    result = batchlab.train(f"experiment={name}", f"dataset.root={data}", *small, folder=tmp_path)
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["model"]["_target_"].endswith(model)
    assert (len(history(tmp_path)), result["validation"]) == (2, {})

    rows, protocol = scores(tmp_path), result["protocol"]["test"]
    assert [f"{row['target']} {row['left']} {row['right']}" for row in rows] == (
        data / "veri_test2.txt"
    ).read_text().splitlines()
    far, tar, _ = roc_curve(
        [int(row["target"]) for row in rows], [float(row["score"]) for row in rows], drop_intermediate=False
    )
    prior, closest = protocol["target_prior"], np.abs(far + tar - 1).argmin()
    eer = np.interp(0, far + tar - 1, far) if recipe == "ecapa" else max(far[closest], 1 - tar[closest])
    assert result["test"]["eer"] == pytest.approx(eer)
    assert result["test"]["min_dcf"] == pytest.approx((prior * (1 - tar) + (1 - prior) * far).min() / prior)
    expected = {"eer": "interpolated", "subtract_mean": True} if recipe == "ecapa" else {"eer": "closest", "crops": 2}
    assert protocol | expected | {"pairs": "trial list", "target_pairs": 18} == protocol


def test_a_recipe_scores_a_checkpoint_with_no_training_data_or_noise(data, tmp_path):
    torch.save({f"__S__.{name}": value for name, value in ResNetSE34L().state_dict().items()}, tmp_path / "lite.model")
    settings = ["experiment=voxceleb_angleproto", "augment=musan", f"dataset.test_root={data}/voxceleb1", *SHORT]
    settings += [f"model.weights={tmp_path}/lite.model", "trainer.steps=0"]
    first, second = (batchlab.train(*settings, f"seed={seed}", folder=tmp_path / str(seed)) for seed in (0, 1))
    assert scores(tmp_path / "0") == scores(tmp_path / "1")
    assert first["test"] == second["test"]
    assert first["protocol"]["test"]["crops"] == 10


def test_the_default_model_learns_voices(tmp_path):
    """A speaker is one pulsing tone, among four that change from clip to clip."""
    rng, time = np.random.default_rng(0), np.arange(4000) / 16000
    for speaker, clip in np.ndindex(10, 25):
        hertz = np.array([[300 + 100 * speaker], *rng.uniform(2000, 7000, (4, 1))])
        tones = np.sin(2 * np.pi * hertz * time) * np.sin(60 * time + rng.uniform(0, 7, (5, 1))).clip(0) ** 2
        wave = 3000 * tones.sum(axis=0) + 30 * rng.normal(size=len(time))
        (folder := tmp_path / f"voices/{speaker}").mkdir(parents=True, exist_ok=True)
        wavfile.write(folder / f"{clip}.wav", 16000, wave.astype(np.int16))
    settings = ["dataset=audio_folder", f"dataset.root={tmp_path}/voices", *SHORT]
    before, after = (
        batchlab.train(*settings, f"trainer.steps={steps}", folder=tmp_path / str(steps)) for steps in (0, 60)
    )
    assert after["choices"]["model"] == "tdnn"
    assert before["test"]["balanced_accuracy"] < 0.75
    assert after["test"]["balanced_accuracy"] > 0.9


def test_every_sampler_and_loss_takes_audio_at_several_speeds(train, data, tmp_path):
    (tmp_path / "groups.csv").write_text("".join(f"id{speaker:05},{speaker % 4}\n" for speaker in range(20)))
    groups, trained = {group: choices_for_classes(group) for group in ("sampler", "loss")}, set()
    for number, loss in enumerate(groups["loss"]):
        sampler = groups["sampler"][number % len(groups["sampler"])]
        result = batchlab.train(
            *("dataset=audio_folder", f"dataset.root={data}/voxceleb2/dev/wav", "dataset.class_depth=1", *SHORT),
            *(f"dataset.superclasses={tmp_path}/groups.csv", "dataset.speeds=[1,1.1]", "dataset.split=classes"),
            *(f"sampler={sampler}", f"loss={loss}", "batch_size=24", "group_size=2", "trainer.steps=1"),
            folder=tmp_path / loss,
        )
        assert result["protocol"]["test"]["targets_cross_recordings"]
        assert 0 < float(losses(tmp_path / loss)[0]) < np.inf, loss
        classes = load_file(tmp_path / loss / "trained_on.safetensors")["classifier_rows"]
        assert len(set(classes)) == 2 * result["data"]["sizes"]["train"]["classes"]
        trained.add(result["sampler"])
    assert trained == set(groups["sampler"]) - {"auto"}


def test_a_run_is_the_same_with_workers_and_without_the_cache(train, data, tmp_path):
    settings = ["augment=musan", *sounds(data), "augment.time_mask=5", "dataset.speeds=[0.9,1]", "trainer.steps=3"]
    train(*settings, name="cached")
    train(*settings, "loader.cache=false", "loader.workers=2", name="direct")
    train(*settings, "augment.time_mask=0", name="unmasked")
    assert losses(tmp_path / "cached") == losses(tmp_path / "direct") != losses(tmp_path / "unmasked")
    assert scores(tmp_path / "cached") == scores(tmp_path / "direct")


@pytest.mark.parametrize("labelled", [False, True])
def test_a_flat_folder_has_no_classes_and_a_list_without_labels_gets_scores_alone(data, tmp_path, labelled):
    (tmp_path / "flat").mkdir()
    for name, clip in zip(["=1.wav", "2.wav", "3.wav"], clips_of([3]), strict=False):
        shutil.copy(data / "voxceleb1/wav" / clip, tmp_path / "flat" / name)
    (tmp_path / "list").write_text("1 =1.wav 2.wav\n0 3.wav 2.wav\n" if labelled else "=1.wav 2.wav\n3.wav 2.wav\n")
    settings = ["dataset=audio_folder", f"dataset.test_root={tmp_path}/flat", f"dataset.trials={tmp_path}/list"]
    result = batchlab.train(*settings, "trainer.steps=0", folder=tmp_path / "run")
    assert [row["left"] for row in scores(tmp_path / "run")] == ["'=1.wav", "3.wav"]
    assert ("eer" in result["test"], "map_at_r" in result["test"]) == (labelled, False)
    assert getattr(read_run(tmp_path / "run"), "status", "counted") == ("counted" if labelled else "unlabelled")


def test_a_trial_list_serves_as_validation(train, tmp_path):
    a, b, _, _, c = clips_of([0, 2])[:5]
    (tmp_path / "list").write_text(f"1 {a} {b}\n0 {a} {c}\n")
    result = train(f"dataset.validation={tmp_path}/list", "trainer.steps=1", "evaluation.as_norm=8")
    assert (result["monitor"], result["protocol"]["validation"]["items"]) == ("eer", 3)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model=mlp", "Use model=tdnn"),
        ("model=convnet", "model=tdnn for audio"),
        ("augment=photo", "is for images, not audio"),
        ("augment=musan", r"augment\.rir_root=FOLDER"),
        ("dataset.speeds=[1,1]", r"dataset\.speeds=\[0\.9,1,1\.1\]"),
        ("dataset.trials=nowhere.txt", r"dataset\.trials=nowhere\.txt can't be read"),
        ("evaluation.as_norm=300", r"10 training classes\. Try evaluation\.as_norm=2"),
    ],
)
def test_a_mistake_is_named_before_training(train, tmp_path, overrides, message):
    with pytest.raises(batchlab.UserError, match=message):
        train(overrides)
    assert not (tmp_path / "run/history.csv").exists()


def test_speechocean762_as_it_is_published(tmp_path):
    for part, speakers in (("train", (1, 2)), ("test", (3, 4, 5))):
        names = write_voices(tmp_path / "WAVE", [f"SPEAKER{s:04}/{s}{n}.WAV" for s in speakers for n in range(2)])
        (tmp_path / part).mkdir()
        (tmp_path / part / "wav.scp").write_text("".join(f"{name[-6:-4]}\tWAVE/{name}\n" for name in names))
    splits = split_corpus(speechocean762(tmp_path), validation=0)
    assert (splits.train.classes.tolist(), len(splits.test)) == (["SPEAKER0001", "SPEAKER0002"], 6)


def test_the_real_speechocean762_has_its_counts(real_data):
    splits = split_corpus(speechocean762(real_data), validation=0)
    assert [(len(part), len(part.classes)) for part in (splits.train, splits.test)] == [(2500, 125)] * 2
    assert (len(splits.test.trials.targets), splits.test.trials.targets.sum()) == (20_000, 10_000)
    assert len(np.unique(splits.train.superclasses)) == 4


@pytest.mark.parametrize("recipe", ["ecapa", "resnet34"])
def test_wespeakers_recipes_train_with_its_rate_and_its_margin(data, tmp_path, monkeypatch, recipe):
    monkeypatch.setattr("batchlab.training.trainer.BATCHES_FOR_BATCH_NORM", 1)
    name = f"experiment=voxceleb_wespeaker_{recipe}"
    small = ["batch_size=4", "model.width=8", "trainer.steps=10", "trainer.eval_every=1", "evaluation.as_norm=5"]
    result = batchlab.train(name, f"dataset.root={data}", *SHORT, *small, *sounds(data), folder=tmp_path)
    assert (result["choices"]["model"].count(recipe), result["protocol"]["test"]["as_norm"]) == (1, 5)

    config, epoch = Config(plain_values(compose([name])), {}), 4265  # WeSpeaker's steps in one of its 150 epochs.
    schedule = config.component("schedule").build(total_steps=150 * epoch, steps_per_epoch=3 * epoch)
    loss = config.component("loss").build(embedding_dim=2, num_classes=2)
    for step in (epoch * np.array([3, 18.9, 19.5, 30, 39, 149])).astype(int):
        rate = 256 / 64 * min(1, step / (6 * epoch)) * 0.1 * (0.00005 / 0.1) ** (step / (150 * epoch))
        assert config.values["optimizer"]["lr"] * schedule(step) == pytest.approx(rate, rel=1e-3)
        loss.set_progress(step / (3 * epoch))
        share = np.clip((step / epoch - 19) / 20, 0, 1)
        assert loss.margin == pytest.approx(0.2 * (1 - 0.001**share), abs=3e-4)
