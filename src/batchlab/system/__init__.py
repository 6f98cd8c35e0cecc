"""The operating system under a run: CPU, memory, signals, worker processes, files, locks and faults."""
