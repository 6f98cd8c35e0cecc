"""The schema of a run's metrics.json."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from batchlab.runs.folder import RUN_FORMAT

Status = Literal["running", "finished", "paused", "interrupted", "failed"]
Scores = dict[str, Any]
"""Metrics by name. Most are numbers, and a few are tables, such as `recall_per_class` and `groups`."""


class _Entries(BaseModel):
    """A JSON object that keeps its unknown keys, which a later release may have added."""

    model_config = ConfigDict(extra="allow", frozen=True, defer_build=True)

    def as_dict(self) -> dict[str, Any]:
        """Return the entries that were read or set, without the defaults of the others."""
        return self.model_dump(exclude_unset=True)


class FileDigest(_Entries):
    """A file that a run was made from. Only the digest is compared, so the file may move."""

    path: str
    digest: str


class PartSize(_Entries):
    items: int
    classes: int


class DataSummary(_Entries):
    """A run's data and its split.

    Attributes:
        shared_fingerprint: The fingerprint that all draws of the validation part share.
        sizes: The sizes of "train", "validation" and "test", where the run has that part.
        skipped: The number of files that could not be read, and of rows without a text.
        truncated: The number of texts that were cut.
        left_out: The number of items in no part, for each reason in `findings.REASONS`, and that of "trials".
    """

    fingerprint: str | None = None
    shared_fingerprint: str | None = None
    split: str | None = None
    sizes: dict[str, PartSize] = {}
    skipped: int = 0
    truncated: int = 0
    left_out: dict[str, int] = {}
    input_shape: list[Any] = []

    @property
    def has_fixed_validation(self) -> bool:
        """True if the data brought its own validation part. batchlab 0.1 did not record that."""
        return "shared_fingerprint" in self.model_fields_set and self.shared_fingerprint is None


class Hardware(_Entries):
    device: str | None = None
    name: str | None = None
    threads: int | None = None
    ranks: int | None = None
    system: str | None = None


class Pause(_Entries):
    """A pause at `share` of a run's `steps`. `score` is the monitored metric that it would have had by ending there."""

    share: float
    step: int
    steps: int
    score: float | None = None
    validation_seconds: float = 0.0


class RunMetrics(_Entries):
    """The entries of metrics.json. An entry has its default until the run reaches the stage that records it.

    Attributes:
        seed: The seed as it was typed, which is a whole number in a finished run.
        environment: A digest of each environment variable that a setting takes.
        sources: The user's code, the first weights and the files that the run was made from.
        auto: The reason for each setting that was `auto`, or "" where it got the usual value.
        minutes: The `trainer.minutes` from which the steps were timed.
        inherited: The settings taken from the run that `model.weights` names.
        variants: The suffixes of the training classes that speeds or rotations made.
        loggers: The id of each logger's own record.
        pauses: The points at which `trainer.pause_at` has stopped the run.
        extended_from: The steps and scores with which the run had finished, each time that it was extended.
        machine_fault: True if the run failed for a reason such as a full disk, and may finish if it is run again.
        data_fault: True if the run failed on its data, so that its `error` may name people.
    """

    format: int = RUN_FORMAT
    status: Status

    # The request
    sampler: str | None = None
    seed: Any = None
    choices: dict[str, Any] = {}
    overrides: list[str] = []
    config_dirs: list[str] = []
    environment: dict[str, str] = {}

    # The set-up
    identity: str | None = None
    sources: dict[str, FileDigest] = {}
    data: DataSummary = DataSummary()
    protocol: dict[str, Any] = {}
    monitor: str | None = None
    precision: str | None = None
    hardware: Hardware = Hardware()
    versions: dict[str, Any] = {}
    auto: dict[str, str] = {}
    minutes: float | None = None
    inherited: dict[str, Any] | None = None
    initial_weights: str | None = None
    variants: list[str] | None = None
    diagnostics: dict[str, bool | int | float | None] = {}
    loggers: dict[str, Any] = {}

    # The results
    raw_validation: Scores = {}
    initial_validation: Scores = {}
    steps: int = 0
    best_step: int | None = None
    train_seconds: float = 0.0
    items_per_second: float = 0.0
    validation: Scores = {}
    test: Scores = {}
    test_sets: dict[str, Scores] = {}
    pauses: list[Pause] = []
    extended_from: list[dict[str, Any]] = []
    warnings: list[str] = []
    error: str | None = None
    machine_fault: bool = False
    data_fault: bool = False

    @property
    def is_finished(self) -> bool:
        return self.status == "finished"

    def pause_at(self, share: float) -> Pause | None:
        return next((pause for pause in self.pauses if pause.share == share), None)

    @property
    def failed_by_itself(self) -> bool:
        """True if the run failed through no fault of the machine, and so would fail again."""
        return self.status == "failed" and not self.machine_fault
