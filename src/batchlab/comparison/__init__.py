"""Statistics and verdicts from run folders, as data. `batchlab.report` renders them. Nothing here imports torch."""

__all__: list[str] = []
