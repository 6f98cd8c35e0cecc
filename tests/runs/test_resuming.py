"""Runs that are stopped and resumed, in this process."""

import json
import os
import shutil
import signal
from contextlib import contextmanager

import numpy as np
import pytest
import torch

import batchlab
from batchlab.cli import main
from batchlab.data import Modality
from batchlab.system.signals import handle_signals
from batchlab.training.trainer import Trainer
from tests.samplers.cases import ADAPTIVE
from tests.support import choices_for_classes, contents, history, metrics, outcome

pytestmark = pytest.mark.slow
SMALL = ["model=mlp", "model.hidden=[16]", "model.dropout=0.2", "batch_size=32", "schedule=constant"]
BUDGET = ["trainer.steps=20", "trainer.eval_every=5", "trainer.checkpoint_every=4"]


@pytest.fixture
def train(vectors, tmp_path):
    def run(*overrides, name="run"):
        batchlab.train(*vectors, *SMALL, *BUDGET, *overrides, folder=tmp_path / name)
        return tmp_path / name

    return run


@pytest.fixture(scope="module")
def undisturbed(vectors, tmp_path_factory):
    batchlab.train(*vectors, *SMALL, *BUDGET, folder=(folder := tmp_path_factory.mktemp("undisturbed")))
    return folder


@contextmanager
def at_call(owner, method, number, action):
    calls, original = iter(range(1, 10**6)), getattr(owner, method)

    def watched(*arguments, **options):
        if next(calls) == number:
            action()
        return original(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, method, watched)
        yield


@contextmanager
def stopped_in_step(number):
    with (
        at_call(Trainer, "step", number, lambda: signal.raise_signal(signal.SIGTERM)),
        pytest.raises(KeyboardInterrupt),
    ):
        yield


def saved_step(path):
    return torch.load(path, weights_only=True)["step"]


class Unseeded:
    """A sampler as people paste them."""

    def __init__(self, labels, batch_size, num_batches):
        self.shape = len(labels), batch_size

    def __len__(self):
        return 6

    def __iter__(self):
        return (np.random.choice(*self.shape).tolist() for _ in range(6))


@pytest.mark.parametrize(
    "choice",
    [
        *(
            f"sampler={name}" + " sampler.refresh_every=3" * (name in ADAPTIVE)
            for name in choices_for_classes("sampler")
        ),
        "sampler=hierarchical sampler.clusters=auto sampler.cluster_every=3 loss.memory=50 loss.memory_warmup=3",
        "sampler=balanced ~sampler.drop_last sampler._target_=tests.runs.test_resuming.Unseeded",
        "trainer.precision=fp16 trainer.micro_batch_size=10 loss=triplet optimizer=sgd",
    ],
)
def test_a_run_that_is_stopped_twice_ends_as_if_it_never_was(train, tmp_path, choice):
    for step, workers, saved in ((7, 0, 7), (9, 1, 16)):
        with stopped_in_step(step):
            train(*choice.split(), f"loader.workers={workers}")
        assert (metrics(tmp_path / "run")["status"], saved_step(tmp_path / "run/checkpoint.pt")) == (
            "interrupted",
            saved,
        )
    assert outcome(train(*choice.split())) == outcome(train(*choice.split(), name="whole"))


@pytest.mark.parametrize(("batch", "step"), [(11, 5), (26, 20)])
def test_a_signal_does_not_wait_for_validation_which_is_then_made_up(train, tmp_path, batch, step):
    settings = ["evaluation.batch_size=20", "sampler=hard"]  # 5 batches, and 10 before the first step.
    with (
        at_call(Modality, "embed_batch", batch, lambda: signal.raise_signal(signal.SIGTERM)),
        pytest.raises(KeyboardInterrupt),
    ):
        train(*settings)
    assert (saved_step(tmp_path / "run/checkpoint.pt"), len(history(tmp_path / "run"))) == (step, step - 1)
    assert outcome(train(*settings)) == outcome(train(*settings, name="whole"))


def test_a_run_that_is_stopped_while_it_scores_its_start_begins_again(train, undisturbed):
    with (
        at_call(Modality, "embed_batch", 2, lambda: signal.raise_signal(signal.SIGTERM)),
        pytest.raises(KeyboardInterrupt),
    ):
        train()
    resumed = train()
    assert outcome(resumed) == outcome(undisturbed)
    assert metrics(resumed)["initial_validation"] == metrics(undisturbed)["initial_validation"]


def test_a_launchers_own_handler_runs_after_the_save_and_may_let_the_run_go_on(train, undisturbed, tmp_path):
    seen = []
    with (
        handle_signals([signal.SIGUSR2], lambda *_: seen.append(saved_step(tmp_path / "run/checkpoint.pt"))),
        at_call(Trainer, "step", 7, lambda: signal.raise_signal(signal.SIGUSR2)),
    ):
        run = train()
    assert seen == [7]
    assert outcome(run) == outcome(undisturbed)


def flip_a_bit_of_a_weight(path):
    content = bytearray(path.read_bytes())
    content[content.index(torch.load(path, weights_only=True)["model"]["layers.0.weight"].numpy().tobytes())] ^= 1
    path.write_bytes(content)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_bit_of_a_weight,
        lambda path: path.write_bytes(path.read_bytes()[:5000]),
        lambda path: path.write_bytes(b""),
        lambda path: torch.save({"format": 1, "model": Trap(path.with_name("sprung"))}, path),
    ],
)
def test_the_checkpoint_before_stands_in_for_a_corrupt_one(train, undisturbed, tmp_path, capsys, damage):
    with stopped_in_step(11):
        train()
    damage(tmp_path / "run/checkpoint.pt")
    with stopped_in_step(1):
        train()
    assert "checkpoint is corrupt, so the one before it is used, of step 8" in capsys.readouterr().err
    assert [saved_step(tmp_path / f"run/checkpoint{name}.pt") for name in ("", ".previous")] == [9, 8]
    assert not (tmp_path / "run/sprung").exists()
    assert outcome(train()) == outcome(undisturbed)


def test_without_a_sound_checkpoint_nothing_is_written_over(train):
    run = train()
    for path in run.glob("*.pt"):
        path.write_bytes(b"")
    before = contents(run)
    with pytest.raises(batchlab.UserError, match=r"No checkpoint .* is valid"):
        train("trainer.steps=30")
    assert contents(run) == before
    for path in run.glob("*.pt"):
        path.unlink()
    with pytest.raises(batchlab.UserError, match=r"can't be extended.*model\.weights="):
        train("trainer.steps=30")


def test_a_finished_run_is_left_as_it_is_and_a_larger_budget_extends_it(train, undisturbed, vectors, tmp_path):
    run = train("trainer.steps=10")
    before, first = contents(run), metrics(run)
    moved = shutil.copy(vectors[1].partition("=")[2], tmp_path / "moved.npz")
    train("trainer.steps=10", "group_size=2", "dataset.split=classes", "loader.workers=1", f"dataset.path={moved}")
    assert main(["resume", str(run)]) == 0
    assert contents(run) == before

    assert main(["resume", str(run), "trainer.steps=20"]) == 0
    assert outcome(run) == outcome(undisturbed)
    assert [(earlier["steps"], earlier["test"]) for earlier in metrics(run)["extended_from"]] == [(10, first["test"])]


def test_an_extended_run_follows_the_schedule_of_its_new_budget(train):
    train("schedule=cosine", "schedule.warmup=0", "trainer.steps=10")
    rates = [float(row["lr"]) for row in history(train("schedule=cosine", "schedule.warmup=0"))]
    assert rates == pytest.approx(0.0015 * (1 + np.cos(np.pi * np.r_[np.arange(10) / 10, np.arange(10, 20) / 20])))


def test_another_run_is_refused_by_name_and_nothing_is_touched(train, vectors, tmp_path):
    with stopped_in_step(7):
        train()
    before, data = contents(tmp_path / "run"), dict(np.load(vectors[1].partition("=")[2]))
    np.savez(tmp_path / "fewer.npz", **{name: values[:-12] for name, values in data.items()})
    np.savez(tmp_path / "other.npz", **data | {"x": data["x"] + 1})
    for overrides, message in {
        "seed=1 optimizer.lr=0.1": r"(?s)seed was 0 and is 1.*optimizer\.lr was auto and is 0\.1",
        "trainer.steps=19": r"(?s)trainer\.steps was 20 and is 19.*can only grow",
        "trainer.steps=30 sampler=meta": r"sampler\._target_ was .*DistinctSampler and is .*MetaSampler",
        f"dataset.path={tmp_path}/fewer.npz": "the train data had 492 items in 41 classes and has 480 items in 40",
        f"dataset.path={tmp_path}/other.npz": "same sizes, but other contents",
        "trainer.device=abacus": "not on this machine",
    }.items():
        with pytest.raises(batchlab.UserError, match=message):
            train(*overrides.split())
        assert contents(tmp_path / "run") == before


def test_a_folder_of_someone_elses_files_is_left_alone(train, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/config.yaml").write_text("mine: true")
    before = contents(tmp_path / "run")
    with pytest.raises(batchlab.UserError, match=r"no request\.json"):
        train()
    assert contents(tmp_path / "run") == before


def test_resume_finds_relative_paths_from_anywhere_and_needs_no_starting_weights(train, vectors, tmp_path, monkeypatch):
    shutil.copy(vectors[1].partition("=")[2], tmp_path / "data.npz")
    shutil.copy(train("seed=1", name="first") / "weights.safetensors", tmp_path)
    settings = ["dataset.path=data.npz", "model.weights=weights.safetensors"]
    monkeypatch.chdir(tmp_path)
    whole = train(*settings, name="whole")
    with stopped_in_step(7):
        train(*settings)
    (tmp_path / "weights.safetensors").unlink()
    monkeypatch.chdir(tmp_path / "first")
    assert main(["resume", "../run"]) == 0
    assert outcome(tmp_path / "run") == outcome(whole)


def test_resume_builds_no_foreign_class_unless_it_is_trusted(train, tmp_path, capsys):
    with pytest.raises(batchlab.UserError):
        train(f"dataset.transform={{_target_:os.mkdir,path:'{tmp_path}/sprung'}}", "trainer.device=abacus")
    assert main(["resume", str(tmp_path / "run"), "trainer.device=cpu"]) == 2
    assert "can run code from outside batchlab: os.mkdir" in capsys.readouterr().err
    assert not (tmp_path / "sprung").exists()
    assert main(["resume", str(tmp_path / "run"), "trainer.device=cpu", "--trust"]) == 0
    assert (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    "word",
    [
        *("model._target_=os.mkdir", "--config-dir", "hydra.searchpath=[x]", "+hydra.job.env_set.A=1", "model=../mine"),
        "hydra.sweeper.rows=['sampler=meta model=../mine']",
    ],
)
def test_nor_does_it_repeat_a_sweep_that_could_bring_one_in(tmp_path, capsys, word):
    commands = [{"arguments": ["-m", "seed=0,1", word], "working_folder": str(tmp_path)}]
    (tmp_path / "sweep.json").write_text(json.dumps({"format": 1, "commands": commands}))
    assert main(["resume", str(tmp_path)]) == 2
    assert f"outside batchlab: {word}." in capsys.readouterr().err


def test_a_sweep_resumes_and_new_seeds_run_only_what_is_new(vectors, tmp_path):
    sweep = tmp_path / "it's a (sweep)"
    command = ["train", "-m", *vectors, *SMALL, *BUDGET, "sampler=meta,random", f'hydra.sweep.dir="{sweep}"']
    with at_call(Trainer, "step", 27, lambda: signal.raise_signal(signal.SIGTERM)):
        assert main([*command, "seed=1,2"]) == 143
    jobs = sorted(sweep.glob("tensor-*"))
    assert [metrics(job)["status"] for job in jobs] == ["finished", "interrupted"]
    first = contents(jobs[0])

    sweep = sweep.rename(tmp_path / "moved, it's")
    assert main(["resume", str(sweep)]) == 0
    finished = {job: contents(job) for job in sorted(sweep.glob("tensor-*"))}
    assert ([metrics(job)["status"] for job in finished], next(iter(finished.values()))) == (["finished"] * 4, first)
    assert main([*command, "seed=0,1,2", f'hydra.sweep.dir="{sweep}"']) == 0
    assert {job: contents(job) for job in finished} == finished
    assert len(list(sweep.glob("tensor-*"))) == 6
    assert "| meta | 3 |" in (sweep / "report.md").read_text()
