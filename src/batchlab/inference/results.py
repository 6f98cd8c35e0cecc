"""What a trained model answers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Verification:
    """Two items are the `same` if their `score` reaches the `threshold`.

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
    """The items that were `added` by name, and those of each of the gallery's `names` now.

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
    """`name` is that of the first of the `matches` if its score reaches the `threshold`, and otherwise None."""

    item: str
    name: str | None
    threshold: float | None
    matches: list[Match]
