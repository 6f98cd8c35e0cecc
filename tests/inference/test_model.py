import csv
import json
import random
import shutil
import warnings

import numpy as np
import pytest
import soundfile
import torch
from PIL import Image

import batchlab
from batchlab.data import in_memory
from batchlab.data.splits import split_corpus
from tests.support import metrics

pytestmark = pytest.mark.filterwarnings("ignore:The data that thresholds were fitted on is too small")


@pytest.mark.parametrize("kind", ["faces", "drawings", "voices", "cropped voices"])
def test_three_files_of_a_run_give_the_scores_of_its_own_evaluation(run_of, files, tmp_path, kind):
    for name in ("model.json", "weights.safetensors", "calibration.safetensors"):
        shutil.copy(run_of(kind) / name, tmp_path)
    model, suffix = batchlab.load(tmp_path), "wav" if "voices" in kind else "jpg"
    with (run_of(kind) / "scores.csv").open() as file:
        trials = list(csv.DictReader(file))
    assert len({round(float(trial["score"]), 3) for trial in trials}) >= 7
    for trial in trials:
        a, b = (files / f"{trial[side]}.{suffix}" for side in ("left", "right"))
        scores = model.verify(a, b).score, model.identify(a, {"b": b})[0].matches[0].score
        assert scores == pytest.approx([float(trial["score"])] * 2, abs=1e-4, rel=1e-3)


def test_embeddings_have_length_1_and_their_product_is_the_score(faces, files):
    embeddings = faces.embed([files / "p1", str(files / "p0/2.jpg")])
    assert faces.names([files / "p1", files / "p0/2.jpg"]) == [
        *map(str, sorted(files.glob("p1/*.jpg"))),
        f"{files}/p0/2.jpg",
    ]
    assert (embeddings.shape, embeddings.dtype) == ((5, 128), np.float32)
    assert np.linalg.norm(embeddings, axis=1) == pytest.approx(1)
    score = faces.verify(files / "p1/3.jpg", files / "p0/2.jpg").score
    assert embeddings[3] @ embeddings[4] == pytest.approx(score, abs=1e-5)


def test_pictures_and_waves_in_memory_give_what_their_files_do(faces, run_of, files, tmp_path):
    picture, turned = Image.open(files / "p0/0.jpg"), Image.Exif()
    turned[0x0112] = 6
    picture.rotate(90, expand=True).save(tmp_path / "turned.png", exif=turned)
    array = np.array(picture)
    forms = [
        picture,
        Image.open(tmp_path / "turned.png"),
        array,
        torch.tensor(array).permute(2, 0, 1) / 255,
        array[None],
    ]
    assert faces.embed(forms) == pytest.approx(faces.embed(tmp_path / "turned.png").repeat(5, axis=0), abs=1e-5)

    voices, clip = batchlab.load(run_of("voices")), files / "p0/1.wav"
    waves = [soundfile.read(clip, dtype=dtype)[0] for dtype in ("float64", "int16")]
    assert voices.embed(waves) == pytest.approx(voices.embed([clip, clip]), abs=1e-5)
    with pytest.raises(ValueError, match="not a waveform"):
        voices.embed(np.zeros((4000, 2)))


def test_the_threshold_is_where_the_validation_datas_rates_are_equal(faces, run_of, files):
    found, eer = faces.verify(files / "p0/0.jpg", files / "p0/0.jpg"), metrics(run_of("faces"))["validation"]["eer"]
    assert 0 < eer < 0.4
    assert (found.false_accept_rate, found.miss_rate) == pytest.approx((eer, eer), abs=1 / 36)
    assert (found.same, faces.verify(files / "p0/0.jpg", files / "p0/1.jpg", threshold=0.9999).same) == (True, False)


def test_a_false_accept_rate_is_read_off_the_validation_pairs_or_errs_toward_rejecting(faces, files):
    pair = files / "p0/0.jpg", files / "p1/0.jpg"
    assert faces.verify(*pair, far=0.7).false_accept_rate == pytest.approx(0.7, abs=1 / 240)
    with pytest.warns(UserWarning, match="too small .* 240 impostor pairs among 6 classes.* 1,000 among about 46"):
        found = faces.verify(*pair, far=0.01)
    assert (found.false_accept_rate, found.threshold < 1) == (0, True)


def test_known_vectors_are_named_and_strangers_are_unknown(vectors, tmp_path):
    batchlab.train(
        *vectors, "trainer.steps=100", "dataset.test=0.05", "dataset.validation=0.4", folder=tmp_path / "run"
    )
    model, data = batchlab.load(tmp_path / "run"), np.load(vectors[1].partition("=")[2])
    x, y, enrolled = data["x"], data["y"], (data["y"] < 5) & (np.arange(720) % 12 < 4)
    np.savez(tmp_path / "gallery.npz", x=x[enrolled], y=y[enrolled])
    found = model.identify(x[~enrolled], tmp_path / "gallery.npz", top=3, far=0.2)
    names, known = np.array([str(answer.name) for answer in found]), y[~enrolled] < 5
    assert (names[known] == y[~enrolled][known].astype(str)).mean() > 0.6
    assert (names[~known] == "None").mean() > 0.8

    best = (model.embed(x[~enrolled][0]) @ model.embed(x[enrolled]).T).reshape(5, 4).max(axis=1)
    expected = [(str(name), pytest.approx(best[name], abs=1e-5)) for name in np.argsort(-best)[:3]]
    assert [(match.name, match.score) for match in found[0].matches] == expected


def test_a_gallery_has_a_folder_or_a_file_for_each_name(faces, files, tmp_path):
    shutil.copytree(files / "p0", tmp_path / "staff/Anna/2019")
    shutil.copy(files / "p1/0.jpg", tmp_path / "staff/Ben Hur.jpg")
    for gallery in (tmp_path / "staff", shutil.make_archive(tmp_path / "staff", "zip", tmp_path, "staff")):
        found = faces.identify([files / "p0/2.jpg", files / "p1/0.jpg"], gallery)
        assert [(answer.name, len(answer.matches)) for answer in found] == [("Anna", 2), ("Ben Hur", 2)]
        assert found[0].matches[0].item == f"{gallery}/Anna/2019/2.jpg"
    shutil.copytree(files / "p0", tmp_path / "one/Anna")
    assert (
        faces.identify(files / "p0/2.jpg", shutil.make_archive(tmp_path / "one", "zip", tmp_path, "one"))[0].name
        == "Anna"
    )


def test_a_gallery_whose_names_may_be_further_down_is_not_misread_in_silence(faces, files, tmp_path):
    shutil.copytree(files / "p0", tmp_path / "train/Anna")
    with pytest.warns(UserWarning, match="so train/Anna/0.jpg is train"):
        faces.identify(files / "p0/2.jpg", tmp_path)
    shutil.copytree(files / "p0", tmp_path / "test/Anna")
    with pytest.raises(ValueError, match="splits and not names"):
        faces.identify(files / "p0/2.jpg", tmp_path)


def test_with_one_validation_item_a_class_the_threshold_comes_from_its_pairs_with_training_items(tmp_path):
    y = np.arange(30) % 5
    data = in_memory(x := np.random.default_rng(0).normal(size=(30, 5)) + 2 * np.eye(5)[y], y)
    batchlab.train("trainer.steps=3", "evaluation.subtract_mean=true", data=data, folder=tmp_path)
    model, splits = batchlab.load(tmp_path), split_corpus(data)
    found, held, trained = model.verify(x[0], x[1]), splits.validation.indices, splits.train.indices
    accepted, same = model.embed(x[held]) @ model.embed(x[trained]).T >= found.threshold, y[held, None] == y[trained]
    assert (len(held), found.false_accept_rate, found.miss_rate) == pytest.approx(
        (5, accepted[~same].mean(), 1 - accepted[same].mean())
    )
    assert found.false_accept_rate == pytest.approx(found.miss_rate, abs=1 / same.sum())


@pytest.mark.parametrize(("trained", "given"), [(np.uint8, np.float32), (np.float32, np.uint8)])
def test_pictures_on_another_scale_than_the_training_arrays_are_refused(tmp_path, trained, given):
    x = np.random.default_rng(0).integers(256, size=(30, 8, 8))
    batchlab.train(
        "trainer.steps=0", "model=mlp", data=in_memory(x.astype(trained), np.arange(30) % 3), folder=tmp_path
    )
    model = batchlab.load(tmp_path)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.embed(x.astype(trained))
    with pytest.raises(batchlab.UserError, match="trained on values up to"):
        model.embed([x[0].astype(trained), x[1].astype(given)])
    with pytest.raises(batchlab.UserError, match="trained on values up to"):
        model.evaluate(data=in_memory(x.astype(given), np.arange(30) % 3))


def test_a_run_without_validation_judges_nothing_unless_it_is_given_a_threshold(vectors, tmp_path):
    batchlab.train(*vectors, "trainer.steps=0", "dataset.validation=none", folder=tmp_path)
    model, x = batchlab.load(tmp_path), np.ones(24)
    with pytest.warns(UserWarning, match="no validation pairs"):
        assert model.verify(x, x).same is None
    with pytest.raises(ValueError, match="no validation pairs"):
        model.verify(x, x, far=0.1)
    assert model.verify(list(x.astype(np.float32)), x.tolist(), threshold=0.9).same


def test_the_global_generators_are_left_as_they_were(run_of, files):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    run, before = run_of("drawings"), states()
    batchlab.load(run).embed(files / "p0")
    assert states() == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda faces, _, files: faces.embed("nowhere.jpg"), "does not exist"),
        (lambda faces, _, files: faces.embed(files / "p0/0.wav"), "can't be read as an image"),
        (lambda faces, _, files: faces.embed(""), "path is empty"),
        (lambda faces, _, files: faces.embed(np.array("nowhere.jpg")), "does not exist"),
        (lambda faces, _, files: faces.embed(np.zeros((1, 7, 9, 9))), "1 to 4 channels"),
        (lambda faces, _, files: faces.embed([]), "nothing to embed"),
        (lambda faces, _, files: faces.embed(None), "NoneType can't be embedded"),
        (lambda faces, _, files: faces.embed(np.full((9, 9, 3), 200.0)), "from 0 to 1"),
        (lambda faces, _, files: faces.embed(np.zeros(9)), "not a picture"),
        (lambda faces, _, files: faces.verify(files / "p0", files / "p1/0.jpg"), "one item on each side"),
        (lambda faces, _, files: faces.verify("a", "b", far=5), "far=0.001"),
        (lambda faces, _, files: faces.verify("a", "b", far=0.1, threshold=0.5), "Give one"),
        (lambda faces, _, files: faces.identify(files / "p0", {}), "gallery must be"),
        (lambda _, run, files: batchlab.load(run).embed(np.zeros((2, 23))), r"shape \[23\].*\[24\]"),
        (lambda _, run, files: batchlab.load(run).embed(np.full(24, np.nan)), "item 0 holds NaN"),
        (lambda _, run, files: batchlab.load(run).embed(files / "p0/0.jpg"), "no files but arrays"),
        (lambda _, run, files: batchlab.load(files), "not the folder of a run"),
    ],
)
def test_mistakes_are_named(faces, vector_run, files, call, message):
    with pytest.raises(batchlab.UserError, match=message):
        call(faces, vector_run, files)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("weights.safetensors", lambda content: content[:-1] + bytes([content[-1] ^ 1]), "weights.safetensors is cor"),
        ("model.json", lambda content: content[:50], "can't be used"),
        ("model.json", lambda content: content.replace(b'"format": 1', b'"format": 2'), "upgrade batchlab"),
        ("model.json", None, "Finish the run: batchlab resume"),
    ],
)
def test_a_corrupt_or_unfinished_folder_is_named(vector_run, tmp_path, name, change, message):
    path = shutil.copytree(vector_run, tmp_path / "run") / name
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(batchlab.UserError, match=message):
        batchlab.load(path.parent)


@pytest.mark.parametrize("place", ["model", "transform"])
def test_a_folder_that_names_other_code_is_not_loaded_without_trust(vector_run, tmp_path, place):
    path = shutil.copytree(vector_run, tmp_path / "run") / "model.json"
    card, foreign = json.loads(path.read_text()), {"_target_": "os.mkdir", "path": str(tmp_path / "ran")}
    (card if place == "model" else card["inputs"])[place] = foreign
    path.write_text(json.dumps(card))
    with pytest.raises(batchlab.UserError, match=r"os\.mkdir.*--trust"):
        batchlab.load(path.parent)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("wave", [np.arange(8000) % 3, 3000 + np.arange(8000) % 3, 9000 * np.sin(np.arange(192))])
def test_silence_and_a_clip_of_12_ms_get_no_answer(run_of, files, tmp_path, wave):
    model, good, bad = batchlab.load(run_of("voices")), files / "p0/0.wav", tmp_path / "quiet.wav"
    soundfile.write(bad, np.int16(wave), 16000)
    for ask in (model.verify, lambda a, b: model.identify(a, {"anna": b}), lambda *both: model.embed(both)):
        with pytest.raises(batchlab.UserError, match=r"only silence, or less than 0.1 s .*quiet\.wav"):
            ask(good, bad)


def test_a_long_clip_is_embedded_in_pieces(run_of, monkeypatch):
    model, lengths = batchlab.load(run_of("voices")), []
    wave = np.random.default_rng(0).uniform(-0.3, 0.3, 200 * 16000).astype(np.float32) * np.linspace(0, 1, 200 * 16000)
    with torch.no_grad():
        mean = model._run.network(torch.from_numpy(wave).float().view(4, -1)).mean(dim=0)
    model._run.network.register_forward_pre_hook(lambda _, inputs: lengths.append(inputs[0].shape[1]))
    assert model.embed(wave)[0] == pytest.approx((mean / mean.norm()).numpy(), abs=1e-3)
    assert set(lengths) == {50 * 16000}


@pytest.mark.parametrize("value", [float("nan"), 1e30])
def test_embeddings_that_would_give_nan_scores_are_an_error(vector_run, value):
    model = batchlab.load(vector_run)
    model._run.network.head.change[-1].bias.data.fill_(value)
    with pytest.raises(batchlab.UserError, match="scores would be NaN"):
        model.verify(np.zeros(24), np.ones(24))
    with pytest.raises(batchlab.UserError, match="scores would be NaN"):
        model.evaluate()
