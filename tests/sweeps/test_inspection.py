import json
import re

import pytest
from PIL import Image

import batchlab
from batchlab.cli import main
from tests.support import choices_for_classes

pytestmark = pytest.mark.slow


@pytest.fixture
def inspect(tmp_path, capsys):
    def run(*arguments, status=0):
        assert main(["inspect", *arguments, f"hydra.run.dir={tmp_path}/out"]) == status
        printed = capsys.readouterr()
        return (
            printed.err
            if status
            else (printed.out, json.loads((tmp_path / "out/samplers.json").read_text())["samplers"])
        )

    return run


def test_one_table_of_all_samplers_with_the_figures_that_a_run_records(inspect, vectors, tmp_path):
    settings = [*vectors, "trainer.steps=9", "batch_size=32"]
    printed, stored = inspect(*settings)
    assert set(stored) == set(choices_for_classes("sampler")) - {"auto"}
    for name, entry in stored.items():
        figures = entry["figures"]
        assert figures["steps"] == 9
        assert re.search(rf"^{name} +{figures['epoch_batches']} +{figures['items_seen']:.1%} ", printed, re.MULTILINE)
    assert (
        batchlab.train(*settings, "sampler=meta", folder=tmp_path / "run")["diagnostics"] == stored["meta"]["figures"]
    )
    with Image.open(tmp_path / "out/batches.png") as picture:
        assert len(picture.getcolors(1 << 20)) > 100


def test_it_decodes_nothing_and_gives_the_reason_where_a_sampler_cannot_serve(inspect, tmp_path):
    for name in ("[red]a", "b"):
        (tmp_path / "data" / name).mkdir(parents=True)
        for number in range(200 if name == "b" else 5):
            (tmp_path / "data" / name / f"{number}.jpg").write_text("no image")
    printed, stored = inspect("dataset=folder", f"dataset.root={tmp_path}/data", "batch_size=16", "group_size=4")
    served = {name for name, entry in stored.items() if entry["figures"]}
    assert served == {"sequential", "random", "balanced", "imbalanced", "distinct"}
    assert re.search(r"meta: can't serve.*needs 4 distinct classes", printed)
    assert "dataset.class_depth=2" in printed
    assert "[red]a" in printed


def test_an_option_reaches_every_sampler_that_has_it(inspect, vectors):
    _, stored = inspect(*vectors, "batch_size=16", "sampler.max_per_class=4", "sampler=random", "trainer.epochs=2")
    lengths = {name: stored[name]["figures"]["epoch_batches"] for name in ("meta", "hard", "random")}
    assert lengths == {"meta": 41 // 4, "hard": 41 // 4, "random": 41 * 12 // 16}
    assert stored["meta"]["figures"]["steps"] == 2 * lengths["random"]


def test_a_users_own_sampler_is_inspected_too(inspect, vectors, tmp_path):
    (tmp_path / "sampler").mkdir()
    (tmp_path / "sampler/mine.yaml").write_text(
        "_target_: torch.utils.data.BatchSampler\nsampler: [0, 1]\ndrop_last: false"
    )
    _, stored = inspect(*vectors, "--config-dir", str(tmp_path), "trainer.steps=3")
    assert stored["mine"]["figures"]["items_seen"] == 2 / 492


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("sampler.pwer=1", "sampler.pwer is not a setting"),
        ("trainer.steps=0", "no batches"),
        ("sampler=mta", "sampler=meta"),
    ],
)
def test_a_mistake_is_named(inspect, vectors, mistake, message):
    assert message in inspect(*vectors, mistake, status=2)
