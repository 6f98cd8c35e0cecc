"""The command `batchlab embed`."""

import argparse
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

from batchlab.cli.model_command import PATHS, Answer, add_force, add_model_parser, add_texts, read_items
from batchlab.system.files import write_atomically
from batchlab.system.outputs import check_destination, guard_outputs

if TYPE_CHECKING:
    from batchlab.inference import TrainedModel


def add_parser(commands: Any) -> None:
    parser = add_model_parser(commands, "embed", _embed, "write the embeddings of files", "photos --out photos.npz")
    parser.add_argument("words", nargs="*", metavar="PATH", help=f"{PATHS}, Kaldi folders, or files of texts")
    add_texts(parser)
    parser.add_argument("--queries", action="store_true", help="give texts the prompt of a query, not of a document")
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="F.npz",
        help="gets `embeddings` and `paths`. F.ark is Kaldi's, with F.scp",
    )
    add_force(parser)


def _embed(model: "TrainedModel", arguments: argparse.Namespace) -> Answer:
    import numpy as np

    from batchlab.inference.kaldi_files import check_archive_keys, write_archive

    check_destination(out := arguments.out.expanduser(), ".npz", ".ark")
    is_archive, given = out.suffix.lower() == ".ark", [Path(word).expanduser() for word in arguments.words]
    lists = [folder / "wav.scp" for folder in given]
    with guard_outputs("embed", [out, *[out.with_suffix(".scp")] * is_archive], [*given, *lists], arguments.force):
        paths = model.names(items := read_items(model, arguments.words, arguments.text))
        if is_archive:
            check_archive_keys(paths)
            write_archive(out, paths, embeddings := model.embed(items, queries=arguments.queries))
        else:
            embeddings, content = model.embed(items, queries=arguments.queries), io.BytesIO()
            np.savez(content, embeddings=embeddings, paths=np.array(paths))
            write_atomically(out, content.getvalue(), private=True)
    count, dimensions = embeddings.shape
    answer = {"out": str(out), "items": count, "dimensions": dimensions}
    return answer, [f"Saved {count:,} x {dimensions:,} embeddings in {out}"]
