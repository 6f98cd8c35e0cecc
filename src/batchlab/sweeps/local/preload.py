"""The modules that the fork server imports once for all workers."""

import atexit
import os
import signal
import sys

from batchlab.system.machine import import_quickly
from batchlab.system.signals import handle_signals

with handle_signals([signal.SIGINT], lambda *_: None):  # Ctrl-C is for the launcher.
    for module in ("batchlab.experiment", "batchlab.sweeps.local.serving", "matplotlib.backends.backend_agg"):
        import_quickly(module)

if "multiprocessing.forkserver" in " ".join(sys.orig_argv):
    atexit.register(os._exit, 0)  # It has nothing to save, and whoever reads the output waits until it has gone.
