"""What earlier versions promised: their names, and the files that they wrote. tests/stored is only ever added to."""

import importlib
import inspect
import json
import shutil

import numpy as np
import pytest
import yaml

import batchlab
from batchlab import samplers
from batchlab.cli import main
from batchlab.config import compose, plain_values
from batchlab.identity import flatten
from tests.support import REPOSITORY, history, metrics

STORED = REPOSITORY / "tests/stored"


def write_pictures(root):
    """By arithmetic alone, so that their bytes never change."""
    for number in range(96):
        kind, cells = number // 4, np.arange(64)
        pixels = (cells * (kind + 3) * 37 + kind * kind) % 200 + (cells * number) % 41
        (root / f"kind{kind}").mkdir(parents=True, exist_ok=True)
        (root / f"kind{kind}/{number}.pgm").write_bytes(b"P5 8 8 255 " + bytes(pixels.tolist()))


def signatures():
    """The arguments of each public name and of its public methods."""
    found = {}
    for package in (
        "",
        ".data",
        ".evaluation",
        ".inference",
        ".losses",
        ".models",
        ".report",
        ".samplers",
        ".training",
    ):
        module = importlib.import_module(f"batchlab{package}")
        for name in getattr(module, "__all__", ()):
            value = getattr(module, name)
            members = {"": value} | (vars(value) if inspect.isclass(value) else {})
            for member, function in members.items():
                if not member.startswith("_") and (inspect.isfunction(function) or member == ""):
                    has_signature = callable(function) and function is not batchlab.UserError
                    key = f"{module.__name__}.{name}.{member}".rstrip(".")
                    found[key] = " ".join(inspect.signature(function).parameters) if has_signature else ""
    return found


def test_public_names_keep_their_arguments_in_their_order():
    now = signatures()
    for name, arguments in json.loads((STORED / "names.json").read_text()).items():
        assert now[name].split()[: len(arguments.split())] == arguments.split(), name


def test_config_keys_are_still_known():
    for choice, keys in json.loads((STORED / "keys.json").read_text()).items():
        group, _, name = choice.partition("=")
        if choice:
            values = yaml.safe_load((REPOSITORY / f"conf/{group}/{name}.yaml").read_text())
            values = {group: values.get(group, values)}
        else:
            values = plain_values(compose([]), resolve=False)
        assert set(keys.split()) <= flatten(values).keys(), choice


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pictures(tmp_path / "pictures")
    return shutil.copytree(STORED / "format1/run", tmp_path / "run")


def test_a_run_of_format_1_gives_its_answers_and_its_figures(run):
    model, expected = batchlab.load(run), json.loads((STORED / "format1/answers.json").read_text())
    found = model.verify("pictures/kind0/0.pgm", "pictures/kind1/4.pgm")
    assert (found.score, found.threshold) == pytest.approx((expected["score"], expected["threshold"]), abs=1e-5)
    assert model.evaluate()["test"] == pytest.approx(metrics(run)["test"], abs=1e-3)


def test_a_run_of_format_1_is_reported_and_carries_on(run):
    before = history(run)
    assert main(["compare", "run"]) == main(["resume", "run", "trainer.steps=9"]) == 0
    assert (history(run)[:6], metrics(run)["steps"]) == (before, 9)
    assert "Carrying on after step 6" in (run / "train.log").read_text()


def test_a_sampler_state_of_format_1_gives_the_batches_that_were_to_come():
    for name, stored in json.loads((STORED / "format1/samplers.json").read_text()).items():
        labels = np.arange(48) % 8
        sampler = getattr(samplers, name)(np.c_[labels, labels % 2] if "Hier" in name else labels, **stored["options"])
        sampler.load_state_dict(stored["state"])
        assert list(sampler) == stored["batches"], name
