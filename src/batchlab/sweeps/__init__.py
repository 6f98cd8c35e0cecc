"""Sweeps and races under Hydra, their folders, resuming, and the inspection of every sampler."""

from batchlab.sweeps.watcher import SweepWatcher

__all__ = ["SweepWatcher"]
