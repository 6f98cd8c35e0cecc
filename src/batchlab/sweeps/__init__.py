"""Jobs under Hydra: launching them, the sweep folder, races, resuming, and inspecting every sampler."""

from batchlab.sweeps.watcher import SweepWatcher

__all__ = ["SweepWatcher"]
