"""The command `batchlab calibrate`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from batchlab.cli.model_command import Answer, add_model_parser
from batchlab.findings import left_out_in_words

if TYPE_CHECKING:
    from batchlab.inference import TrainedModel


def add_parser(commands: Any) -> None:
    example = "dataset.test_root=others --out runs/calibrated"
    parser = add_model_parser(
        commands, "calibrate", _calibrate, "copy a model, with thresholds from your data", example
    )
    parser.add_argument("words", nargs="*", metavar="KEY=VALUE", help="the data, as for evaluate")
    parser.add_argument("--out", type=Path, required=True, metavar="RUN2", help="a new folder")


def _calibrate(model: "TrainedModel", arguments: argparse.Namespace) -> Answer:
    found = model.calibrate(*arguments.words, out=arguments.out)
    whose = "the run's own test data, " * found["own_test_data"]
    classes = f" in {found['classes']:,} classes" * (found["classes"] > 1)
    return found, [
        f"Fitted on {whose}{found['items']:,} items{classes}: {found['target_pairs']:,} target "
        f"and {found['impostor_pairs']:,} impostor pairs.",
        *filter(None, [left_out_in_words(found["left_out"])]),
        f"Their EER is {found['eer']:.2%}, at a threshold of {found['eer_threshold']:.4f}.",
        f"They serve for --far down to {found['lowest_far']:.2g}, times the number of items in a gallery.",
        f"Saved in {arguments.out}",
    ]
