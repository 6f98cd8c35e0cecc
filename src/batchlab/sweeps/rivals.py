"""The candidates of a race that was given no list: `auto`, and the settings that have beaten it on some data."""

from collections.abc import Collection

from batchlab.config.validate import Config
from batchlab.runs.identity import flatten
from batchlab.sweeps.grid import Grid


def choose_rivals(default: Config, typed: Collection[str]) -> list[Grid]:
    """Return the overrides of each rival, without those that would replace a `typed` key or its group's choice.

    docs/choosing.md has the evidence for them.

    Args:
        default: The resolved config of the race's settings as they are.
    """
    rivals: list[dict[str, object]] = [
        {"sampler": "hard", "group_size": 2},
        {"group_size": 4 if default.run.group_size == 2 else 2},
        {"loss": "supcon"},
        {"sampler": "graph", "loss": "supcon"},
    ]
    if default.choices.get("sampler") == "no_duplicates":
        rivals = [{"sampler": "neighbors"}, {"loss.temperature": 0.02}]
    elif (weight := flatten(default.values).get("loss.class_weight")) is not None:
        rivals.append({"loss.class_weight": 0.5 if weight == 2 else 2})
    fixed = {*typed, *(key.partition(".")[0] for key in typed)}
    grids = [{key: [f"{key}={value}"] for key, value in rival.items() if key not in fixed} for rival in rivals]
    return [grid for grid in grids if grid]
