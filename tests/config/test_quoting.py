"""Paths that Hydra's grammar would refuse, or read as something else."""

import shutil
from pathlib import Path

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

import batchlab
from batchlab.cli import main
from batchlab.config.quoting import PATH_KEYS, quote_paths
from tests.support import metrics

NAMES = ["照片", "Photos (1)", "set#2", "cats, dogs", "a,b", "2024", "007", "true", "[old]", "{a:b}", "it's", "'q'"]
NAMES += ["a=b", "R&D", "${x}", "a\\ b", "ends\\", "range(3)", " lead", "~draft", "été/été"]
SMALL = ["dataset=folder", "dataset.class_depth=2", "dataset.image_size=12", "model=strided_net", "trainer.steps=1"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def as_hydra_reads(word):
    (quoted,) = quote_paths([word])
    assert quote_paths([quoted]) == [quoted]
    (override,) = OverridesParser.create().parse_overrides([quoted])
    if override.is_sweep_override():
        return [as_hydra_reads(f"key={value}") for value in override.sweep_string_iterator()]
    return OmegaConf.create({"key": override.value()}).key


@pytest.mark.parametrize("name", NAMES)
def test_a_path_that_exists_is_taken_as_typed_for_every_key_that_is_a_path(name):
    Path(name).mkdir(parents=True)
    for key in (*PATH_KEYS, "+dataset.test_sets.lfw", "hydra.run.dir", "hydra.sweep.dir"):
        assert as_hydra_reads(f"{key}={name}") == name


def test_a_sweep_is_cut_between_its_paths():
    for name in (names := ["照片", "cats, dogs", "plain", "007", "set#2"]):
        Path(name).mkdir()
    assert as_hydra_reads(f"dataset.root={','.join(names)}") == names
    assert as_hydra_reads("dataset.root=照片, plain,缺") == ["照片", "plain", "缺"]
    assert as_hydra_reads("dataset.root='照片','cats, dogs'") == names[:2]


def test_a_new_folder_and_a_key_of_your_own_may_have_any_name():
    assert [as_hydra_reads(f"hydra.run.dir={name}") for name in NAMES[:10]] == NAMES[:10]
    Path("照片").mkdir()
    assert as_hydra_reads("+dataset.my_folder=照片") == "照片"


def test_all_else_is_left_to_hydra():
    for name in ("null", "0.2", "1", "2", "1,2", "plain", "meta"):
        Path(name).mkdir()
    words = ["dataset.root=null", "dataset.validation=0.2", "seed=1,2", "dataset.root=plain,meta", "dataset.root=plain"]
    words += ["dataset.root='照片'", "dataset.root=${oc.env:HOME}/a", "hydra.run.dir=runs/${now:%H}", "sampler=照"]
    words += ["dataset.validation=0.1,0.2", "dataset.root=choice(a,b)", "--config-dir=a b", "-m", "~dataset.root"]
    assert quote_paths(words) == words


def test_a_missing_path_is_named_as_missing():
    with pytest.raises(batchlab.UserError, match="照片") as refusal:
        batchlab.train("dataset=folder", "dataset.root=照片 (1)", folder="run")
    assert "Hydra" not in str(refusal.value)


@pytest.mark.slow
def test_every_command_takes_such_paths(pictures):
    for name in NAMES[:4]:
        shutil.copytree(pictures[1].partition("=")[2], name)
    assert main(["train", *SMALL, "dataset.root=照片", "hydra.run.dir=结果 (1)"]) == 0
    shutil.rmtree("照片")
    assert main(["resume", "结果 (1)", "dataset.root=cats, dogs", "trainer.steps=2"]) == 0
    assert main(["evaluate", "结果 (1)", "dataset.root=set#2"]) == 0
    assert main(["inspect", *SMALL, "dataset.root=Photos (1)", "hydra.run.dir=seen"]) == 0
    batchlab.train(*SMALL, "dataset.root=set#2", "model.weights=结果 (1)", folder="again")
    assert main(["train", "-m", *SMALL, "dataset.root=Photos (1),cats, dogs", "hydra.sweep.dir=扫, 描"]) == 0
    assert main(["resume", "扫, 描"]) == 0
    jobs = [path.parent for path in Path("扫, 描").glob("*/metrics.json")]
    assert [metrics(job)["status"] for job in jobs] == ["finished"] * 2
    assert {OmegaConf.load(job / "config.yaml").dataset.root for job in jobs} == {"Photos (1)", "cats, dogs"}
    row, limits = "model.weights=结果 (1) sampler=meta", ["--max-runs=4", "--no-final", "--no-early-stop"]
    words = [*SMALL, "dataset.root=cats, dogs", "sampler=random", "hydra/launcher=basic", "hydra.sweep.dir=race"]
    assert main(["race", *words, "--row", row, *limits]) == 0
