"""The answers of a trained model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Verification:
    """The answer of `verify`. Two items are the `same` if their `score` reaches the `threshold`.

    The two rates are those at that threshold of the pairs that it was fitted on. A run without any has no rates, and
    decides nothing unless it is given a threshold. `llr` is the natural logarithm of how much likelier the score is
    for one class than for two, as calibrated on those pairs.
    """

    score: float
    same: bool | None
    threshold: float | None
    false_accept_rate: float | None
    miss_rate: float | None
    llr: float | None = None


@dataclass(frozen=True)
class Enrollment:
    """The answer of `enroll`: the counts of items that were `added`, and that the gallery has now, by name.

    An item that the gallery had under the same name is `skipped`.
    """

    added: dict[str, int]
    skipped: int
    removed: int
    names: dict[str, int]


@dataclass(frozen=True)
class Match:
    """A `name` of the gallery, and which of its items scored best."""

    name: str
    score: float
    item: str


@dataclass(frozen=True)
class Identification:
    """An item's best `matches`. `name` is the first one's if its score reaches the `threshold`, and otherwise None."""

    item: str
    name: str | None
    threshold: float | None
    matches: list[Match]
