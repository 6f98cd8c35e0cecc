"""A run is reused only if its code, first weights and files are unchanged."""

import json
import os
import re
import shutil
import sys
import time

import numpy as np
import pytest
import soundfile

import batchlab
from batchlab.cli import main
from tests.support import contents, metrics, write_images

pytestmark = pytest.mark.slow
LOSS = """
import torch
from .helpers import scaled

class Mine(torch.nn.Module):
    def forward(self, embeddings, labels):
        return scaled(embeddings.square().mean())
"""


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Writes a file of the user's package, as if Python were then started again."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "conf/loss").mkdir(parents=True)
    (tmp_path / "conf/loss/mine.yaml").write_text("_target_: own.loss.Mine")
    (tmp_path / "own").mkdir()

    def forget():
        for name in [name for name in sys.modules if name.partition(".")[0] == "own"]:
            del sys.modules[name]

    def write(name, text, restart=True):
        (tmp_path / "own" / name).write_text(text)
        if restart:
            forget()

    write("loss.py", LOSS), write("helpers.py", "def scaled(x): return x")
    yield write
    forget()


@pytest.mark.parametrize(("name", "text"), [("loss.py", LOSS.replace("square", "abs")), ("helpers.py", "scaled = abs")])
def test_runs_of_other_code_are_refused_and_never_ranked_together(edit, vectors, tmp_path, capsys, name, text):
    sweep = ["train", "--config-dir", "conf", "-m", *vectors, "trainer.steps=2", "loss=mine", "hydra.sweep.dir=sweep"]
    assert main([*sweep, "sampler=random"]) == 0
    (job,) = tmp_path.glob("sweep/tensor-*")
    before = contents(job) | {".lock": None}
    edit(name, text)
    assert main([*sweep, "sampler=random,meta"]) == 2
    printed = capsys.readouterr()
    assert f"own/{name} has changed" in printed.err
    assert f"different contents of {tmp_path}/own/{name}" in printed.out
    found = json.loads((tmp_path / "sweep/verdict.json").read_text())["comparisons"]
    assert ([each["candidates"] for each in found], contents(job) | {".lock": None}) == ([["meta"], ["random"]], before)


def test_code_that_is_edited_after_its_import_is_recorded_as_it_runs(edit, vectors, tmp_path, capsys):
    settings = ["train", "--config-dir", "conf", *vectors, "trainer.steps=2", "loss=mine"]
    assert main([*settings, "hydra.run.dir=first"]) == 0
    edit("helpers.py", "scaled = abs", restart=False)
    assert main([*settings, "hydra.run.dir=second"]) == 0
    assert re.search(r"has changed since it was imported.*\n.*helpers\.py", capsys.readouterr().err)
    assert metrics(tmp_path / "first")["sources"] == metrics(tmp_path / "second")["sources"]


def test_a_bug_that_struck_before_the_first_checkpoint_can_be_fixed(edit, vectors):
    settings = ["train", "--config-dir", "conf", *vectors, "trainer.steps=3", "loss=mine", "hydra.run.dir=run"]
    edit("helpers.py", "once = [1]\ndef scaled(x): return x * once.pop()")
    with pytest.raises(IndexError):
        main(settings)
    edit("helpers.py", "scaled = abs")
    assert main(settings) == 0


def test_other_weights_at_the_same_path_are_refused_and_their_absence_is_not(vectors, tmp_path):
    vectors = [*vectors, "model=mlp"]
    for seed in (0, 1):
        batchlab.train(*vectors, "trainer.steps=0", f"seed={seed}", folder=tmp_path / str(seed))
    settings = [*vectors, f"model.weights={tmp_path}/start.safetensors", f"hydra.run.dir={tmp_path}/run"]
    shutil.copy(tmp_path / "0/weights.safetensors", tmp_path / "start.safetensors")
    batchlab.train(*settings, "trainer.steps=1")
    (tmp_path / "start.safetensors").unlink()
    assert batchlab.train(*settings, "trainer.steps=2")["steps"] == 2
    shutil.copy(tmp_path / "1/weights.safetensors", tmp_path / "start.safetensors")
    with pytest.raises(batchlab.UserError, match=r"start\.safetensors has changed"):
        batchlab.train(*settings, "trainer.steps=2")


def test_one_file_overwritten_by_another_of_its_size_is_named_and_a_copy_of_the_data_is_the_same(tmp_path):
    root = write_images(tmp_path / "data", [f"{number % 30}/{number:03}.bmp" for number in range(300)])
    settings = ["dataset=folder", "dataset.image_size=8", "trainer.steps=1", f"hydra.run.dir={tmp_path}/run"]
    first = batchlab.train(*settings, f"dataset.root={root}")
    assert batchlab.train(*settings, f"dataset.root={shutil.copytree(root, tmp_path / 'moved')}") == first
    status = (root / "0/030.bmp").stat()
    time.sleep(0.01)
    shutil.copyfile(root / "1/001.bmp", root / "0/030.bmp")
    os.utime(root / "0/030.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(batchlab.UserError, match=r"data/0/030\.bmp has changed"):
        batchlab.train(*settings, f"dataset.root={root}")


def test_other_noises_are_refused_and_silent_files_are_left_out(tmp_path):
    rng = np.random.default_rng(0)
    for name in [*(f"voices/{speaker}/{clip}.wav" for speaker in range(4) for clip in range(8)), "musan/noise/a.wav"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / name, rng.uniform(-0.1, 0.1, 4000) * (name != "voices/2/3.wav"), 16000)
    settings = ["dataset=audio_folder", f"dataset.root={tmp_path}/voices", "dataset.crop_frames=20", "trainer.steps=1"]
    settings += ["augment=specaugment", "++augment.noise=1", f"++augment.noise_root={tmp_path}/musan"]
    batchlab.train(*settings, folder=tmp_path / "run")
    assert (tmp_path / "run/left_out.csv").read_text() == f"item,reason\n{tmp_path}/voices/2/3.wav,silent\n"
    soundfile.write(tmp_path / "musan/noise/a.wav", rng.uniform(-0.1, 0.1, 4000), 16000)
    with pytest.raises(batchlab.UserError, match=r"noise/a\.wav has changed"):
        batchlab.train(*settings, folder=tmp_path / "run")
