"""The samplers of pairs, alone and in the trainer of sentence-transformers."""

import json
from collections import Counter
from itertools import islice

import numpy as np
import pytest

from batchlab import UserError
from batchlab.samplers import (
    DistinctSampler,
    HardClassSampler,
    NeighborSampler,
    NoDuplicatesSampler,
    SentenceTransformersSampler,
    neighbor_pairs,
)
from tests.texts import search_pairs, topic_texts, write_encoder

RNG = np.random.default_rng(0)
QUERIES, POSITIVES, SOURCES = (
    RNG.integers(400, size=960),
    RNG.integers(400, size=960),
    np.repeat(["a", "b"], [640, 320]),
)
TOPICS = RNG.permutation(960) % 60
VECTORS = RNG.normal(size=(60, 200))[TOPICS] + 0.3 * RNG.normal(size=(960, 200))
BOTH = pytest.mark.parametrize("kind", [NoDuplicatesSampler, NeighborSampler])


def build(kind, **options):
    sampler = kind(QUERIES, 16, **{"positives": POSITIVES, "sources": SOURCES} | options)
    if kind is NeighborSampler:
        sampler.observe_all(VECTORS)
    return sampler


def share_of_one_topic(batches):
    same = TOPICS[np.array(batches)]
    return ((same[:, :, None] == same[:, None]).sum() - same.size) / (same.size * 15)


@BOTH
def test_an_epoch_has_every_pair_once_in_batches_of_one_source_without_duplicates(kind):
    batches = list(sampler := build(kind))
    assert (len(sampler), sorted(np.ravel(batches))) == (60, list(range(960)))
    assert all(len(set(SOURCES[batch])) == 1 for batch in batches)
    repeating = [batch for batch in batches if min(len(set(QUERIES[batch])), len(set(POSITIVES[batch]))) < 16]
    assert len(repeating) <= 2  # The last of each source takes what is left.
    assert batches == list(build(kind)) != list(sampler)


@BOTH
def test_ranks_slice_the_same_batches(kind):
    halves = [list(build(kind, rank=rank, world_size=2)) for rank in range(2)]
    assert [first + second for first, second in zip(*halves, strict=True)] == list(build(kind))


@BOTH
def test_sources_follow_their_weights(kind):
    batches = list(build(kind, source_weights={"a": 1, "b": 3}))
    assert Counter(SOURCES[batch[0]] for batch in batches) == {"a": 15, "b": 45}
    for weights, fault in (
        ({"a": 1}, "lacks the sources b"),
        ({"a": 1, "b": 1, "c": 1}, "has c"),
        ({"a": 0, "b": 0}, "all 0"),
    ):
        with pytest.raises(UserError, match=fault):
            build(kind, source_weights=weights)


@BOTH
def test_one_positive_for_all_and_a_small_source_still_fill_their_batches(kind):
    batches = list(build(kind, positives=np.zeros(960), sources=np.arange(960) < 5))
    assert {len(batch) for batch in batches} == {16}
    assert [set(batch) for batch in batches if batch[0] < 5] == [set(range(5))]


@pytest.mark.parametrize("cell", [4096, 200])
def test_neighbors_meet_from_the_second_epoch_on(monkeypatch, cell):
    monkeypatch.setattr(neighbor_pairs, "CELL", cell)
    sampler, first = NeighborSampler(np.arange(960), 16, cluster_size=8), []
    for batch in sampler:
        first.append(batch)
        sampler.observe(batch, VECTORS[batch])
    assert first == list(NoDuplicatesSampler(np.arange(960), 16))
    second = list(sampler)
    assert sorted(np.ravel(second)) == list(range(960))
    assert share_of_one_topic(first) < 0.03 < 0.36 < share_of_one_topic(second)  # Pure clusters give 7 / 15.


@pytest.mark.parametrize("stop", [0, 25, 60, 85])
def test_neighbors_resume_from_a_state_in_json(stop):
    def steps(sampler, count):
        drawn = islice((batch for _ in range(4) for batch in sampler), count)
        return [sampler.observe(batch, VECTORS[batch] + batch[0] % 3) or batch for batch in drawn]

    whole, first, second = (NeighborSampler(QUERIES, 16, positives=POSITIVES) for _ in range(3))
    before = steps(first, stop)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert before + steps(second, 150 - stop) == steps(whole, 150)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [DistinctSampler, HardClassSampler, NoDuplicatesSampler, NeighborSampler])
def test_the_trainer_of_sentence_transformers_takes_our_batches(tmp_path, kind):
    import sentence_transformers as st
    from datasets import Dataset
    from sentence_transformers.sentence_transformer import losses

    model, seen = st.SentenceTransformer(str(write_encoder(tmp_path / "model")), device="cpu"), []
    if of_pairs := issubclass(kind, NoDuplicatesSampler):
        data = Dataset.from_list([{"anchor": a, "positive": b} for a, b in search_pairs(32) * 2])
        loss = losses.MultipleNegativesRankingLoss(model)
    else:
        data = Dataset.from_list([{"text": text, "label": int(name[5:])} for text, name in topic_texts(16, 4)])
        loss = losses.BatchAllTripletLoss(model)
    loss.register_forward_pre_hook(lambda _, given: seen.append(given[0][0]["input_ids"] if of_pairs else given[1]))
    arguments = st.SentenceTransformerTrainingArguments(
        str(tmp_path / "out"),
        num_train_epochs=2,
        per_device_train_batch_size=8,
        batch_sampler=SentenceTransformersSampler(kind, model),
        report_to="none",
        disable_tqdm=True,
        use_cpu=True,
    )
    st.SentenceTransformerTrainer(model, arguments, data, loss=loss).train()
    distinct = [len(batch.unique(dim=0)) for batch in seen]
    assert len(seen) == 16
    assert sorted(distinct)[2 * of_pairs :] == [8 if of_pairs else 4] * (16 - 2 * of_pairs)
    assert any(a.shape != b.shape or (a != b).any() for a, b in zip(seen[:8], seen[8:], strict=True))
