"""Races that stop losers early, on made-up learning curves."""

import math

import numpy as np
import pytest

from batchlab.selection.halving import FIVE_SIXTHS, SIXTH, THIRD, Task
from batchlab.selection.racing import Race


def run(ends, lags=0, *, score=None, untrained=0.0, max_runs=500, kept=None, seed=0):
    """Race candidates that rise to `ends`, and that start `lags` behind. Return the race and the tasks that it set."""
    noise, lags = np.random.default_rng(seed).normal(0, 0.001, (len(ends), 500)), np.broadcast_to(lags, len(ends))
    race, asked = Race(len(ends), 0.01, 0.95, max_runs, stops_early=True, kept=kept), []
    race.halving.untrained = untrained
    while tasks := race.next_round():
        spare = race.likely_after(tasks, 8)
        for task in tasks:
            usual = ends[task.candidate] - lags[task.candidate] * (1 - task.share) ** 4 + noise[task[:2]]
            race.record(task, usual if score is None else score(task, usual))
        asked.append((tasks, spare))
    return race, asked


def test_the_runs_add_up_to_what_the_rungs_say():
    race, _ = run(0.8 - 0.02 * np.arange(8))
    shares = {candidate: stop[:2] for candidate, stop in race.halving.stopped.items()}
    assert shares == {2: (FIVE_SIXTHS, 2), 3: (FIVE_SIXTHS, 1), **dict.fromkeys(range(4, 8), (THIRD, 1))}
    assert race.spent == pytest.approx(2 * 2 + 3 * FIVE_SIXTHS + 4 * THIRD)
    assert race.halving.stopped[7].behind == pytest.approx(0.14, abs=0.005)
    assert (race.selection().pick, race.selection().decided) == (0, True)


def test_a_slow_starter_that_is_last_at_first_wins():
    race, _ = run([0.8, 0.77, 0.76, 0.75, 0.7, 0.69], [0.3, 0, 0, 0, 0, 0])
    assert race.selection().pick == 0


def test_candidates_that_are_far_behind_get_no_second_replicate():
    race, asked = run([0.8, 0.8, 0.4, 0.3])
    assert {task for tasks, _ in asked for task in tasks if task.candidate > 1} == {
        Task(candidate, 0, share) for candidate in (2, 3) for share in (SIXTH, THIRD)
    }
    assert race.alive == [0, 1]


@pytest.mark.parametrize(("untrained", "share"), [(0.5, SIXTH), (0.8, THIRD), (math.nan, THIRD)])
def test_candidates_that_are_alike_stop_at_once_unless_they_have_learnt_nothing(untrained, share):
    race, _ = run([0.8] * 6, untrained=untrained)
    assert [stop.share for stop in race.halving.stopped.values()] == [share] * 4


def test_the_kept_candidate_reaches_the_end_beside_the_best_two():
    assert run([0.3, 0.8, 0.79, 0.7, 0.6, 0.5], kept=0)[0].alive == [0, 1, 2]


def test_a_stopped_candidate_goes_on_when_a_finalist_fails():
    def score(task, usual):
        return math.nan if task == Task(0, 1) else usual

    race, _ = run([0.8, 0.77, 0.74, 0.71], score=score)
    assert (race.alive, race.selection().pick, list(race.halving.stopped)) == ([1, 2], 1, [3])


def test_a_candidate_without_partial_scores_is_never_stopped():
    race, _ = run([0.8, 0.7, 0.6, 0.1], score=lambda task, usual: None if task[0] == 3 and task.share < 1 else usual)
    assert (3 in race.alive, race.selection().pick) == (True, 0)


@pytest.mark.parametrize("seed", range(30))
def test_no_run_goes_back_even_after_spare_work_and_the_limit_holds(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(3, 20)
    limit = int(count + rng.integers(10))
    race, asked = run(rng.normal(0.8, rng.choice([0.002, 0.02]), count), max_runs=limit, seed=seed)
    reached, paused = {}, set()
    for tasks, spare in asked:
        for task in tasks:
            assert task in paused or task.share > reached.get(task[:2], 0)
        for task in (*tasks, *spare):
            reached[task[:2]] = max(task.share, reached.get(task[:2], 0))
            paused.add(task)
    assert race.spent <= limit + 1e-6
    assert len(race.alive) == 2
