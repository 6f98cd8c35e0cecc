"""What holds for every sampler, on random label sets."""

import json
import pickle
import random
import tracemalloc
from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from batchlab.samplers import MetaSampler
from tests.samplers.cases import ADAPTIVE, CLASSES, GROUPED, Case, cases

pytestmark = pytest.mark.parametrize("name", CLASSES)


def roomy(name, labels=None):
    """A case large enough that two shuffles never agree by chance."""
    labels = np.random.default_rng(0).permutation(np.arange(480) % 24).tolist() if labels is None else labels
    options = {"perfect": {"classes_per_batch": 4}}.get(name, {})
    if name in GROUPED and name != "perfect":
        options = {"samples_per_class": 2} | ({"clusters": 4} if name == "clustered" else {})
    parents = [int(label) % 4 for label in labels] if name == "hierarchical" else None
    return Case(name, labels, 16, 2, options, parents)


def test_the_length_is_exact_and_batches_are_full_lists_of_ints(name, any_block_size):
    for case in cases(name):
        sampler = case.build()
        length = len(sampler)
        for _ in range(2):
            epoch = list(sampler)
            assert len(epoch) == length > 0
            assert all(type(batch) is list and len(batch) == case.batch_size for batch in epoch)
            assert all(type(item) is int and 0 <= item < len(case.labels) for batch in epoch for item in batch)


def test_the_form_of_the_labels_does_not_matter(name):
    case = roomy(name)
    table = np.array(case.labels if case.parents is None else [case.labels, case.parents]).T
    forms = [
        table,
        table.astype(np.uint8),
        table.astype(np.float32),
        table * 10**15 - 7,
        torch.from_numpy(table),
        torch.from_numpy(table).bfloat16(),
        np.char.zfill(table.astype(str), 2).tolist(),
        table.astype(object),
    ]
    for labels in forms:
        assert list(case.primed(CLASSES[name](labels, 16, **case.options))) == list(case.build())


def test_num_batches_cuts_a_pass_short_or_chains_fresh_ones(name, any_block_size):
    for case in cases(name, 15):
        whole = list(case.build())
        for length in (1, max(1, len(whole) - 1), 2 * len(whole) + 1):
            sampler = case.build(num_batches=length)
            epoch = list(sampler)
            assert len(sampler) == len(epoch) == length
            # The cut shortens an adaptive sampler's last window, whose groups are then dealt out differently.
            cut = length % sampler.refresh_every if name in ADAPTIVE and length < len(whole) else 0
            assert epoch[: min(len(whole), length - cut)] == whole[: length - cut]
    length = len(roomy(name).build())
    chained = list(roomy(name).build(num_batches=2 * length))
    assert (chained[:length] == chained[length:]) == (name == "sequential")


def test_an_epoch_is_a_pure_function_and_leaves_global_state_alone(name):
    def global_state():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    for case in cases(name, 10):
        epochs = []
        for noise in (1, 2):
            random.seed(noise), np.random.seed(noise), torch.manual_seed(noise)
            before = global_state()
            sampler = case.build()
            for _ in range(noise):
                list(sampler)
            sampler.set_epoch(5)
            epochs.append(list(sampler))
            assert global_state() == before
        assert epochs[0] == epochs[1]


def test_no_two_seeds_or_epochs_share_a_stream(name):
    seen = set()
    for seed in range(4):
        sampler = roomy(name).build(seed=seed)
        seen |= {str(list(sampler)) for _ in range(4)}
    assert len(seen) == (1 if name == "sequential" else 16)


def test_a_pass_claims_its_epoch_at_its_first_next(name):
    reference, sampler = roomy(name).build(), roomy(name).build()
    epochs = [list(reference) for _ in range(4)]
    iter(sampler), iter(sampler)
    abandoned = iter(sampler)
    assert next(abandoned) == epochs[0][0]
    assert list(sampler) == epochs[1]
    early = iter(sampler)
    sampler.set_epoch(3)
    assert list(early) == epochs[3]
    assert list(abandoned) == epochs[0][1:]
    sampler.set_epoch(3)
    assert list(sampler) == epochs[3]


@pytest.mark.parametrize("chained", [False, True])
@pytest.mark.slow
def test_it_resumes_at_every_position(name, chained, any_block_size):
    # The work grows with the square of an epoch's length, so only short passes are chained, and long ones are cut.
    chosen = list(
        islice((case for case in cases(name) if 2 <= len(case.build()) <= 8), 3) if chained else cases(name, 5)
    )
    assert len(chosen) >= 3
    for case in chosen:
        length = len(case.build())
        if chained or length > 12:
            case.options["num_batches"] = 2 * length + 1 if chained else 12
        reference, sampler = case.build(), case.build()
        first, second, third = (list(reference) for _ in range(3))
        states = [sampler.state_dict(), *(sampler.state_dict() for _ in sampler)]
        for position, state in enumerate(states):
            assert sampler.state_dict(consumed=position)["batch"] == position % len(first)
            resumed = case.build()
            resumed.load_state_dict(json.loads(json.dumps(state)))
            resumed.set_epoch(state["epoch"])
            expected = [first[position:], second] if position < len(first) else [second, third]
            assert [list(resumed), list(resumed)] == expected
            assert len(resumed) == len(first)


def test_a_resumed_pass_resumes_again_and_another_epoch_starts_afresh(name):
    reference, first, second, third = (roomy(name).build() for _ in range(4))
    epochs = [list(reference) for _ in range(2)]
    list(islice(first, 3))
    second.load_state_dict(first.state_dict())
    assert second.state_dict() == first.state_dict()
    list(islice(second, 6))
    third.load_state_dict(second.state_dict(consumed=2))
    assert list(third) == epochs[0][5:]
    third.load_state_dict(first.state_dict())
    third.set_epoch(1)
    assert list(third) == epochs[1]


def test_set_step_starts_anywhere(name):
    reference, sampler = roomy(name).build(), roomy(name).build()
    length, stream = len(reference), [batch for _ in range(3) for batch in reference]
    for step in (length + 3, 0, length - 1, length):
        sampler.set_step(step)
        assert [*sampler, *sampler] == stream[step : (step // length + 2) * length]


def test_a_state_of_other_labels_or_options_is_refused(name):
    case = roomy(name)
    state = case.build().state_dict()
    others = {
        "labels was": roomy(name, case.labels[::-1]).build(),
        "labels was '480": roomy(name, [label + 100 for label in case.labels]).build(),
        "seed was 0 and is 1": case.build(seed=1),
        "batch_size was 16 and is 32": case.build(batch_size=32),
        "num_batches was None and is 3": case.build(num_batches=3),
        "sampler was": roomy("random").build() if name == "meta" else MetaSampler(case.labels, 16),
    }
    own = {
        "imbalanced": {"power": 0.5, "oversample_mul": 2, "weights": [1] * 480},
        "perfect": {"classes_per_batch": 8, "shuffle": False, "classes": list(range(9)), "drop_last": False},
        "m_per_class": {"samples_per_class": 4, "small_classes": "drop"},
        "distinct": {"samples_per_class": 4, "small_classes": "repeat"},
        "hierarchical": {"samples_per_class": 4, "batches_per_super_tuple": 1, "super_classes_per_batch": 1},
        "meta": {"samples_per_class": 4, "max_per_class": 6},
        "hard": {"samples_per_class": 4, "hard_share": 0.25, "refresh_every": 3},
        "graph": {"samples_per_class": 4, "refresh_every": 3},
        "priority": {"samples_per_class": 4, "power": 2, "floor": 0.5, "refresh_every": 3},
        "clustered": {"clusters": 3, "cluster_every": 3},
        "balanced": {"drop_last": False},
    }.get(name, {"drop_last": False, "indices": list(range(99))})
    others |= {f"{option} was": case.build(**{option: value}) for option, value in own.items()}
    if name in (*GROUPED, "distinct"):
        others["recordings was None"] = spread = case.build(recordings=np.arange(480) % 5)
        with pytest.raises(ValueError, match="recordings was '480"):
            case.build().load_state_dict(spread.state_dict())
    for difference, other in others.items():
        with pytest.raises(ValueError, match=difference):
            other.load_state_dict(state)
    with pytest.raises(ValueError, match="format 2"):
        case.build().load_state_dict(state | {"format": 2})
    with pytest.raises(ValueError, match="at most consumed=0"):
        case.build().state_dict(consumed=1)


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_ranks_get_equal_slices_of_the_one_batch_with_groups_whole(name, ranks):
    for case in cases(name, 20, ranks):
        whole = list(case.build())
        slices = [list(case.build(rank=rank, world_size=ranks)) for rank in range(ranks)]
        assert len(case.build(rank=ranks - 1, world_size=ranks)) == len(whole)
        for batch, *parts in zip(whole, *slices, strict=True):
            assert [item for part in parts for item in part] == batch
            for part in parts:
                assert len(part) * ranks == len(batch)
                if name == "perfect":
                    assert Counter(case.classes_of(part) * ranks) == Counter(case.classes_of(batch))
                elif name in GROUPED:
                    assert len(part) % case.group == 0
                    assert all(len(set(case.classes_of(group))) == 1 for group in case.groups_of(part))


def test_a_state_moves_to_another_world_size(name):
    case = roomy(name)
    sampler, moved = case.build(rank=3, world_size=4), case.build(rank=1, world_size=2)
    list(islice(sampler, 5))
    moved.load_state_dict(sampler.state_dict())
    assert list(moved) == [batch[8:] for batch in list(case.build())[5:]]


def test_batches_that_ranks_cannot_share_are_refused(name):
    with pytest.raises(ValueError, match=r"batch_size=16 is not a multiple.*3 ranks.*Use batch_size=(\d+)") as error:
        roomy(name).build(rank=0, world_size=3)
    advised = int(str(error.value).rpartition("=")[2].rstrip("."))
    assert len(next(iter(roomy(name).build(rank=0, world_size=3, batch_size=advised)))) * 3 == advised


@pytest.mark.parametrize("workers", [0, 2])
def test_through_a_dataloader_that_prefetches(name, workers):
    case = roomy(name)
    reference, sampler = case.build(), case.build()
    epochs = [list(reference) for _ in range(3)]
    loader = DataLoader(range(480), batch_sampler=sampler, num_workers=workers, persistent_workers=workers > 0)
    assert len(loader) == len(epochs[0])
    assert [batch.tolist() for batch in loader] == epochs[0]
    assert [batch.tolist() for batch in islice(loader, 4)] == epochs[1][:4]
    sampler.load_state_dict(sampler.state_dict(consumed=4))
    assert [batch.tolist() for batch in loader] == epochs[1][4:]
    assert [batch.tolist() for batch in loader] == epochs[2]


def test_memory_does_not_follow_the_length_of_the_epoch(name):
    sampler = roomy(name).build(num_batches=10**15)
    tracemalloc.start()
    assert len(list(islice(sampler, 100))) == 100
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_it_survives_pickling_in_mid_pass(name):
    sampler = roomy(name).build()
    next(iter(sampler))
    assert list(pickle.loads(pickle.dumps(sampler))) == list(sampler)
