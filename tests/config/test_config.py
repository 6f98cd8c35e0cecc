"""A mistake stops the run before training, and names the key and a value that works."""

import re

import pytest
import yaml

import batchlab
from batchlab.config.compose import compose, plain_values
from batchlab.config.validate import Config


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("trainer.stpes=5", "trainer.stpes is not a setting. Did you mean trainer.steps?"),
        ("+trainer.stpes=5", "Did you mean trainer.steps?"),
        ("steps=5", "Did you mean trainer.steps?"),
        ("samplr=meta", "Did you mean sampler?"),
        ("+sed=1", "Did you mean seed?"),
        ("sampler=hierachical", "Did you mean sampler=hierarchical?"),
        ("sampler=meta sampler.max_per_clas=9", "Did you mean sampler.max_per_class?"),
        ("sampler=meta +sampler.max_per_clas=9", "Did you mean sampler.max_per_class?"),
        ("sampler.max_per_class=9", "It goes with sampler=...meta"),
        ("sampler=random sampler.samples_per_class=2", "group_size="),
        ("model.width=9", "It goes with model=convnet...small_resnet"),
        ("+model.widht=9", "model.widht is not a setting"),
        ("loss=pml loss.options.margin=1", "+loss.options.margin="),
        ("+optimizer.weight_decai=1", "Did you mean optimizer.weight_decay?"),
        ("experiment=compare_samplers", "These settings make a sweep"),
        ("meta", "not of the form KEY=VALUE"),
        ("seed=0,1", "Add -m"),
        ("trainer.steps=many", "trainer.steps=many must be a whole number or auto or null"),
        ("trainer.steps=-1", "such as trainer.steps=0"),
        ("trainer.steps=null", "trainer.steps=1000, trainer.epochs=10 or trainer.minutes=5"),
        ("trainer.steps=5 trainer.epochs=2", "two budgets"),
        ("batch_size=1.5", "must be a whole number or auto, such as batch_size=auto"),
        ("seed=true", "such as seed=0"),
        ("seed=???", "Set seed=VALUE"),
        ("seed=${nowhere}", "Set seed=VALUE"),
        ("trainer=5", "trainer is a section"),
        ("trainer.precision=fp8", "auto or fp32 or bf16 or fp16"),
        ("trainer.device=tpu", "Use trainer.device="),
        ("trainer.monitor=map", "map_at_r"),
        ("trainer.monitor=eer dataset.validation=none", "dataset.validation=0.15"),
        ("loader.workers=-1", "such as loader.workers=0"),
        ("optimizer.lr=fast", "must be a number, such as optimizer.lr=0.001"),
        ("optimizer.lr=-1", "optimizer.lr=-1 must be...such as optimizer.lr=0.001"),
        ("schedule.unit=days", "steps or epochs"),
        ("loss.temperature=0", "such as loss.temperature=0.1"),
        ("evaluation.far=[2]", "evaluation.far=[0.01,0.001]"),
        ("evaluation.recall_at=5", "such as evaluation.recall_at=[1,5,10]"),
        ("dataset.validation=1.5", "such as dataset.validation=0.15"),
        ("dataset.validation=some/folder", "which this dataset does not take"),
        ("dataset.transform={degrees:3}", "dataset.transform={_target_:"),
        ("dataset.transform={_target_:torchvision.transforms.Resize}", "dataset.transform could not build"),
        ("sampler._target_=no.Such", "sampler._target_=no.Such can't be imported"),
        ("+sampler.batch_size=8", "Use batch_size=8"),
        ("sampler=m_per_class batch_size=30 group_size=4", "sampler.samples_per_class=4). Use batch_size=28"),
        ("batch_size=400 group_size=4 sampler=meta", "needs 100 distinct classes, but only 41"),
        ("sampler=balanced batch_size=32 loss=angleproto", "0 are like that. Use sampler=distinct"),
        ("sampler=m_per_class group_size=1 loss=circle", "0 are like that"),
        ("model=resnet18", "Use model=adapter"),
        ("model=tdnn", "Use model=adapter"),
        ("trainer.minutes=0", "trainer.minutes=0 must be"),
        ("trainer.minutes=1 trainer.epochs=2", "trainer.epochs=2 and trainer.minutes=1 are two budgets"),
        ("optimizer.lr=fast", "optimizer.lr=fast must be a number"),
        ("augment=specaugment", "is for audio, not vectors"),
        ("evaluation.crops=10", "Use evaluation.crops=null"),
        ("augment=photo", "Use augment=none"),
        ("model.weights=nowhere.pt", "model.weights: There is no file"),
    ],
)
def test_a_mistake_is_named_with_its_way_out(vectors, tmp_path, overrides, expected):
    with pytest.raises(batchlab.UserError, match=re.escape(expected).replace(re.escape("..."), ".*")):
        batchlab.train(*vectors, *overrides.split(), folder=tmp_path)
    assert not (tmp_path / "history.csv").exists()


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("dataset=folder", "dataset.root=FOLDER"),
        ("dataset=tensor", "dataset.path=FILE"),
        ("dataset=orl", "dataset.root=FOLDER"),
        ("dataset=folder dataset.root=nowhere", "dataset.root=nowhere does not exist"),
        ("dataset=folder dataset.root=nowhere loss.margin=wide", "loss.margin=wide must be a number"),
    ],
)
def test_missing_data_is_named_but_types_are_checked_first(tmp_path, overrides, expected):
    with pytest.raises(batchlab.UserError, match=re.escape(expected)):
        batchlab.train(*overrides.split(), folder=tmp_path)


@pytest.mark.parametrize(("typed", "budget"), [([], (None, 3)), (["trainer.steps=600"], (600, None))])
def test_the_budget_on_the_command_line_beats_a_files(typed, budget):
    config = Config(plain_values(compose(["trainer.epochs=3", "trainer.steps=600"])), {}, typed)
    assert (config.trainer.steps, config.trainer.epochs) == budget


def test_interpolations_are_stored_resolved(vectors, tmp_path):
    batchlab.train(*vectors, "seed=4", "dataset.split_seed=${seed}", "trainer.steps=0", folder=tmp_path)
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["dataset"]["split_seed"] == 4


def test_a_key_that_is_missing_gets_the_default_of_the_yaml_file():
    removed = ["~batch_size", "~loader.workers", "~evaluation.far", "~trainer.steps"]
    assert Config(plain_values(compose(removed)), {}).values == plain_values(compose([]))
