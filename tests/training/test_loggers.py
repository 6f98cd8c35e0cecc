import json
import os
import signal
import sys
import threading
from contextlib import suppress

import pytest
import torch

import batchlab
from batchlab.cli import main
from batchlab.training import Logger
from tests.support import losses, metrics, outcome, wait_for

STEPS = "model=mlp", "model.hidden=[16]", "trainer.steps=6", "trainer.eval_every=3", "trainer.checkpoint_every=2"
CALLS, RELEASE = [], threading.Event()


class Recorder(Logger):
    def __init__(self, fails_in: str = "", stops_at: int = 0):
        self.fails_in, self.stops_at, self.resumed = fails_in, stops_at, False

    def note(self, *call):
        CALLS.append(call)
        if call[0] == self.fails_in:
            raise ConnectionError("the server is gone")

    def start(self, folder, config, record):
        self.note("start", config["trainer"]["steps"], record)
        self.resumed = record is not None
        return "record-1"

    def log_initial(self, validation):
        self.note("initial", validation.pop("eer"))

    def log_step(self, row, validation):
        self.note("step", row["step"], validation is not None)
        if row["step"] == self.stops_at and not self.resumed:
            os.kill(os.getpid(), signal.SIGTERM)

    def log_test(self, name, step, metrics):
        self.note("test", metrics.pop("eer"))

    def finish(self, status):
        self.note("finish", status)


def train(vectors, folder, *names, **options):
    CALLS.clear()
    own = "".join(f",{key}:{value}" for key, value in options.items())
    loggers = ",".join([*names, f"{{_target_:{__name__}.Recorder{own}}}"])
    with suppress(KeyboardInterrupt, SystemExit):
        batchlab.train(*vectors, *STEPS, f"trainer.loggers=[{loggers}]", folder=folder)
    return metrics(folder)


def stopped_and_resumed(vectors, folder, name):
    first = train(vectors, folder, name, stops_at=4)
    second = train(vectors, folder, name, stops_at=4)
    assert (first["status"], second["status"], first["loggers"]) == ("interrupted", "finished", second["loggers"])
    return second, list(map(float, losses(folder)))


def test_a_logger_of_your_own_is_told_everything_and_continues_its_record(vectors, tmp_path):
    result = train(vectors, tmp_path, stops_at=4)
    steps = [("step", step, step % 3 == 0) for step in range(1, 7)]
    initial = "initial", result["initial_validation"]["eer"]
    assert [("start", 6, None), initial, *steps[:5], ("finish", "interrupted")] == CALLS
    CALLS.clear()
    assert main(["resume", str(tmp_path)]) == 2
    assert not CALLS
    assert main(["resume", str(tmp_path), "--trust"]) == 0
    test = "test", metrics(tmp_path)["test"]["eer"]
    assert [("start", 6, "record-1"), *steps[5:], test, ("finish", "finished")] == CALLS


@pytest.fixture(scope="module")
def unlogged(vectors, tmp_path_factory):
    batchlab.train(*vectors, *STEPS, folder=(folder := tmp_path_factory.mktemp("unlogged")))
    return outcome(folder)


@pytest.mark.parametrize("place", ["start", "initial", "step", "test", "finish"])
def test_its_failure_costs_one_warning(vectors, unlogged, tmp_path, capsys, place):
    train(vectors, tmp_path / "logged", fails_in=place)
    assert outcome(tmp_path / "logged") == unlogged
    assert capsys.readouterr().err.count("has everything.\n  the server is gone") == 1


class Stuck(Logger):
    """It hangs in one method until the test ends, or calls sys.exit."""

    def __init__(self, method: str):
        setattr(
            self, method.removeprefix("exit_"), lambda *_: sys.exit(1) if "exit" in method else RELEASE.wait() and None
        )


@pytest.fixture
def impatient(monkeypatch):
    for name in ("guard.START_SECONDS", "guard.SILENT_SECONDS"):
        monkeypatch.setattr(f"batchlab.training.trackers.{name}", 0.3)
    RELEASE.clear()
    yield
    RELEASE.set()


@pytest.mark.parametrize("method", ["start", "log_step", "flush", "finish", "exit_log_step"])
def test_one_that_hangs_or_exits_costs_one_warning(vectors, unlogged, tmp_path, capsys, impatient, method):
    train(vectors, tmp_path, f"{{_target_:{__name__}.Stuck,method:{method}}}")
    assert (outcome(tmp_path), CALLS[-1]) == (unlogged, ("finish", "finished"))
    assert capsys.readouterr().err.count("Stuck failed") == 1


@pytest.mark.parametrize("method", ["start", "log_step", "flush"])
def test_a_stopped_run_saves_while_a_logger_hangs(vectors, tmp_path, impatient, monkeypatch, method):
    monkeypatch.setattr("batchlab.training.trackers.guard.SILENT_SECONDS", 1000)
    monkeypatch.setattr("batchlab.stages.training.STOPPING_SECONDS", 0)
    result = train(vectors, tmp_path, f"{{_target_:{__name__}.Stuck,method:{method}}}", stops_at=4)
    assert (result["status"], torch.load(tmp_path / "checkpoint.pt", weights_only=True)["step"]) == ("interrupted", 5)


class Late(Recorder):
    def start(self, folder, config, record):
        wait_for(lambda: metrics(folder)["status"] == "finished")
        return super().start(folder, config, record)


def test_one_that_answers_late_gets_every_step_in_order(vectors, tmp_path, monkeypatch):
    monkeypatch.setattr("batchlab.training.trackers.guard.START_SECONDS", 0.01)
    CALLS.clear()
    result = batchlab.train(*vectors, *STEPS, f"trainer.loggers=[{__name__}.Late]", folder=tmp_path)
    assert [call[0] for call in CALLS] == ["start", "initial", *["step"] * 6, "test", "finish"]
    assert result["loggers"] == {f"{__name__}.Late": "record-1"}


@pytest.mark.parametrize(
    ("entry", "message"),
    [("mlflow", r"pip install '\.\[mlflow\]'"), ("comet", "Each must be"), ("builtins.object", "subclass of")],
)
def test_one_that_cannot_be_had_is_refused_before_training(vectors, tmp_path, monkeypatch, entry, message):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    with pytest.raises(batchlab.UserError, match=message):
        batchlab.train(*vectors, f"trainer.loggers=[{entry}]", folder=tmp_path)


@pytest.mark.slow
def test_tensorboard(vectors, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    result, expected = stopped_and_resumed(vectors, tmp_path, "tensorboard")
    board = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [event.value for event in board.Scalars("train/loss")] == expected
    assert [event.step for event in board.Scalars("validation/map_at_r")] == [0, 3, 6]
    assert board.Scalars("test/eer")[0].value == pytest.approx(result["test"]["eer"])
    assert json.loads(board.Tensors("config/text_summary")[0].tensor_proto.string_val[0])["trainer"]["steps"] == 6
    batchlab.train(*vectors, "trainer.steps=1", "trainer.loggers=[tensorboard]", folder=tmp_path / "by_flag")
    assert events.EventAccumulator(str(tmp_path / "by_flag/tensorboard")).Reload().Scalars("train/loss")


@pytest.mark.slow
def test_mlflow(vectors, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    mlflow = pytest.importorskip("mlflow")
    result, expected = stopped_and_resumed(vectors, tmp_path / "run", "mlflow")
    client = mlflow.MlflowClient()
    (run,) = client.search_runs([client.get_experiment_by_name("batchlab").experiment_id])
    assert (run.info.run_id, run.info.status) == (result["loggers"]["mlflow"], "FINISHED")
    assert (run.data.params["trainer.steps"], run.data.metrics["test/eer"]) == ("6", result["test"]["eer"])
    logged = sorted((each.step, each.value) for each in client.get_metric_history(run.info.run_id, "train/loss"))
    assert logged == list(enumerate(expected, 1))


@pytest.mark.slow
def test_wandb(vectors, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path))
    wandb = pytest.importorskip("wandb")
    try:
        result, expected = stopped_and_resumed(vectors, tmp_path / "run", "wandb")
    finally:
        wandb.teardown()
    records = [
        record for path in sorted(tmp_path.glob("run/wandb/offline-*/*.wandb")) for record in wandb_records(path)
    ]

    def values(kind, field, key):
        items = (item for record in records for item in getattr(getattr(record, kind), field))
        return [json.loads(item.value_json) for item in items if key in (item.key, *item.nested_key)]

    assert {record.run.run_id for record in records if record.HasField("run")} == {result["loggers"]["wandb"]}
    assert values("history", "item", "train/loss") == expected
    assert values("summary", "update", "test/eer") == [result["test"]["eer"]]
    assert values("config", "update", "trainer")[0]["steps"] == 6


def wandb_records(path):
    """LevelDB's log: blocks of 32 kB, whose pieces have a checksum, a length, and a type that may end a record."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, place, pieces = path.read_bytes(), 7, b""
    while place + 7 <= len(content):
        end = place + 7 + int.from_bytes(content[place + 4 : place + 6], "little")
        pieces += content[place + 7 : end]
        if content[place + 6] in (1, 4):
            yield Record.FromString(pieces)
            pieces = b""
        place = end + (-end % 32768 if -end % 32768 < 7 else 0)
