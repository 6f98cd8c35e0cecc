"""A kind of data is added in one file outside the package, and nothing but a modality asks which kind there is."""

import importlib
import json
import re
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import batchlab
from batchlab.data import Modality, register_modality
from batchlab.data.modalities.audio.modality import Audio
from batchlab.data.modalities.image.framing import Framing
from batchlab.data.modalities.image.modality import Images
from batchlab.data.modality import restore_modality, store_modality
from tests.support import REPOSITORY, losses, python

TOY = REPOSITORY / "tests/data/toy"
WORDS = "dataset=tensor", "dataset._target_=toy_words.topics", "model.embedding_dim=16", "optimizer.lr=0.05"
NO_OPTIONS = {"align": None, "detector": None, "channel": None}


@pytest.fixture(scope="module")
def toy():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(TOY)
        yield importlib.import_module("toy_words")


@pytest.fixture(scope="module")
def run(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("words")
    batchlab.train(*WORDS, "trainer.steps=80", folder=folder)
    return folder


def test_a_toy_modality_trains_its_default_model(run):
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["choices"]["model"] == "toy_words.BagOfWords"
    assert metrics["initial_validation"]["map_at_r"] < 0.3
    assert metrics["test"]["map_at_r"] > 0.8


def test_it_embeds_as_its_stored_options_say(run, toy):
    table = load_file(run / "weights.safetensors")["words.weight"]
    texts = ["topic3 filler1", "topic7 filler2 filler2 filler9"]
    expected = torch.stack([table[toy.Words().to_tensor(text)].sum(dim=0) for text in texts])
    embeddings = batchlab.load(run, trust=True).embed([text.upper() for text in texts])
    assert embeddings == pytest.approx(torch.nn.functional.normalize(expected).numpy(), abs=1e-6)


def test_it_identifies_and_evaluates(run, toy):
    model, rng = batchlab.load(run, trust=True), np.random.default_rng(1)
    gallery = {f"name{topic}": [toy.sentence(topic, rng) for _ in range(3)] for topic in range(5)}
    found = model.identify([toy.sentence(topic, rng) for topic in range(5)], gallery)
    assert [each.matches[0].name for each in found] == list(gallery)
    assert model.evaluate()["test"] == json.loads((run / "metrics.json").read_text())["test"]


def test_its_code_runs_only_with_trust(run):
    with pytest.raises(batchlab.UserError, match=r"toy_words\.Words.*--trust"):
        batchlab.load(run)


def test_several_tensors_pass_through_workers_and_micro_batches(run, tmp_path):
    batchlab.train(*WORDS, "trainer.steps=80", "loader.workers=1", "trainer.micro_batch_size=32", folder=tmp_path)
    assert np.float64(losses(tmp_path)[:5]) == pytest.approx(np.float64(losses(run)[:5]), rel=1e-4)


@pytest.mark.slow
def test_it_races(toy, tmp_path):
    verdict = batchlab.race(*WORDS, "trainer.steps=20", "sampler=random,meta", margin=1, folder=tmp_path)
    assert (verdict["comparisons"][0]["decided"], verdict["comparisons"][0]["metric"]) == (True, "map_at_r")
    assert {json.loads(card.read_text())["inputs"]["kind"] for card in tmp_path.glob("*/model.json")} == {"words"}


@pytest.mark.slow
def test_a_new_process_finds_it_by_model_json_and_exports_it(run, toy, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    done = python("-m", "batchlab", "export", str(run), "--trust", "--out", str(tmp_path / "words.onnx"), cwd=TOY)
    assert done.returncode == 0, done.stderr
    words, texts = toy.Words(), ["topic1 filler4", "topic2 filler1 filler3"]
    tokens, mask = words.collate([words.to_tensor(text) for text in texts], None, None)
    session = onnxruntime.InferenceSession(tmp_path / "words.onnx")
    exported = session.run(None, {"inputs": tokens.numpy(), "inputs_1": mask.numpy()})[0]
    assert exported == pytest.approx(batchlab.load(run, trust=True).embed(texts), abs=1e-5)


@pytest.mark.parametrize(
    "key", ["dataset.vad=true", "dataset.align=true", "evaluation.flip=true", "evaluation.crops=2"]
)
def test_the_keys_of_other_modalities_are_refused(toy, tmp_path, key):
    with pytest.raises(batchlab.UserError, match=f"{key} is for (audio|image)"):
        batchlab.train(*WORDS, key, folder=tmp_path)


@pytest.mark.parametrize(
    "modality",
    [
        Audio(50, vad=True),
        Images(Framing([8, 6], 2, [4, 4]), 1),
        Images(Framing([8, 8], 1, [8, 8]), 3, prealigned=True),
    ],
)
def test_a_modality_comes_back_from_json(modality, tmp_path):
    stored = store_modality(modality, torch.zeros(getattr(modality, "channels", 1), 4, 4), None)
    assert restore_modality(json.loads(json.dumps(stored)), tmp_path, NO_OPTIONS) == modality


def test_a_name_that_is_taken_is_refused():
    @dataclass(frozen=True)
    class Other(Modality):
        name = "audio"

    with pytest.raises(batchlab.UserError, match="has a modality called audio"):
        register_modality(Other)


def test_only_modalities_and_the_readers_that_choose_one_know_which_there_are():
    asks = re.compile(r"""[=!]= ["'](images|audio|vectors)["']|isinstance\([^()]*, (Images|Audio|Vectors)\)""")
    package = REPOSITORY / "src/batchlab"
    folders = {
        path.parent.relative_to(package).as_posix() for path in package.rglob("*.py") if asks.search(path.read_text())
    }
    assert folders == {"data/datasets"}
