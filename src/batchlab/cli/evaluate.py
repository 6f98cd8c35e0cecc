"""The command `batchlab evaluate`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from batchlab.cli.model_command import Answer, add_force, add_model_parser
from batchlab.findings import left_out_in_words
from batchlab.runs.scores import group_lines

if TYPE_CHECKING:
    from batchlab.inference import TrainedModel


def add_parser(commands: Any) -> None:
    parser = add_model_parser(
        commands, "evaluate", _evaluate, "score a trained model on other data or trials", "dataset.test_root=others"
    )
    parser.add_argument("words", nargs="*", metavar="KEY=VALUE", help="keys of dataset, evaluation and loader")
    parser.add_argument("--scores", type=Path, metavar="F.csv", help="write the score of each trial")
    parser.add_argument("--scores-format", choices=("csv", "kaldi", "wespeaker"), default="csv", help="(default: csv)")
    add_force(parser)


def _evaluate(model: "TrainedModel", arguments: argparse.Namespace) -> Answer:
    options = {name: getattr(arguments, name) for name in ("scores", "scores_format", "force")}
    result = model.evaluate(*arguments.words, **options)
    whose = "The run's own test data" if result["own_test_data"] else "Other data"
    lines = [f"{whose}: {_describe_size(result['protocol'])}"]
    lines += filter(None, [left_out_in_words(result["left_out"])])
    metrics = result["test"] | {"eer_threshold": result["eer_threshold"]}
    for name, scores in result.get("test_sets", {}).items():
        metrics |= {f"{name}.{key}": value for key, value in scores.items()}
    lines += [f"{name:28} {value:.4f}" for name, value in metrics.items() if isinstance(value, float)]
    for name, scores in (result.get("test_sets", {}) | {"test": result["test"]}).items():
        lines += [f"{name}, by group:", *group_lines(scores)] * ("groups" in scores)
    return result, lines + [f"Saved {arguments.scores}"] * (arguments.scores is not None)


def _describe_size(protocol: dict[str, Any]) -> str:
    if "classes" in protocol:
        return f"{protocol['items']:,} items in {protocol['classes']:,} classes"
    if "scored_pairs" in protocol:
        return f"{protocol['scored_pairs']:,} scored pairs"
    return f"{protocol['queries']:,} queries among {protocol['documents']:,} documents"
