"""What a config takes from the environment is neither stored nor sent, and is read again when it is needed."""

from pathlib import Path
from typing import ClassVar

import pytest
import yaml

import batchlab
from batchlab.cli import main
from batchlab.models import MLP
from batchlab.training import Logger

SECRET = "hunter2-secret"


class Tracker(Logger):
    seen: ClassVar[list] = []

    def __init__(self, url):
        self.url = url

    def start(self, folder, config, record):
        self.seen.append((self.url, str(config)))


class Gated(MLP):
    def __init__(self, input_shape, token, **options):
        super().__init__(input_shape, **options)
        assert token.startswith("hunter")


@pytest.fixture
def words(vectors, monkeypatch):
    path = Path(vectors[1].partition("=")[2])
    monkeypatch.setenv("DATA", str(path.parent))
    monkeypatch.setenv("TOKEN", SECRET)
    return [
        "dataset=tensor",
        f"dataset.path=${{oc.env:DATA}}/{path.name}",
        f"trainer.loggers=[{{_target_:{__name__}.Tracker,url:'https://${{model.token}}@tracker'}}]",
        *f"model=mlp model._target_={__name__}.Gated +model.token=${{oc.env:TOKEN}} trainer.steps=2".split(),
    ]


def test_no_file_and_no_tracker_gets_a_value_and_the_run_still_resumes_and_loads(words, vectors, tmp_path):
    batchlab.train(*words, folder=tmp_path)
    assert main(["resume", str(tmp_path), "trainer.steps=3", "--trust"]) == 0
    assert batchlab.train(*words, "trainer.steps=4", folder=tmp_path)["steps"] == 4
    assert batchlab.load(tmp_path, trust=True).evaluate()["own_test_data"]
    assert main(["compare", str(tmp_path)]) == 0

    assert {url for url, _ in Tracker.seen} == {f"https://{SECRET}@tracker"}
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("*.*")) + str([c for _, c in Tracker.seen]).encode()
    assert (SECRET.encode() in stored, vectors[1].partition("=")[2].encode() in stored) == (False, False)
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["model"]["token"] == "${oc.env:TOKEN}"


def test_another_value_makes_another_run_and_a_missing_one_is_named(words, tmp_path, monkeypatch, capsys):
    batchlab.train(*words, folder=tmp_path / "a")
    monkeypatch.setenv("TOKEN", "hunter3")
    with pytest.raises(batchlab.UserError, match=r"model.token was \$\{oc.env:TOKEN\} .* another value now"):
        batchlab.train(*words, folder=tmp_path / "a")
    batchlab.train(*words, folder=tmp_path / "b")
    assert len(batchlab.compare(tmp_path)["comparisons"][0]["candidates"]) == 2
    monkeypatch.delenv("TOKEN")
    assert main(["resume", str(tmp_path / "b"), "--trust"]) == 2
    assert "environment variable TOKEN" in capsys.readouterr().err
