"""The run folder: its files, what was asked of it, and when a run may resume in it. Nothing here imports torch."""
