import numpy as np
import pytest
import torch
from scipy.io import wavfile
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import cosine_similarity

from batchlab.compute.devices import Compute
from batchlab.data import audio_folder, in_memory
from batchlab.data.corpus import Trials
from batchlab.data.loader import Loader
from batchlab.evaluation import scoring
from batchlab.evaluation.embedding import Embedder
from batchlab.evaluation.evaluator import Evaluator
from batchlab.evaluation.scoring import pair_scores
from batchlab.models import SmallTDNN
from tests.support import evaluation_settings

LABELS = np.arange(36) // 3


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@pytest.mark.parametrize("as_norm", [None, 4])
@pytest.mark.parametrize("subtract_mean", [False, True])
@pytest.mark.parametrize("crops", [None, 3])
def test_scores_follow_their_formulas(crops, subtract_mean, as_norm, monkeypatch):
    monkeypatch.setattr(scoring, "VECTORS_AT_A_TIME", 7)
    monkeypatch.setattr(scoring, "TILE_SCORES", 50)
    rng = np.random.default_rng(0)
    vectors = rng.normal(1, 1, (36, crops or 1, 5))
    everything = in_memory(np.zeros(36), LABELS).items
    train, test = everything.subset(LABELS >= 4), everything.subset(LABELS < 4)
    left, right = np.triu_indices(12, 1)
    trials = Trials(np.arange(12).astype(str), left, right, LABELS[left] == LABELS[right])
    settings = evaluation_settings(crops=crops, subtract_mean=subtract_mean, as_norm=as_norm)
    found = Evaluator(test, settings, train=train, trials=trials).measure(
        lambda items: torch.from_numpy(vectors[items.indices]).float().squeeze(1)
    )

    centred = unit(vectors - subtract_mean * vectors[12:].mean(axis=(0, 1)))
    cohort = unit(unit(centred[12:].mean(axis=1)).reshape(8, 3, 5).mean(axis=1))

    def score(a, b):
        return -cdist(a, b).mean() if crops else float(a[0] @ b[0])

    def standard(value, item):
        nearest = sorted(score(centred[item], other[None]) for other in cohort)[-4:]
        return (value - np.mean(nearest)) / np.std(nearest) if as_norm else value

    raw = [(score(centred[a], centred[b]), a, b) for a, b in zip(left, right, strict=True)]
    assert found.scores == pytest.approx([(standard(s, a) + standard(s, b)) / 2 for s, a, b in raw], rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("crops", [None, 10])
def test_clips_in_batches_get_the_embeddings_of_one_at_a_time_and_none_is_embedded_twice(tmp_path, crops):
    rng, lengths = np.random.default_rng(0), [100, 5000, 5040, 9000, 9000, 7001, 5000]
    clips = [rng.integers(-9000, 9000, length, np.int16) for length in lengths]
    (tmp_path / "anna").mkdir()
    for number, clip in enumerate(clips):
        wavfile.write(tmp_path / f"anna/{number}.wav", 16000, clip)
    model, passes = SmallTDNN(width=8).eval(), []

    def alone(clip):
        length = 5040 if crops else max(len(clip), 3440)
        clip = np.pad(clip, (0, max(0, length - len(clip))), "wrap") / np.float32(32768)
        starts = np.linspace(0, len(clip) - length, crops or 1).astype(int)
        return model(torch.from_numpy(np.stack([clip[start : start + length] for start in starts]))).squeeze(0)

    expected = torch.stack([alone(clip) for clip in clips])
    model.register_forward_hook(lambda _, inputs, __: passes.append(len(inputs[0])))
    found = Embedder(
        model, Loader(workers=1), Compute.choose("cpu"), evaluation_settings(batch_size=6, crops=crops, crop_frames=30)
    )(audio_folder(tmp_path).items)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    assert sum(passes) == (4 + 3 * 10 if crops else 7)
    assert max(passes) == (4 if crops else 2)


@pytest.mark.parametrize("count", [10, 5000])
def test_a_few_pairs_and_many_get_their_cosines(count):
    rng = np.random.default_rng(0)
    vectors, (left, right) = rng.normal(size=(100, 7)).astype(np.float32), rng.integers(100, size=(2, count))
    expected = cosine_similarity(vectors)[left, right]
    assert pair_scores(torch.from_numpy(vectors), left, right) == pytest.approx(expected, abs=1e-6)
