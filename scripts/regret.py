"""The settings of bench_defaults.py, the regrets that follow from its scores, and the tables of docs/choosing.md."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from scipy import stats

Results = dict[str, dict[str, Any]]
"""The entry of each dataset in docs/choosing.json."""

AUTO = "auto"
FORMER = "sampler=m_per_class loss=default optimizer.lr=0.003"
SAMPLERS = (
    "sampler=distinct group_size=2",
    "sampler=distinct group_size=4",
    "sampler=m_per_class",
    "sampler=meta group_size=2",
    "sampler=hard group_size=2",
    "sampler=retired/priority group_size=2",
    "sampler=balanced",
)
WEIGHTS = tuple(f"loss.class_weight={weight}" for weight in (0.1, 0.5, 2))
RATES = tuple(f"optimizer.lr={rate}" for rate in (0.001, 0.003, 0.01, 0.03))
RIVALS = (
    FORMER,
    "loss=supcon",
    "sampler=graph loss=supcon",
    "sampler=hierarchical sampler.clusters=auto loss=supcon",
    "sampler=meta group_size=4 loss.memory=256",
    "sampler=random loss=amsoftmax",
)


def leads(result: dict[str, Any]) -> dict[str, float]:
    """Return each setting's mean validation lead over the finalists, on the replicates that it has."""
    scores = result["validation"]
    finalists = np.mean([each for each in scores.values() if len(each) > 1], axis=0)
    found = {setting: float(np.mean(each - finalists[: len(each)])) for setting, each in scores.items()}
    return found | dict.fromkeys(result["same_as_auto"], found[AUTO])


def chosen_without(name: str, results: Results) -> str:
    """Return the setting that the rule would give a dataset if its values came from the other datasets alone.

    The sampler and the group size come from all the others. The classifier's weight and the learning rate come from
    those in the same branch of the rule.
    """

    def branch(result: dict[str, Any]) -> float:
        return result["auto"]["loss.class_weight"]

    def best(settings: Sequence[str], among: Iterable[dict[str, Any]]) -> str:
        tables = list(map(leads, among))
        everywhere = [setting for setting in settings if all(setting in table for table in tables)]
        return max(everywhere, key=lambda setting: fmean(table[setting] for table in tables))

    others = [result for other, result in results.items() if other != name]
    alike = [result for result in others if branch(result) == branch(results[name])]
    return " ".join([best(SAMPLERS, others), best(WEIGHTS, alike), best(RATES, alike)])


def regrets(results: Results, role: str) -> dict[str, np.ndarray]:
    """Return, for each dataset and fresh replicate, the best setting's test score less that of `role`."""
    return {name: _scores(result, "best") - _scores(result, role) for name, result in results.items()}


def tables(results: Results) -> dict[str, str]:
    return {"regret": _regret(results), "vectors": _vectors(results), "settings": _settings(results)}


def _regret(results: Results) -> str:
    columns = [regrets(results, role) for role in ("auto", "left_out", "former")]
    rows = [
        [
            name,
            f"{result['train']['items']:,} {result['kind']} of {result['train']['classes']:,}: {result['shape']}",
            _code(result["test"]["best"]["setting"]),
            f"{_scores(result, 'auto').mean():.1f}",
            *(_with_interval(column[name]) for column in columns),
        ]
        for name, result in results.items()
    ]
    for label, summarise in (("Mean", fmean), ("Worst", max)):
        figures = (summarise([each.mean() for each in column.values()]) for column in columns)
        rows.append([f"**{label}**", "", "", "", *(f"**{_points(figure)}**" for figure in figures)])
    header = ["Dataset", "Training items and classes", "Best fixed setting", "Score of `auto`"]
    return _table([*header, "Regret", "Left out", "0.1's default"], rows, 3)


def _vectors(results: Results) -> str:
    rows = [
        [
            name,
            f"{_scores(result, 'raw').mean():.1f}",
            *(_with_interval(_scores(result, role) - _scores(result, "raw")) for role in ("auto", "mlp")),
        ]
        for name, result in results.items()
        if "raw" in result["test"]
    ]
    return _table(["Dataset", "Raw vectors", "Gain of `auto`", "Gain of 0.1's default, with `mlp`"], rows, 1)


def _settings(results: Results) -> str:
    """Each setting's validation lead over `auto`, on the replicate that all settings have."""
    groups = [[name] for name, result in results.items() if result["kind"] != "vectors"]
    groups.append([name for name, result in results.items() if result["kind"] == "vectors"])

    def lead(setting: str, names: list[str]) -> str:
        found = [
            scores.get(setting, scores[AUTO])[0] - scores[AUTO][0]
            for scores, same in ((results[name]["validation"], results[name]["same_as_auto"]) for name in names)
            if setting in scores or setting in same
        ]
        return _points(fmean(found)) if found else ""

    settings = [*SAMPLERS[1:], *RIVALS[1:], *WEIGHTS, *RATES]
    rows = [[_code(setting), *(lead(setting, names) for names in groups)] for setting in settings]
    return _table(["Setting", *(names[0] for names in groups[:-1]), "Vectors, mean"], rows, 1)


def _scores(result: dict[str, Any], role: str) -> np.ndarray:
    return np.array(result["test"][role]["scores"])


def _with_interval(differences: np.ndarray) -> str:
    if not differences.any():
        return "0"
    return f"{_points(differences.mean())} ± {stats.sem(differences) * stats.t.ppf(0.975, len(differences) - 1):.1f}"


def _points(value: float) -> str:
    return f"{round(value, 1) + 0:.1f}"


def _code(setting: str) -> str:
    return f"`{setting.removeprefix('sampler=')}`"


def _table(header: list[str], rows: list[list[str]], text_columns: int) -> str:
    rule = ["---"] * text_columns + ["--:"] * (len(header) - text_columns)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *rows])
