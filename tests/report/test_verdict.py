import json
import re
import shlex

import numpy as np
import pytest

from batchlab.report.comparison import Comparison
from batchlab.report.grouping import group_runs, reproducing_commands
from batchlab.report.records import read_runs
from batchlab.report.verdict import fairness, verdict

HIGH, CLOSE, LOW = [0.80, 0.82, 0.81], [0.805, 0.80, 0.80], [0.50, 0.521, 0.512]


def comparisons(sweep, **options):
    return [Comparison(rows, **options) for rows in group_runs(read_runs([sweep.folder])[0])[0]]


def test_a_winner_beats_every_other_row_on_validation(sweep):
    sweep.add("random", LOW), sweep.add("meta", HIGH)
    (comparison,) = comparisons(sweep)
    assert comparison.labels == ["meta", "random"]
    assert verdict(comparison) == "meta is the best: its validation map_at_r beats every other row's, with 3 seeds."
    assert fairness(comparison) == (
        "Every row had the same split, initial weights for each seed, loss (default), steps (6), batch size (128), "
        "group size (4) and precision (fp32)."
    )


def test_close_rows_cannot_be_told_apart_and_the_verdict_says_what_would(sweep):
    sweep.add("random", LOW), sweep.add("meta", HIGH), sweep.add("hard", CLOSE), sweep.add("lone", [0.1])
    assert re.fullmatch(
        r"No clear winner\. meta has .* \(0\.8100\)\. It can't be told apart with 3 seeds from hard; a fresh sweep of "
        r"about \d\d seeds would show .* \(0\.0083, to hard\)\. It does beat random\. It shares too few seeds with "
        r"lone for a test\. Shown to beat the baseline, random: meta and hard\.",
        verdict(comparisons(sweep, baseline="sampler=random")[0]),
    )


def test_for_an_error_rate_lower_wins(sweep):
    sweep.add("random", LOW, metric="eer"), sweep.add("meta", HIGH, metric="eer")
    assert verdict(comparisons(sweep, metric="eer")[0]).startswith("random is the best")


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ([{"scores": [0.9]}, {"scores": [0.1]}], "one seed"),
        ([{"scores": HIGH}, {"scores": LOW, "seeds": [2, 3, 4]}], "one seed"),
        ([{"scores": HIGH}], "nothing to compare"),
        ([{"scores": HIGH, "validation": {}}, {"scores": LOW, "validation": {}}], "no validation scores"),
    ],
)
def test_without_grounds_there_is_no_verdict(sweep, rows, reason):
    for number, row in enumerate(rows):
        sweep.add(f"sampler{number}", **row)
    assert re.match(f"No verdict: .*{reason}", verdict(comparisons(sweep)[0]))


@pytest.mark.parametrize("other", [{"data": {"fingerprint": "other"}}, {"protocol": {"test": {"pairs": "sample"}}}])
def test_other_data_or_protocols_are_compared_apart(sweep, other):
    sweep.add("meta", HIGH), sweep.add("meta", LOW, seeds=[3, 4, 5], **other)
    assert [comparison.seeds for comparison in comparisons(sweep)] == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("other", "label", "named"),
    [
        ({"precision": "bf16"}, "trainer.precision=bf16", "precision (bf16 and fp32)"),
        ({"steps": 99}, "trainer.steps=99", "steps (99 and 6)"),
        ({"settings": {"batch_size": 64}}, "batch_size=64", "batch size (64 and 128)"),
        ({"settings": {"loss.margin": 0.5}}, "loss.margin=0.5", "the loss's options"),
    ],
)
def test_other_conditions_are_rows_of_their_own_and_are_named(sweep, other, label, named):
    sweep.add("meta", HIGH, seeds=[3, 4, 5], **other), sweep.add("meta", LOW, seeds=[6, 7, 8])
    (comparison,) = comparisons(sweep)
    assert (len(comparison.rows), comparison.labels[0]) == (2, label)
    assert f"They differ in {named}" in fairness(comparison)


def test_only_what_affects_results_makes_a_row(sweep):
    sweep.add("meta", [0.5], {"sampler.max_per_class": None})
    sweep.add("meta", [0.6], {"sampler.max_per_class": None, "loader.workers": 7, "loss.scale": 16.0}, seeds=[1])
    sweep.add("random", [0.4], {"dataset.path": "moved.npz"}, initial_weights="other")
    (comparison,) = comparisons(sweep)
    assert (comparison.factors, [len(row.runs) for row in comparison.rows]) == (["sampler"], [2, 1])
    assert "differ in initial weights" in fairness(comparison)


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
    (command,) = reproducing_commands(read_runs([sweep.folder])[0])
    assert shlex.split(command)[2:] == ["-m", "sampler=meta,hard", "dataset.path='my data.npz'", "seed=0,1,2"]
    sweep.add("random", [0.1], {"dataset.path": "'my data.npz'"})
    commands = reproducing_commands(read_runs([sweep.folder])[0])
    assert [shlex.split(command)[3::2] for command in commands] == [
        ["sampler=meta", "seed=0,1,2"],
        ["sampler=hard", "seed=0,1,2"],
        ["sampler=random", "seed=0"],
    ]
