import pytest

import batchlab
from batchlab.cli import main
from tests.support import contents, history, metrics, outcome


@pytest.fixture
def words(vectors):
    return [*vectors, "model=mlp", "model.dropout=0.3", "trainer.steps=12", "trainer.eval_every=6", "batch_size=32"]


@pytest.mark.parametrize("settings", ["sampler=meta", "sampler=hard sampler.refresh_every=2 trainer.ema=0.9"])
def test_a_run_that_pauses_ends_as_one_that_does_not(words, tmp_path, settings):
    words, folder = [*words, *settings.split()], tmp_path / "paused"
    batchlab.train(*words, folder=tmp_path / "whole")
    for share, step in ((0.25, 3), (0.5, 6), (1, 12)):
        result = batchlab.train(*words, f"trainer.pause_at={share}", folder=folder)
        assert (result["status"], result["pauses"][-1]["step"], len(history(folder))) == ("paused", step, step)
        assert "test" not in result
    assert main(["resume", str(folder)]) == 0
    assert outcome(folder) == outcome(tmp_path / "whole")
    assert metrics(folder)["overrides"] == metrics(tmp_path / "whole")["overrides"]
    assert (folder / "config.yaml").read_text() == (tmp_path / "whole/config.yaml").read_text()


def test_a_pause_has_the_score_that_the_run_would_end_with_there(words, tmp_path):
    batchlab.train(*words, "trainer.eval_every=3", folder=tmp_path / "often")
    scores = {int(row["step"]): float(row["val_map_at_r"] or 0) for row in history(tmp_path / "often")}
    for share in (0.25, 0.75):
        result = batchlab.train(*words, f"trainer.pause_at={share}", folder=tmp_path / "paused")
    assert [pause["score"] for pause in result["pauses"]] == [scores[3], max(scores[6], scores[9])]


def test_a_point_that_was_reached_is_left_alone_and_one_that_was_passed_has_no_score(words, tmp_path):
    batchlab.train(*words, "trainer.pause_at=0.5", folder=tmp_path)
    before = contents(tmp_path) | {".lock": None}
    batchlab.train(*words, "trainer.pause_at=0.5", folder=tmp_path)
    assert contents(tmp_path) | {".lock": None} == before
    passed = batchlab.train(*words, "trainer.pause_at=0.25", folder=tmp_path)["pauses"][-1]
    assert (passed["step"], passed["score"], len(history(tmp_path))) == (6, None, 6)


@pytest.mark.slow
def test_resuming_a_paused_sweep_finishes_it(words, tmp_path):
    assert main(["train", "-m", *words, "seed=0,1", "trainer.pause_at=0.5", f"hydra.sweep.dir={tmp_path}"]) == 0
    jobs = [path.parent for path in tmp_path.glob("*/metrics.json")]
    assert [metrics(job)["status"] for job in jobs] == ["paused"] * 2
    assert main(["resume", str(tmp_path)]) == 0
    assert [metrics(job)["status"] for job in jobs] == ["finished"] * 2
