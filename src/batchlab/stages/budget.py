"""Turning `trainer.minutes` into steps, by timing a model that is then thrown away."""

import time
from bisect import bisect_right
from contextlib import closing
from dataclasses import replace
from itertools import islice

import numpy as np

from batchlab.builders.data import Data
from batchlab.builders.evaluation import build_evaluation
from batchlab.builders.model import build_model
from batchlab.builders.trainer import build_trainer
from batchlab.compute.devices import Compute
from batchlab.config.auto import with_steps
from batchlab.config.validate import Config
from batchlab.training.trainer import Trainer
from batchlab.training.validation import Validation

MOST_STEPS = 10**9
WARM_UP_STEPS, TIMED_SECONDS, TIMED_SHARE = 2, 6.0, 0.1
TIMED_ITEMS, QUICK_SECONDS = 256, 1.0
"""The validation items that are timed, unless embedding them all is so quick that a whole validation can be."""


def fit_budget(config: Config, data: Data, compute: Compute) -> tuple[Config, Data]:
    """Return the config with the steps that fill its minutes, validations included, and the data to train on.

    The data keeps any features of a frozen backbone that the timing computed.
    """
    if config.trainer.minutes is None or data.splits.train is None:
        return config, data
    items, budget = data.splits.train.with_variants(), 60 * config.trainer.minutes
    endless = with_steps(config, MOST_STEPS, items).with_settings({"trainer.average_last": None})
    model = build_model(endless, data, compute, resumed=False)
    trainer = build_trainer(endless, data, model, compute, resumed=False)
    a_step = _time_a_step(trainer, min(TIMED_SECONDS, TIMED_SHARE * budget))
    a_validation = _time_a_validation(build_evaluation(endless, data, model, compute).validation, trainer)

    def seconds(steps: int) -> float:
        every = with_steps(config, steps, items).trainer.validation_interval or steps
        return steps * a_step + -(-steps // every) * a_validation

    def most_steps() -> int:
        return max(1, bisect_right(range(1, int(budget / a_step) + 1), budget, key=seconds))

    features = trainer.phases[0].items if trainer.head is not None else None
    return with_steps(config, compute.ranks.from_main(most_steps), items), replace(data, features=features)


def _time_a_step(trainer: Trainer, seconds: float) -> float:
    """Return the mean time of a step, in the last of ever longer runs that take about `seconds` together.

    The first steps are slower, while memory is allocated. Every rank takes the same number of steps.
    """
    with closing(trainer.batches()) as batches:

        def run(count: int) -> float:
            start = time.perf_counter()
            for batch in islice(batches, count):
                step = trainer.step(batch)
                if hasattr(trainer.state.sampler, "observe"):
                    trainer.state.sampler.observe(step.indices, step.embeddings)
            step.loss.item()  # Waits for the device.
            return time.perf_counter() - start

        run(WARM_UP_STEPS)
        steps, elapsed = 1, run(1)
        while trainer.compute.ranks.highest(int(3 * elapsed < seconds)):
            steps, elapsed = 2 * steps, run(2 * steps)
    return elapsed / steps


def _time_a_validation(validation: Validation | None, trainer: Trainer) -> float:
    """Return the time of a validation: a whole one if that is quick, and otherwise an estimate of its embedding."""
    if validation is None:
        return 0
    items, ranks = validation.evaluator.items, trainer.compute.ranks
    sample = items.subset(np.arange(min(len(items), TIMED_ITEMS)))
    if trainer.head is not None:
        validation.embed(sample)  # Only the first validation runs a frozen backbone.
    start = time.perf_counter()
    validation.embed(sample)
    estimate = (time.perf_counter() - start) * len(items) / len(sample)
    if trainer.head is not None or ranks.highest(int(estimate > QUICK_SECONDS)):
        return estimate
    validation.score(ranks)  # The first one also draws its pairs.
    start = time.perf_counter()
    validation.score(ranks)
    return time.perf_counter() - start
