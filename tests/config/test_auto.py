import numpy as np
import pytest

from batchlab.builders.data import build_splits
from batchlab.config.auto import resolve_auto
from batchlab.config.compose import compose, plain_values
from batchlab.config.validate import Config
from batchlab.runs.identity import flatten
from batchlab.samplers.sizes import auto_group_size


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


@pytest.mark.parametrize(
    ("classes", "size", "batch_size", "expected"),
    [
        (6, 100, None, 32),
        (6, 100, 64, 32),
        (6, 100, 16, 4),
        (6, 100, 100, 20),
        (6, 100, 4, 2),
        (99, 9, 30, 5),
        (99, 3, 9, 3),
    ],
)
def test_the_group_size_makes_the_batch_that_was_asked_for(classes, size, batch_size, expected):
    assert auto_group_size(np.full(classes, size), batch_size) == expected
