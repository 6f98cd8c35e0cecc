import json
import re
import shlex

import numpy as np
import pytest

import batchlab
from batchlab.comparison.caveats import check_grid_edges, check_test_ranking
from batchlab.comparison.fairness import describe_conditions
from batchlab.comparison.options import Options, default_margin
from batchlab.comparison.reading import read_comparisons
from batchlab.comparison.reproducing import sweep_commands
from batchlab.comparison.runs import read_runs
from batchlab.comparison.tuning import tune_methods
from batchlab.comparison.verdict import state_verdict
from batchlab.runs.race import RaceRecord
from batchlab.selection import select_best

HIGH, CLOSE, LOW = [0.80, 0.82, 0.81], [0.805, 0.80, 0.80], [0.50, 0.521, 0.512]


def comparisons(sweep, **options):
    return read_comparisons([sweep.folder], Options(**options))[0]


def stored(sweep, **options):
    (comparison,) = batchlab.compare(sweep.folder, **options)["comparisons"]
    return comparison


def test_a_lone_winner_is_chosen_on_validation(sweep):
    sweep.add("random", LOW), sweep.add("meta", HIGH)
    (comparison,) = comparisons(sweep, margin=0.01)
    assert state_verdict(comparison) == (
        "Use meta: it has the best validation map_at_r (0.8100). At 95% confidence, no candidate is better at all, let "
        "alone by the margin of 0.01. Ruled out: random. This is conditional on one validation split: only the seed "
        "varied, and another split could reverse the ranking. batchlab race varies both."
    )
    assert describe_conditions(comparison).startswith(
        "Every candidate had the same split, initial weights for each seed, loss (default), learning rate (0.01), "
        "steps (6), batch size (128), group size (2) and precision (fp32). One learning rate may"
    )
    expected = {
        "metric": "map_at_r",
        "pick": "meta",
        "candidates": ["meta"],
        "shortfall": 0,
        "decided": True,
        "runs": 6,
    }
    assert stored(sweep).items() >= expected.items()


def test_close_candidates_are_a_decision_or_still_open_by_the_margin(sweep):
    sweep.add("random", LOW), sweep.add("meta", HIGH), sweep.add("hard", CLOSE)
    found, expected = stored(sweep, margin=0.001, baseline="sampler=random"), select_best([HIGH, CLOSE, LOW])
    assert (found["candidates"], found["decided"]) == (["meta", "hard"], False)
    assert found["shortfall"] == pytest.approx(expected.shortfall)
    assert re.match(
        r"Use meta for now: .* Ruled out: random\. Still open: hard\. .*Holm's test: meta and hard", found["text"]
    )
    assert 0 <= float(re.search(r"better by more than ([\d.]+),", found["text"])[1]) - expected.shortfall < 1e-4
    found = stored(sweep, margin=0.05)
    assert found["decided"]
    assert re.match(r"Use meta: .* meta and hard are each within 0\.0\d+ of the best: take either", found["text"])


def test_test_scores_that_contradict_the_pick_draw_a_warning_and_decide_nothing(sweep):
    sweep.add("random", LOW), sweep.add("meta", HIGH)
    (warning,) = check_test_ranking(comparisons(sweep)[0])
    assert ("random leads meta by 0.2990" in warning, stored(sweep)["pick"]) == (True, "meta")
    assert not list(check_test_ranking(comparisons(sweep, margin=0.3)[0]))


def test_a_candidate_with_one_run_cannot_be_ruled_out(sweep):
    sweep.add("random", LOW), sweep.add("meta", HIGH), sweep.add("lone", [0.1])
    found = stored(sweep)
    assert (found["candidates"], found["shortfall"], found["decided"]) == (["meta", "lone"], None, False)
    assert "too few runs with lone" in found["text"]


def test_for_an_error_rate_lower_wins(sweep):
    sweep.add("random", LOW, metric="eer"), sweep.add("meta", HIGH, metric="eer")
    assert stored(sweep, metric="eer")["candidates"] == ["random"]


@pytest.mark.parametrize(
    ("metric", "split", "classes", "margin"),
    [
        ("map_at_r", "classes", 96, 0.01),
        ("map_at_r", "classes", 18, 0.025),
        ("map_at_r", "classes", 2, 0.03),
        ("balanced_accuracy", "items", 2, 0.01),
        ("eer", "classes", 500, 0.005),
        ("tar_at_far_0.01", "classes", 500, 0.02),
    ],
)
def test_the_default_margin_is_wider_on_few_classes(metric, split, classes, margin):
    assert default_margin(metric, {"split": split, "sizes": {"validation": {"classes": classes}}}) == margin


def test_splits_are_replicates_and_the_seeds_on_one_are_averaged(sweep):
    for seed, shift in enumerate([-0.01, 0.01]):
        sweep.add_splits("meta", np.add(HIGH, shift), seed=seed), sweep.add_splits("hard", CLOSE, seed=seed)
    found = stored(sweep)
    assert (found["runs"], found["shortfall"]) == (12, pytest.approx(select_best([HIGH, CLOSE]).shortfall))
    assert found["text"].endswith("over 3 validation splits.")


def test_a_batch_size_that_follows_from_the_split_makes_no_candidate(sweep):
    sweep.add_splits("meta", HIGH), sweep.add_splits("random", LOW)
    for path in sweep.folder.glob("run00[03]/config.yaml"):
        path.write_text(path.read_text().replace("batch_size: 128", "batch_size: 64"))
    (comparison,) = comparisons(sweep)
    assert (comparison.labels, "batch size on each split" in describe_conditions(comparison)) == (
        ["meta", "random"],
        True,
    )


def test_a_validation_seed_that_drew_nothing_is_no_replicate(sweep):
    fixed = sweep.metrics["data"] | {"shared_fingerprint": None}
    for sampler, scores in (("meta", HIGH), ("random", LOW)):
        for split in (0, 1):
            sweep.add(sampler, scores, {"dataset.validation_seed": split}, data=fixed)
    found = stored(sweep)
    assert (found["runs"], found["splits_vary"]) == (6, False)
    assert "conditional on the one validation set that was given" in found["text"]


def test_a_candidate_with_a_failed_run_is_named_in_a_sweep_and_dropped_from_a_race(sweep):
    sweep.add("meta", HIGH), sweep.add("random", LOW)
    sweep.add("meta", [0], seeds=[3], status="failed", error="The loss is nan.")
    sweep.add("random", [0], seeds=[3], status="failed", error="No room.", machine_fault=True)
    sweep.add("hard", [0], status="failed", error="No pairs.")
    found = stored(sweep)
    assert (found["pick"], found["dropped"]) == ("meta", {"hard": "No pairs."})
    assert "Some runs of meta failed" in found["text"]
    RaceRecord([], "map_at_r", 0.02, 0.9, 90, None, {}).write(sweep.folder)
    found = stored(sweep)
    assert (found["pick"], found["dropped"]) == ("random", {"hard": "No pairs.", "meta": "The loss is nan."})
    assert (found["margin"], found["confidence"], found["decided"]) == (0.02, 0.9, True)


def test_each_sampler_is_taken_at_its_own_best_rate(sweep):
    rng = np.random.default_rng(0)
    for sampler, means in {"meta": (0.7, 0.8, 0.8, 0.6), "random": (0.75, 0.7, 0.6, 0.5)}.items():
        for rate, mean in zip((0.001, 0.003, 0.01, 0.03), means, strict=True):
            sweep.add(sampler, rng.normal(mean, 0.005, 3).tolist(), {"optimizer.lr": rate})
    assert not stored(sweep, margin=0)["decided"]
    found = stored(sweep, margin=0, best_over="optimizer.lr")
    assert (found["decided"], found["ruled_out"], len(found["candidates"])) == (True, ["random optimizer.lr=0.001"], 1)
    (comparison,) = comparisons(sweep, best_over="optimizer.lr")
    (warning,) = check_grid_edges(comparison)
    assert warning.startswith("The best optimizer.lr of random is at the edge of the grid: 0.001 is the lowest")
    assert "differ in" not in describe_conditions(comparison)
    assert "Each is taken at its own best learning rate" in describe_conditions(comparison)


def test_the_cross_validated_score_does_not_reward_a_lucky_run(sweep):
    for rate, scores in enumerate([[0.8, 0.5, 0.5], [0.5, 0.8, 0.5], [0.5, 0.5, 0.8]], 1):
        sweep.add("lucky", scores, {"optimizer.lr": rate}), sweep.add("steady", [0.55] * 3, {"optimizer.lr": rate})
    (comparison,) = comparisons(sweep, best_over="optimizer.lr")
    assert comparison.methods[0] == "lucky"
    assert {each.method: each.cross_validated for each in tune_methods(comparison)} == pytest.approx(
        {"steady": 0.55, "lucky": 0.5}
    )
    assert not comparison.decision.ruled_out


@pytest.mark.parametrize(
    ("candidates", "reason"),
    [
        ([{"scores": [0.9]}, {"scores": [0.1]}], "one seed"),
        ([{"scores": HIGH}, {"scores": LOW, "seeds": [2, 3, 4]}], "one seed"),
        ([{"scores": HIGH}], "nothing to compare"),
        ([{"scores": HIGH, "validation": {}}, {"scores": LOW, "validation": {}}], "no validation scores"),
    ],
)
def test_without_grounds_there_is_no_verdict(sweep, candidates, reason):
    for number, candidate in enumerate(candidates):
        sweep.add(f"sampler{number}", **candidate)
    assert re.match(f"No verdict: .*{reason}", stored(sweep)["text"])
    assert not stored(sweep)["decided"]


@pytest.mark.parametrize("other", [{"data": {"fingerprint": "other"}}, {"protocol": {"test": {"pairs": "sample"}}}])
def test_other_data_or_protocols_are_compared_apart(sweep, other):
    sweep.add("meta", HIGH), sweep.add("meta", LOW, seeds=[3, 4, 5], **other)
    assert [comparison.replicates.seeds for comparison in comparisons(sweep)] == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("other", "label", "named"),
    [
        ({"precision": "bf16"}, "trainer.precision=bf16", "precision (bf16 and fp32)"),
        ({"steps": 99}, "trainer.steps=99", "steps (99 and 6)"),
        ({"settings": {"batch_size": 64}}, "batch_size=64", "batch size (64 and 128)"),
        ({"settings": {"loss.margin": 0.5}}, "loss.margin=0.5", "the loss's options"),
    ],
)
def test_other_conditions_are_candidates_of_their_own_and_are_named(sweep, other, label, named):
    sweep.add("meta", HIGH, seeds=[3, 4, 5], **other), sweep.add("meta", LOW, seeds=[6, 7, 8])
    (comparison,) = comparisons(sweep)
    assert (len(comparison.candidates), comparison.labels[0]) == (2, label)
    assert f"They differ in {named}" in describe_conditions(comparison)


def test_only_what_affects_results_makes_a_candidate(sweep):
    sweep.add("meta", [0.5], {"sampler.max_per_class": None}, overrides=["sampler=meta"])
    sweep.add("meta", [0.6], {"sampler.max_per_class": None, "loader.workers": 7, "loss.scale": 16.0}, seeds=[1])
    sweep.add("random", [0.4], {"dataset.path": "moved.npz"}, initial_weights="other")
    (comparison,) = comparisons(sweep)
    assert (comparison.factors, [len(candidate.runs) for candidate in comparison.candidates]) == (["sampler"], [2, 1])
    assert "differ in initial weights" in describe_conditions(comparison)


def test_the_class_bootstrap_is_paired(sweep):
    sweep.add("meta", HIGH)
    spread = np.linspace(-0.1, 0.1, 1000)
    for path in sweep.add("random", LOW):
        detail = json.loads((path / "test_detail.json").read_text())
        detail["bootstrap"]["changes"]["map_at_r"] = (detail["bootstrap"]["changes"]["map_at_r"] + spread).tolist()
        (path / "test_detail.json").write_text(json.dumps(detail))
    assert comparisons(sweep)[0].class_interval(1) == pytest.approx((0.299 - 0.095, 0.299 + 0.095))
    detail["bootstrap"]["resamples"] = "others"
    (path / "test_detail.json").write_text(json.dumps(detail))
    assert comparisons(sweep)[0].class_interval(1) is None


def test_the_commands_run_just_these_jobs(sweep):
    (
        sweep.add("meta", HIGH, {"dataset.path": "'my data.npz'"}),
        sweep.add("hard", LOW, {"dataset.path": "'my data.npz'"}),
    )
    (command,) = sweep_commands(read_runs([sweep.folder])[0])
    assert shlex.split(command)[2:] == ["-m", "sampler=meta,hard", "dataset.path='my data.npz'", "seed=0,1,2"]
    sweep.add("random", [0.1], {"dataset.path": "'my data.npz'"})
    commands = sweep_commands(read_runs([sweep.folder])[0])
    assert [shlex.split(command)[3::2] for command in commands] == [
        ["sampler=meta", "seed=0,1,2"],
        ["sampler=hard", "seed=0,1,2"],
        ["sampler=random", "seed=0"],
    ]


def test_the_command_for_an_older_run_uses_todays_keys(sweep):
    sweep.add("meta", [0.5], {"trainer.tensorboard": True})
    (command,) = sweep_commands(read_runs([sweep.folder])[0])
    assert shlex.split(command)[3:] == ["sampler=meta", "trainer.loggers=[tensorboard]", "seed=0"]
