"""The work that a sweep does once for all its jobs."""

import hydra
import pytest
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import OmegaConf

import batchlab
from batchlab.cli import main
from batchlab.config.compose import own_hydra
from batchlab.data.datasets import tensors
from batchlab.options.settings import conf_folder
from batchlab.sweeps.composing import SweepConfigLoader
from tests.support import write_images

JOBS = [
    "seed=1 sampler=meta +model.dropout=0.1",
    "sampler=meta seed=2",
    "optimizer.lr=${seed} sampler=meta ~dataset.test dataset.transform={_target_:a.B,c:[1,'2']}",
    "loss.margin=0.3 experiment=lfw ++batch_size=8 hydra.job.chdir=true",
    "loss.margin=0.3 experiment=lfw ~augment",
]


def test_a_jobs_config_is_the_one_that_hydra_composes():
    with own_hydra(), hydra.initialize_config_dir(str(conf_folder()), version_base="1.3"):
        sweep = hydra.compose("config", ["hydra.sweep.dir=here"], return_hydra_config=True)
        loader = GlobalHydra.instance().config_loader()
        quick = SweepConfigLoader(loader.get_search_path()).load_sweep_config
        for words in map(str.split, JOBS):
            found, expected = (compose(sweep, words) for compose in (quick, loader.load_sweep_config))
            assert OmegaConf.to_yaml(found) == OmegaConf.to_yaml(expected)
        for words in (["sead=1"], ["sampler=none"], ["seed=1,2"]):
            with pytest.raises(HydraException):
                quick(sweep, words)


def test_a_group_that_only_the_search_path_has_is_composed_as_a_group(tmp_path):
    (tmp_path / "extra").mkdir()
    (tmp_path / "extra/mine.yaml").write_text("size: 3")
    with own_hydra(), hydra.initialize_config_dir(str(conf_folder()), version_base="1.3"):
        sweep = hydra.compose("config", [f"hydra.searchpath=['file://{tmp_path}']"], return_hydra_config=True)
        loader = SweepConfigLoader(GlobalHydra.instance().config_loader().get_search_path())
        assert loader.load_sweep_config(sweep, ["+extra=mine"]).extra == {"size": 3}


@pytest.mark.slow
def test_a_sweep_reads_its_data_once_and_the_next_reads_it_again(vectors, tmp_path, monkeypatch):
    reads, read = [], tensors.read_tensors
    monkeypatch.setattr(tensors, "read_tensors", lambda *given: reads.append(1) or read(*given))
    monkeypatch.setattr("batchlab.system.cache.CORPUS_SECONDS", 1e12)
    sweep = "train", "-m", *vectors, "trainer.steps=1", "dataset.validation_seed=0,1", "sampler=random,meta"
    assert (main([*sweep, f"hydra.sweep.dir={tmp_path}/a"]), len(reads)) == (0, 1)
    batchlab.train(*vectors, "trainer.steps=0", folder=tmp_path / "b")
    assert len(reads) == 2


@pytest.mark.slow
def test_each_jobs_log_has_the_warnings_of_that_reading(tmp_path):
    write_images(tmp_path / "data", [f"c{c}/{n}.png" for c in range(24) for n in range(3)])
    (tmp_path / "data/c0/raw.cr2").touch()
    settings = f"dataset=folder dataset.root={tmp_path}/data dataset.image_size=8 model=mlp trainer.steps=0 seed=0,1,2"
    assert main(["train", "-m", *settings.split(), f"hydra.sweep.dir={tmp_path}/sweep"]) == 0
    assert [log.read_text().count("raw.cr2") for log in tmp_path.glob("sweep/*/train.log")] == [1] * 3
