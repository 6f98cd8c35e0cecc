"""Searches with Hydra's real Optuna sweeper."""

import json

import pytest
import yaml

from batchlab.cli import main
from tests.support import contents, metrics

pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
pytestmark = pytest.mark.slow


@pytest.fixture
def search(vectors, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sweeper = ["-m", "hydra/sweeper=optuna", "hydra.sweeper.n_trials=4", "hydra.sweep.dir=search"]
    return ["train", *sweeper, *vectors, "trainer.steps=4", "optimizer.lr=tag(log,interval(0.001,0.1))"]


def trials(home):
    return {path.parent: contents(path.parent) | {".lock": None} for path in home.glob("search/*/metrics.json")}


@pytest.mark.parametrize(("monitor", "best"), [("auto", max), ("eer", min)])
def test_the_best_trial_is_the_best_and_resume_trains_only_what_is_missing(search, tmp_path, monitor, best):
    assert main([*search, "model=mlp", f"trainer.monitor={monitor}"]) == 0
    before = trials(tmp_path)
    scores = {metrics(job)["validation"][metrics(job)["monitor"]] for job in before}
    results = yaml.safe_load((tmp_path / "search/optimization_results.yaml").read_text())
    assert (len(scores), results["best_value"]) == (4, best(scores))
    (found,) = json.loads((tmp_path / "search/verdict.json").read_text())["comparisons"]
    assert found["pick"] == f"optimizer.lr={results['best_params']['optimizer.lr']:.3g}"

    lost = min(before)
    lost.rename(tmp_path / "lost")
    assert main(["resume", "search"]) == 0
    assert trials(tmp_path) == before | {lost: trials(tmp_path)[lost]}


def test_a_search_that_had_no_seed_gets_its_stopped_trial_finished_and_no_new_one(search, tmp_path, capsys):
    assert main(search) == 0
    record, stopped = tmp_path / "search/sweep.json", min(trials(tmp_path))
    record.write_text(record.read_text().replace("hydra.sweeper.sampler.seed=0", "seed=0"))
    (stopped / "metrics.json").write_text(json.dumps(metrics(stopped) | {"status": "interrupted"}))
    assert main(["resume", "search"]) == 0
    assert "no new ones are started" in capsys.readouterr().out
    assert [metrics(job)["status"] for job in trials(tmp_path)] == ["finished"] * 4


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("hydra.sweeper.direction=minimize", "must maximize"),
        ("trainer.monitor=eer,map_at_r", "by eer and by map_at_r"),
        ("dataset.validation=none", "needs validation data"),
    ],
)
def test_a_search_that_would_mislead_is_refused(search, tmp_path, capsys, word, message):
    assert main([*search, word]) == 2
    assert (message in capsys.readouterr().err, trials(tmp_path)) == (True, {})
