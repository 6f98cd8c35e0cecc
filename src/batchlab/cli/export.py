"""`batchlab export`"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from batchlab.cli.model_command import Answer, add_model_parser

if TYPE_CHECKING:
    from batchlab.inference import TrainedModel


def add_parser(commands: Any) -> None:
    parser = add_model_parser(
        commands, "export", _export, "write the model as ONNX, checked against torch", "--out faces.onnx"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="F.onnx", help="the file to write")


def _export(model: "TrainedModel", arguments: argparse.Namespace) -> Answer:
    difference = model.export(arguments.out)
    answer = {"out": str(arguments.out), "largest_difference": difference}
    return answer, [f"Saved {arguments.out}. onnxruntime's embeddings differ from torch's by at most {difference:.1e}."]
