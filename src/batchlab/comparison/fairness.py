"""The training conditions that a comparison's candidates shared, and those that differed."""

from collections.abc import Callable

from batchlab.comparison.naming import join_names, numeric_order
from batchlab.comparison.ranking import Comparison
from batchlab.comparison.runs import Run

RATE = "optimizer.lr"
SETTINGS = {"loss": "loss", "learning rate": RATE, "steps": "trainer.steps", "batch size": "batch_size"}


def describe_conditions(comparison: Comparison) -> str:
    """Say which conditions were the same for all candidates, and which could explain a difference in score."""
    runs = comparison.runs
    same, different = ["splits" if comparison.replicates.splits_vary else "split"], []
    weights = {(run.repeat.seed, run.metrics.initial_weights) for run in runs}
    if len(weights) > len(comparison.replicates.seeds):
        different.append("initial weights")
    elif all(digest for _, digest in weights):
        same.append("initial weights for each seed")

    conditions: dict[str, Callable[[Run], object]] = {
        "loss": lambda run: run.settings.get("loss"),
        "learning rate": lambda run: comparison.names.value(RATE, run.settings.get(RATE, "")) or None,
        "steps": lambda run: run.metrics.steps,
        "batch size": lambda run: run.settings.get("batch_size"),
        "group size": _group_size,
        "precision": lambda run: run.metrics.precision,
    }
    for name, read in conditions.items():
        values = list(dict.fromkeys(str(read(run)) for run in runs if read(run) is not None))
        partly = ", where the sampler has one" if name == "group size" and None in map(read, runs) else ""
        if comparison.best_over and SETTINGS.get(name) == comparison.best_over:
            continue
        by_split = {(run.repeat.split, read(run)) for run in runs if read(run) is not None}
        if len(values) > 1 and len(by_split) == len(dict(by_split)):
            same.append(f"{name} on each split")
        elif len(values) > 1:
            different.append(f"{name} ({join_names(values)})")
        elif name == "loss" and any(key.startswith("loss.") for key in comparison.factors):
            different.append("the loss's options")
        elif values:
            same.append(f"{name} ({values[0]}{partly})")

    who = "The candidates that ran to the end" if comparison.stopped else "Every candidate"
    text = f"{who} had the same {join_names(same)}."
    if different:
        text += f" They differ in {join_names(different)}, which may account for a difference in score."
    if key := comparison.best_over:
        name = next((name for name in SETTINGS if SETTINGS[name] == key), key)
        tried = {comparison.names.value(key, each.values[key]) for each in comparison.candidates if key in each.values}
        text += f" Each is taken at its own best {name}, out of {join_names(sorted(tried, key=numeric_order))}."
    elif RATE not in comparison.factors and len(comparison.candidates) > 1:
        text += f" One learning rate may suit some candidates better than others: sweep it, with --best-over {RATE}."
    for kind in ("hardware", "versions"):
        if any(getattr(run.metrics, kind) != getattr(runs[0].metrics, kind) for run in runs):
            text += f" Not all ran with the same {kind}."
    return text


def _group_size(run: Run) -> str | None:
    classes, batch = (run.settings.get(key, "") for key in ("sampler.classes_per_batch", "batch_size"))
    if classes.isdigit() and batch.isdigit():
        return str(int(batch) // max(int(classes), 1))
    return run.settings.get("sampler.samples_per_class")
