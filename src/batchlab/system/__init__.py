"""The machine under a run: its CPU, signals, worker processes, files, locks and faults."""
