"""Runs, races and commands on texts and on pairs."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from datasets import Dataset
from safetensors.numpy import load_file
from scipy.stats import spearmanr

import batchlab
from batchlab.cli import main
from batchlab.runs.record import RunRecord
from tests.support import choices_for_classes, write_images
from tests.texts import search_pairs, topic_texts, write_beir, write_csv, write_encoder

pytestmark = pytest.mark.slow
FAST = "optimizer.lr=0.01", "trainer.precision=fp32"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("texts")
    write_csv(home / "topics.csv", ["text", "label"], [*topic_texts(150, 4), ("ba be " * 50, "topic0")])
    write_csv(home / "pairs.csv", ["query", "positive"], search_pairs())
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(600, 6))
    sides = {name: np.c_[shared, 1.5 * rng.normal(size=(600, 10))] for name in ("query", "positive")}
    np.savez(home / "pairs.npz", **sides, negative=rng.normal(size=(600, 2, 16)), source=np.arange(600) % 2)
    return home


@pytest.fixture(scope="module")
def topics(home):
    """A run whose first model is gone."""
    model = "model=text", f"model.name={write_encoder(home / 'model')}"
    data = "dataset=table", f"dataset.path={home}/topics.csv"
    batchlab.train(*data, *model, *FAST, "trainer.steps=60", "loss=supcon", folder=home / "topics")
    shutil.rmtree(home / "model")
    return home / "topics"


@pytest.fixture(scope="module")
def search(home, encoder):
    data = "dataset=pairs", f"dataset.path={home}/pairs.csv"
    batchlab.train(*data, *encoder, *FAST, "trainer.steps=30", "model.query_prompt=query", folder=home / "search")
    return home / "search"


def vector_pairs(home):
    return "dataset=pairs", f"dataset.path={home}/pairs.npz"


def weights(folder):
    return np.concatenate([each.ravel() for _, each in sorted(load_file(folder / "weights.safetensors").items())])


def test_texts_are_learnt_and_the_cut_ones_counted(topics, search):
    for run, metric in ((topics, "map_at_r"), (search, "ndcg_at_10")):
        metrics = RunRecord(run).metrics
        assert metrics.monitor == metric
        assert metrics.validation[metric] > metrics.initial_validation[metric] + 0.05
        assert batchlab.load(run).evaluate()["test"] == metrics.test
    assert [RunRecord(run).metrics.data.truncated for run in (topics, search)] == [1, 0]
    assert (metrics.choices["sampler"], metrics.choices["loss"]) == ("no_duplicates", "infonce")


def test_every_sampler_and_loss_takes_texts(encoder, tmp_path):
    rows = [(text, label, int(label[5:]) % 4) for text, label in topic_texts()]
    table, samplers = (
        write_csv(tmp_path / "a.csv", ["text", "label", "superclass"], rows),
        choices_for_classes("sampler"),
    )
    for number, loss in enumerate(choices_for_classes("loss")):
        words = f"sampler={samplers[number % len(samplers)]}", f"loss={loss}", "batch_size=32", "group_size=2"
        batchlab.train(
            "dataset=table", f"dataset.path={table}", *encoder, *words, "trainer.steps=1", folder=tmp_path / loss
        )
        assert 0 < RunRecord(tmp_path / loss).history["loss"][0] < np.inf, loss


def test_a_string_is_a_text_even_if_a_file_has_that_name(topics, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("ba").write_text("x")
    Path("lines.txt").write_text("ba\n\n# ce ci\n")
    model = batchlab.load(topics)
    assert model.names(["lines.txt", Path("lines.txt")]) == ["lines.txt", "ba", "# ce ci"]
    assert model.embed("ba")[0] == pytest.approx(model.embed(Path("lines.txt"))[0], abs=1e-5)
    assert main(["verify", str(topics), "ba", "BA", "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert (round(answer["score"], 4), answer["notes"]) == (
        1,
        ["ba is taken as a text, and not as a file. Give the text itself."],
    )
    for given, fault in ((" ", "is empty"), (np.zeros(3), "is no text"), (Path("absent"), "There is no file")):
        with pytest.raises(batchlab.UserError, match=fault):
            model.embed(given)


def test_every_command_takes_texts(topics, home, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run, rows = str(topics), [*topic_texts()[:24], ("=ba <b>", "topic0")]
    write_csv(Path("known.csv"), ["text", "label"], rows)
    assert main(["embed", run, "known.csv", "--text", "ba", "--out", "a.npz"]) == 0
    assert np.load("a.npz")["paths"].tolist() == [*(text for text, _ in rows), "ba"]
    assert main(["enroll", run, "known.csv", "--gallery", "a.gallery"]) == 0
    capsys.readouterr()
    assert main(["identify", run, "--gallery", "a.gallery", rows[9][0], "--file", "known.csv", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["results"]
    assert [each["matches"][0]["name"] for each in found] == [rows[9][1], *(label for _, label in rows)]
    assert main(["cluster", run, "known.csv", "--clusters", "3", "--out", "groups.csv"]) == 0
    assert {row["text"] for row in csv.DictReader(Path("groups.csv").read_text().splitlines())} == {
        *(t for t, _ in rows[:24]),
        "'=ba <b>",
    }
    assert main(["audit", run, "dataset.path=known.csv", "--out", "audit"]) == 0
    assert "<blockquote>" in (page := Path("audit/audit.html").read_text())
    assert "<b>" not in page
    write_csv(Path("new.csv"), ["text", "label"], [(text, f"new {name}") for text, name in topic_texts(seed=1)])
    assert main(["calibrate", run, "dataset.path=new.csv", "--out", "calibrated"]) == 0
    assert batchlab.load("calibrated").verify("ba", "ba").same


def test_the_onnx_graph_takes_ids_and_their_mask(topics, tmp_path):
    import onnxruntime
    from tokenizers import Tokenizer

    model, tokenizer = batchlab.load(topics), Tokenizer.from_file(str(topics / "tokenizer.json"))
    model.export(tmp_path / "a.onnx")
    tokenizer.enable_padding()
    encoded = tokenizer.encode_batch(texts := ["ba be bi", "ca", "da de di do du"])
    feed = {"inputs": [each.ids for each in encoded], "inputs_1": [each.attention_mask for each in encoded]}
    assert onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, feed)[0] == pytest.approx(
        model.embed(texts), abs=1e-4
    )


def test_a_model_of_search_prompts_its_queries(search):
    model, (queries, documents) = batchlab.load(search), map(list, zip(*search_pairs(9), strict=True))
    cosines = model.embed(queries, queries=True) @ model.embed(documents).T
    assert model.embed(queries, queries=True) == pytest.approx(model.embed([f"query{q}" for q in queries]), abs=1e-5)
    assert model.verify(queries[0], documents[1]).score == pytest.approx(cosines[0, 1], abs=1e-5)
    assert [each.matches[0].name for each in model.identify(queries, documents)] == [
        documents[n] for n in cosines.argmax(axis=1)
    ]


def test_the_commands_describe_pairs(search, tmp_path, capsys):
    scored = write_csv(tmp_path / "a.csv", ["text1", "text2", "score"], [("a", "b", 1), ("c", "d", 2), ("e", "f", 4)])
    for words, expected in (
        (["evaluate"], "40 queries among 40 documents"),
        (["evaluate", f"dataset.test_path={scored}"], "3 scored pairs"),
        (["calibrate", "--out", str(tmp_path / "new")], "80 items: 40 target"),
    ):
        assert main([words[0], str(search), *words[1:]]) == 0
        assert expected in capsys.readouterr().out


def test_a_run_starts_from_another_without_its_first_model(topics, home, tmp_path):
    data = "dataset=pairs", f"dataset.path={home}/pairs.csv"
    batchlab.train(*data, f"model.weights={topics}", "trainer.steps=0", folder=tmp_path)
    assert batchlab.load(tmp_path).embed("ba ce") == pytest.approx(batchlab.load(topics).embed("ba ce"))


def test_other_data_is_scored_without_the_queries_that_were_trained_on(search, tmp_path):
    rows = search_pairs()
    write_beir(
        tmp_path,
        *({str(n): row[side] for n, row in enumerate(rows)} for side in (1, 0)),
        {"test": [(n, n, 1) for n in range(200)]},
    )
    found = batchlab.load(search).evaluate("dataset=beir", f"dataset.root={tmp_path}")
    trained = RunRecord(search).metrics.data.sizes["train"].items
    assert (found["left_out"]["trained_on"], found["protocol"]["queries"], found["protocol"]["documents"]) == (
        trained,
        200 - trained,
        200,
    )


def test_scored_pairs_are_learnt_and_correlated(encoder, tmp_path):
    rows = search_pairs(300)
    rows = [
        {"sentence1": a, "sentence2": b if n % 2 else f"{b[3:]} a", "score": n % 2 + n % 3 / 9}
        for n, (a, b) in enumerate(rows)
    ]
    found = batchlab.train(
        "dataset=pairs", *encoder, *FAST, "trainer.steps=30", data=Dataset.from_list(rows), folder=tmp_path
    )
    given = {row["sentence1"]: row["score"] for row in rows}
    scored = list(csv.DictReader((tmp_path / "scores.csv").open()))
    expected = spearmanr([float(row["score"]) for row in scored], [given[row["left"]] for row in scored]).statistic
    assert found["test"]["spearman"] == pytest.approx(expected, abs=1e-3)
    assert found["validation"]["spearman"] > found["initial_validation"]["spearman"] + 0.1


@pytest.mark.parametrize("suffix", ["png", "wav"])
def test_pairs_of_files_train(tmp_path, suffix):
    names, rng = [f"{n}.{suffix}" for n in range(60)], np.random.default_rng(0)
    if suffix == "png":
        write_images(tmp_path, names)
        small = "dataset.image_size=8", "model=mlp"
    else:
        for name in names:
            soundfile.write(tmp_path / name, rng.uniform(-0.1, 0.1, 4000), 16000)
        small = "dataset.crop_frames=20", "model=tdnn", "model.width=8"
    table = write_csv(
        tmp_path / "a.csv", ["query", "positive", "negative"], zip(names[:20], names[20:40], names[40:], strict=True)
    )
    words = (
        "dataset=pairs",
        f"dataset.path={table}",
        *small,
        "trainer.steps=6",
        "sampler=neighbors",
        "sampler.embed_first=true",
    )
    found = batchlab.train(*words, folder=tmp_path / "run")
    assert (found["protocol"]["test"]["queries"], found["protocol"]["test"]["documents"]) == (4, 8)
    assert np.ptp(RunRecord(tmp_path / "run").history["loss"]) > 0


def test_pauses_micro_batches_and_ranks_leave_the_result_alone(home, tmp_path):
    words = (
        *vector_pairs(home),
        "sampler=neighbors",
        "trainer.steps=20",
        "trainer.precision=fp32",
        "dataset.validation=none",
    )
    batchlab.train(*words, folder=tmp_path / "whole")
    batchlab.train(*words, "trainer.pause_at=0.5", folder=tmp_path / "paused")
    batchlab.train(*words, folder=tmp_path / "paused")
    assert (weights(tmp_path / "paused") == weights(tmp_path / "whole")).all()
    batchlab.train(*words, "trainer.micro_batch_size=50", folder=tmp_path / "micro")
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--nproc-per-node=2",
        "-m",
        "batchlab",
        "train",
    ]
    subprocess.run([*launch, *words, f"hydra.run.dir={tmp_path}/ranks"], check=True, capture_output=True)
    for name in ("micro", "ranks"):
        assert weights(tmp_path / name) == pytest.approx(weights(tmp_path / "whole"), abs=1e-3)


@pytest.mark.parametrize(
    ("word", "fault"),
    [
        ("sampler=meta", "needs classes, and this data has pairs .* Use sampler=no_duplicates"),
        ("loss=arcface", "Use loss=infonce"),
        ("loss=cosent", "needs scored pairs"),
        ("group_size=4", "is for data with classes"),
        ("dataset.cv_folds=3", "dataset.cv_folds=3 is for data with classes"),
        ("evaluation.as_norm=5", "is for data with classes"),
        ("model=text", "does not take vectors"),
    ],
)
def test_what_needs_classes_says_so(home, encoder, tmp_path, word, fault):
    with pytest.raises(batchlab.UserError, match=fault):
        batchlab.train(*vector_pairs(home), *(encoder if word == "model=text" else [word]), folder=tmp_path)


def test_sources_get_the_weights_that_are_typed(home, tmp_path):
    words = "sampler=no_duplicates", "+sampler.source_weights={0:1,1:0}", "trainer.steps=30"
    found = batchlab.train(*vector_pairs(home), *words, folder=tmp_path)
    assert 0.4 < found["diagnostics"]["items_seen"] < 0.6


def test_a_race_on_pairs_sets_neighbors_against_the_default(home, tmp_path):
    words = *vector_pairs(home), "trainer.steps=20", "hydra/launcher=basic"
    (verdict,) = batchlab.race(*words, margin=0.5, folder=tmp_path)["comparisons"]
    raced = {*verdict["candidates"], *verdict["ruled_out"]}
    assert (verdict["metric"], verdict["model"]) == ("ndcg_at_10", "best")
    assert len(raced) == 3
    assert any("neighbors" in label for label in raced)
    assert "queries" in (tmp_path / "report.md").read_text()


def test_a_users_own_file_is_never_passed_over_for_a_new_choice(home, tmp_path, capsys):
    (tmp_path / "loss").mkdir()
    (tmp_path / "loss/infonce.yaml").write_text("_target_: mine.InfoNCE\n")
    words = *vector_pairs(home), "loss=infonce", f"hydra.run.dir={tmp_path}/run"
    assert main(["train", "--config-dir", str(tmp_path), *words]) == 2
    assert "infonce.yaml. Rename that file." in capsys.readouterr().err
