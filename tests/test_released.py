"""What earlier versions promised: their names, and the files that they wrote. tests/stored is only ever added to."""

import csv
import importlib
import inspect
import json
import pkgutil
import shutil

import numpy as np
import pytest
import torch
import yaml

import batchlab
from batchlab import samplers
from batchlab.cli import main
from batchlab.config.compose import compose, plain_values
from batchlab.runs.identity import flatten, job_name
from batchlab.runs.upgrade import IMPLIED, upgrade_words
from batchlab.sweeps.grid import job_values
from tests.stored_data import write_all
from tests.support import FORMER_DEFAULTS, FORMER_TRAINING, REPOSITORY, contents, history, losses, metrics

STORED = REPOSITORY / "tests/stored"


def read(name):
    return json.loads((STORED / name).read_text())


CURVES = read("format1/curves.json")


def signatures():
    """The arguments of each public name and of its public methods."""
    found = {}
    for package in ("", *(f".{each.name}" for each in pkgutil.iter_modules(batchlab.__path__) if each.ispkg)):
        module = importlib.import_module(f"batchlab{package}")
        for name in getattr(module, "__all__", ()):
            value = getattr(module, name)
            bases = [base for base in getattr(value, "__mro__", ()) if base.__module__.startswith("batchlab")]
            members = {"": value} | {key: member for base in reversed(bases) for key, member in vars(base).items()}
            for member, function in members.items():
                if not member.startswith("_") and (inspect.isfunction(function) or member == ""):
                    has_signature = callable(function) and function is not batchlab.UserError
                    key = f"{module.__name__}.{name}.{member}".rstrip(".")
                    found[key] = " ".join(inspect.signature(function).parameters) if has_signature else ""
    return found


@pytest.mark.parametrize("file", ["names.json", "release2/names.json"])
def test_public_names_keep_their_arguments_in_their_order(file):
    now = signatures()
    for name, arguments in read(file).items():
        arguments = arguments.removeprefix("args kwargs")  # Those of nn.Module, which refuses any.
        assert now[name].split()[: len(arguments.split())] == arguments.split(), name


@pytest.mark.parametrize("file", ["keys.json", "release2/keys.json"])
def test_config_keys_are_still_known(file):
    for choice, keys in read(file).items():
        group, _, name = upgrade_words([choice])[0].partition("=")
        if choice:
            values = yaml.safe_load((REPOSITORY / f"conf/{group}/{name}.yaml").read_text())
            values = {group: values.get(group, values)}
        else:
            values = plain_values(compose([]), resolve=False)
        assert set(keys.split()) - {"trainer.tensorboard"} <= flatten(values).keys(), choice


@pytest.mark.slow
def test_a_released_sweep_finds_the_job_of_every_choice(tmp_path):
    """A default may change, and a key may be added, if runs/upgrade.py knows of it."""
    shutil.copy(STORED / "format1/sweep/sweep.json", tmp_path)
    for choice, name in (read("release2/job_names.json") | read("format1/job_names.json")).items():
        config = compose([*upgrade_words([choice]), f"hydra.sweep.dir={tmp_path}"])
        assert job_name(job_values(config, resolve=False), config.hydra.runtime.choices) == name, choice


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Copies a stored folder to where its data is."""
    monkeypatch.chdir(tmp_path)
    write_all(tmp_path)
    return lambda name: shutil.copytree(STORED / "format1" / name, tmp_path / name)


@pytest.fixture
def run(stored):
    return stored("run")


@pytest.fixture
def added_key(monkeypatch):
    """As if a later release had put this key into the optimiser's file."""
    monkeypatch.setitem(IMPLIED, "optimizer.eps", 1e-8)
    return "+optimizer.eps=1e-8"


def numbers(cells):
    return [float(cell) for cell in cells]


def summary(sweep):
    with (sweep / "summary.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize("kind", CURVES)
def test_a_seed_gives_the_losses_and_scores_that_it_gave(kind, tmp_path):
    expected = CURVES[kind]
    if "dropout" in expected["overrides"] and torch.__version__ < "2.14":
        pytest.skip("An older torch draws other masks for dropout")
    result = batchlab.train(*FORMER_TRAINING, *expected["overrides"].split(), *FORMER_DEFAULTS, folder=kind)
    assert numbers(losses(tmp_path / kind)) == pytest.approx(expected["losses"], rel=2e-5)
    assert result["identity"] == expected["identity"]
    # Another CPU's rounding can swap two close pairs.
    scores = [result["test"][name] for name in ("map_at_r", "eer")]
    assert scores == pytest.approx([expected["test_map_at_r"], expected["test_eer"]], abs=0.01)


@pytest.mark.slow
def test_a_sweep_of_format_1_is_run_again_and_resumed_with_a_new_key_and_trains_nothing(stored, added_key):
    sweep = stored("sweep")
    before, rows = {job: contents(job) for job in sweep.glob("tensor-*")}, summary(sweep)
    (command,) = json.loads((sweep / "sweep.json").read_text())["commands"]
    assert main(["train", *command["arguments"], added_key]) == main(["resume", "sweep"]) == 0
    after = {job: contents(job) for job in sweep.glob("tensor-*")}
    assert after == {job: files | {".lock": after[job][".lock"]} for job, files in before.items()}
    assert [{column: row[column] for column in rows[0]} for row in summary(sweep)] == rows


@pytest.mark.slow
def test_a_new_seed_joins_its_rows_and_another_value_of_a_new_key_makes_new_ones(stored, added_key):
    sweep = stored("sweep")
    (command,) = json.loads((sweep / "sweep.json").read_text())["commands"]
    arguments = [word for word in command["arguments"] if not word.startswith("seed=")]
    assert main(["train", *arguments, "seed=2", added_key]) == 0
    assert [row["seeds"] for row in summary(sweep)] == ["3", "3"]
    assert main(["train", *arguments, "seed=0", "+optimizer.eps=0.1"]) == 0
    assert sorted(row["seeds"] for row in summary(sweep)) == ["1", "1", "3", "3"]


def test_an_unfinished_run_of_format_1_takes_its_own_command_and_ends_as_it_would_have(stored, added_key):
    run = stored("unfinished")
    overrides = json.loads((run / "request.json").read_text())["overrides"]
    with pytest.raises(batchlab.UserError, match=r"optimizer\.eps was 1e-08 and is 0\.1"):
        batchlab.train(*overrides, "+optimizer.eps=0.1", folder=run)
    identity = metrics(run)["identity"]
    assert batchlab.train(*overrides, added_key, folder=run)["identity"] == identity
    with (STORED / "format1/whole_history.csv").open() as file:
        assert numbers(losses(run)) == pytest.approx(numbers(row["loss"] for row in csv.DictReader(file)), rel=2e-5)
    assert "after step 3" in (run / "train.log").read_text()


def test_a_run_of_format_1_gives_its_answers_and_its_scores(run):
    model, expected = batchlab.load(run), read("format1/answers.json")
    found = model.verify("pictures/kind0/0.pgm", "pictures/kind1/4.pgm")
    assert (found.score, found.threshold) == pytest.approx((expected["score"], expected["threshold"]), abs=1e-5)
    stored, again = metrics(run)["test"], model.evaluate()["test"]
    assert {name: again[name] for name in stored} == pytest.approx(stored, abs=1e-3)


def test_a_run_of_format_1_is_reported_and_resumes(run):
    before = history(run)
    assert main(["compare", "run"]) == main(["resume", "run", "trainer.steps=9"]) == 0
    assert (history(run)[:6], metrics(run)["steps"]) == (before, 9)
    assert "Resuming after step 6" in (run / "train.log").read_text()


def labels_for(sampler):
    labels = np.arange(48) % 8
    return np.c_[labels, labels % 2] if "Hier" in sampler else labels


def observed_batches(sampler):
    for batch in sampler:
        if hasattr(sampler, "observe"):
            sampler.observe(batch, np.sin(np.outer(np.array(batch) % 8 + np.array(batch) / 99, [1, 2, 3, 5])))
        yield batch


@pytest.mark.parametrize("release", ["format1", "release2"])
def test_a_sampler_state_gives_the_batches_that_were_to_come(release):
    for name, stored in read(f"{release}/samplers.json").items():
        sampler = getattr(samplers, name)(labels_for(name), **stored["options"])
        sampler.load_state_dict(stored["state"])
        assert list(observed_batches(sampler)) == stored["batches"], name
