from batchlab.builders.auto import resolve_auto
from batchlab.builders.data import build_splits
from batchlab.config.compose import compose, plain_values
from batchlab.config.validate import Config
from batchlab.runs.identity import flatten


def test_each_auto_is_resolved_into_a_new_config(pictures):
    values = plain_values(compose([*pictures, "augment=auto"]))
    config = Config(values, {"model": "auto"})
    resolved = resolve_auto(config, build_splits(config))
    assert (config.values, config.choices) == (values, {"model": "auto"})
    now = flatten(resolved.values)
    assert {key: now[key] for key, value in flatten(values).items() if now[key] != value} == {
        "batch_size": 64,
        "group_size": 4,
        "sampler.samples_per_class": 4,
        "dataset.split": "classes",
        "trainer.monitor": "map_at_r",
        "model._target_": "batchlab.models.ConvNet",
        "augment._target_": "batchlab.data.ImageAugment",
    }
