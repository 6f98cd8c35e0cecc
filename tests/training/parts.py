"""A trainer that is put together without a config."""

import numpy as np

from batchlab.data import NoAugment, in_memory
from batchlab.data.loader import Loader
from batchlab.training import CosineSchedule
from batchlab.training.phases import Phase
from batchlab.training.settings import TrainerSettings
from batchlab.training.trainer import Trainer

ITEMS = in_memory(np.random.default_rng(0).normal(size=(48, 5)), np.arange(48) % 6).items


def trainer_of(state, steps, compute, loader=None, augment=None, schedule=None, **settings):
    phase = Phase(range(steps), ITEMS, schedule or CosineSchedule(20))
    settings = TrainerSettings(**{"eval_every": 2, "checkpoint_every": None} | settings)
    return Trainer(state, [phase], loader or Loader(), augment or NoAugment(), compute, settings, seed=0, batch_size=8)
