"""What the fork server imports, once for all workers."""

import signal

from batchlab.system.machine import import_quickly
from batchlab.system.signals import handling

with handling([signal.SIGINT], lambda *_: None):  # Ctrl-C is for the launcher.
    for module in ("batchlab.experiment", "batchlab.sweeps.local.serving", "matplotlib.backends.backend_agg"):
        import_quickly(module)
