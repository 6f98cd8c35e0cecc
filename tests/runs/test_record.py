import json
import shutil

import pytest

from batchlab.findings import FORMER_SPLIT
from batchlab.runs.folder import CorruptFileError
from batchlab.runs.record import RunRecord
from tests.support import REPOSITORY, metrics

STORED = REPOSITORY / "tests/stored"


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(STORED / "format1/run", tmp_path / "run")


def edit(run, **entries):
    (run / "metrics.json").write_text(json.dumps(metrics(run) | entries))


def test_every_stored_run_reads_back_with_its_own_keys_and_number_types():
    folders = [path.parent for path in STORED.rglob("metrics.json")]
    assert len(folders) >= 20
    for folder in folders:
        read = RunRecord(folder).metrics.as_dict()
        assert json.dumps(read, sort_keys=True) == json.dumps(metrics(folder), sort_keys=True)


def test_a_rewrite_changes_only_what_it_names_and_keeps_unknown_keys(run):
    edit(run, later={"a": [1]}, data=metrics(run)["data"] | {"pairs": 3}, overrides=["name=\udcff"])
    expected = metrics(run) | {"status": "failed", "error": "No room."}
    del expected["test"]
    RunRecord(run).update(without=["test"], status="failed", error="No room.")
    assert metrics(run) == expected


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"format": 2}, "upgrade batchlab"),
        ({"status": "asleep"}, "status: "),
        ({"data": {"sizes": {"test": {"items": "many", "classes": 1}}}}, "data.sizes.test.items: "),
        ({"seed": "one"}, "seed is not a whole number"),
        ({"test": {"eer": float("nan")}}, "its eer is nan"),
    ],
)
def test_a_damaged_entry_is_named_on_one_line(run, entries, cause):
    edit(run, **entries)
    with pytest.raises(CorruptFileError, match=f"^{run}/metrics.json can't be used .*{cause}.*Restore it") as error:
        _ = RunRecord(run).scores
    assert error.value.reason.startswith("metrics.json can't be used: ")


def test_a_run_that_failed_on_its_seed_is_still_read(tmp_path):
    (tmp_path / "metrics.json").write_text(json.dumps({"format": 1, "status": "failed", "seed": "one", "error": "No."}))
    assert RunRecord(tmp_path).metrics.failed_by_itself


def test_an_old_run_gets_the_findings_that_its_release_did_not_record(run):
    assert RunRecord(run).findings == [("warning", FORMER_SPLIT)]
    edit(run, best_step=0, data=metrics(run)["data"] | {"left_out": {"copies": 2}})
    shortfall = RunRecord(run).shortfalls[0]
    edit(run, warnings=[FORMER_SPLIT, shortfall, "Few pairs."])
    assert shortfall.startswith("Training did not help")
    assert RunRecord(run).findings == [
        ("left_out", "Items left out: 2 that repeat another."),
        ("warning", FORMER_SPLIT),
        ("warning", "Few pairs."),
        ("shortfall", shortfall),
    ]
