"""Jobs under Hydra: launching them, the sweep folder, resuming, and inspecting every sampler."""

from batchlab.sweeps.folder import SweepWatcher

__all__ = ["SweepWatcher"]
