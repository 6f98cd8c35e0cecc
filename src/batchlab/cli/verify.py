"""The command `batchlab verify`."""

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from batchlab.cli.model_command import Answer, add_model_parser, add_threshold, note_files_among

if TYPE_CHECKING:
    from batchlab.inference import TrainedModel


def add_parser(commands: Any) -> None:
    parser = add_model_parser(
        commands, "verify", _verify, "say whether two items are of the same class", "a.jpg b.jpg --far 0.001"
    )
    parser.add_argument("a", metavar="A", help="a file, or for a model of text a text")
    parser.add_argument("b", metavar="B", help="another")
    add_threshold(parser, "the share of impostor pairs that may be accepted (default: the equal error rate)")


def _verify(model: "TrainedModel", arguments: argparse.Namespace) -> Answer:
    note_files_among(model, [arguments.a, arguments.b], "Give the text itself.")
    found = model.verify(arguments.a, arguments.b, far=arguments.far, threshold=arguments.threshold)
    if found.threshold is None:
        return asdict(found), [f"score {found.score:.4f}"]
    lines = [f"{'same' if found.same else 'different'}: score {found.score:.4f}, threshold {found.threshold:.4f}"]
    if found.false_accept_rate is not None:
        lines.append(
            f"Where it was fitted, that threshold accepts {found.false_accept_rate:.2%} of impostor pairs "
            f"and misses {found.miss_rate:.2%} of true pairs."
        )
    if found.llr is not None:
        lines.append(f"Calibrated on those pairs, the log-likelihood ratio is {found.llr:+.2f}.")
    return asdict(found), lines
