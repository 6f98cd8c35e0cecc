"""`batchlab embed`"""

import argparse
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

from batchlab.cli.model_command import PATHS, Answer, add_model_parser
from batchlab.errors import UserError
from batchlab.system.files import check_destination, write_atomically

if TYPE_CHECKING:
    from batchlab.inference import TrainedModel


def add_parser(commands: Any) -> None:
    parser = add_model_parser(commands, "embed", _embed, "write the embeddings of files", "photos --out photos.npz")
    parser.add_argument("words", nargs="+", metavar="PATH", help=PATHS)
    parser.add_argument("--out", type=Path, required=True, metavar="F.npz", help="gets `embeddings` and `paths`")


def _embed(model: "TrainedModel", arguments: argparse.Namespace) -> Answer:
    import numpy as np

    check_destination(out := arguments.out.expanduser(), ".npz")
    if any(Path(word).expanduser().resolve() == out.resolve() for word in arguments.words):
        raise UserError(f"{out} is one of the inputs. Choose another name for --out.")
    paths, embeddings, content = model.names(arguments.words), model.embed(arguments.words), io.BytesIO()
    np.savez(content, embeddings=embeddings, paths=np.array(paths))
    write_atomically(out, content.getvalue())
    items, dimensions = embeddings.shape
    answer = {"out": str(out), "items": items, "dimensions": dimensions}
    return answer, [f"Saved {items:,} x {dimensions:,} embeddings in {out}"]
