"""The commands that use a finished run: thin layers on `batchlab.load`, which print text or JSON."""

import argparse
import io
import json
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import batchlab
from batchlab.system.files import check_destination, write_whole
from batchlab.system.machine import import_quickly

if TYPE_CHECKING:
    from batchlab.inference import TrainedModel

Answer = tuple[dict[str, Any], list[str]]
"""For programs, and as lines for people."""
Command = Callable[["TrainedModel", argparse.Namespace], Answer]
PATHS = "files, or folders of them"


def add_model_commands(commands: Any) -> None:
    def add(command: Command, summary: str, example: str) -> argparse.ArgumentParser:
        name = command.__name__.lstrip("_")
        epilog = f"example: batchlab {name} runs/faces {example}"
        parser = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", epilog=epilog
        )
        parser.add_argument("run", type=Path, metavar="RUN", help="the folder of a finished run")
        parser.add_argument("--json", action="store_true", help="print one JSON object")
        parser.add_argument("--device", default="auto", help="cpu, cuda, cuda:1 or mps (default: the fastest)")
        parser.add_argument("--trust", action="store_true", help="let its settings run code from outside batchlab")
        parser.set_defaults(use=command, words=[])
        return parser

    def add_threshold(parser: argparse.ArgumentParser, far: str) -> None:
        either = parser.add_mutually_exclusive_group()
        either.add_argument("--far", type=float, metavar="RATE", help=f"{far} (default: the equal error rate)")
        either.add_argument("--threshold", type=float, metavar="SCORE", help="in place of one from validation data")

    evaluate = add(_evaluate, "score a trained model on other data or trials", "dataset.test_root=others")
    evaluate.add_argument("words", nargs="*", metavar="KEY=VALUE", help="keys of dataset, evaluation and loader")
    evaluate.add_argument("--scores", type=Path, metavar="F.csv", help="write the score of each trial")

    embed = add(_embed, "write the embeddings of files", "photos --out photos.npz")
    embed.add_argument("words", nargs="+", metavar="PATH", help=PATHS)
    embed.add_argument("--out", type=Path, required=True, metavar="F.npz", help="gets `embeddings` and `paths`")

    verify = add(_verify, "say whether two files are of the same class", "a.jpg b.jpg --far 0.001")
    verify.add_argument("a", metavar="A", help="a file")
    verify.add_argument("b", metavar="B", help="another")
    add_threshold(verify, "the share of impostor pairs that may be accepted")

    identify = add(_identify, "find files' best matches in a gallery", "--gallery staff visitor.jpg")
    identify.add_argument("words", nargs="+", metavar="PATH", help=PATHS)
    identify.add_argument("--gallery", required=True, metavar="DIR", help="has a folder or a file for each name")
    identify.add_argument("--top", type=int, default=5, metavar="N", help="names to show (default: 5)")
    add_threshold(identify, "the share of strangers that may be given a name")

    export = add(_export, "write the model as ONNX, checked against torch", "--out faces.onnx")
    export.add_argument("--out", type=Path, required=True, metavar="F.onnx", help="the file to write")


def use_model(arguments: argparse.Namespace) -> None:
    """Only the answer goes to standard output."""
    remarks: list[str] = []

    def remark(message: Warning | str, *_: Any, **__: Any) -> None:
        remarks.append(str(message))
        print(f"warning: {message}", file=sys.stderr)

    import_quickly("batchlab.inference")
    with warnings.catch_warnings(), redirect_stdout(sys.stderr):
        warnings.showwarning = remark
        model = batchlab.load(arguments.run, device=arguments.device, trust=arguments.trust)
        answer, lines = arguments.use(model, arguments)
    text = json.dumps(answer | {"warnings": remarks}, indent=2) if arguments.json else "\n".join(lines)
    print(text.encode(encoding := sys.stdout.encoding or "utf-8", "backslashreplace").decode(encoding))


def _evaluate(model: "TrainedModel", arguments: argparse.Namespace) -> Answer:
    result = model.evaluate(*arguments.words, scores=arguments.scores)
    whose = "The run's own test data" if result["own_test_data"] else "Other data"
    lines = [f"{whose}: {result['protocol']['items']:,} items in {result['protocol']['classes']:,} classes"]
    figures = result["test"] | {"eer_threshold": result["eer_threshold"]}
    lines += [f"{name:28} {value:.4f}" for name, value in figures.items() if isinstance(value, float)]
    return result, lines + [f"Saved {arguments.scores}"] * (arguments.scores is not None)


def _embed(model: "TrainedModel", arguments: argparse.Namespace) -> Answer:
    import numpy as np

    check_destination(out := arguments.out.expanduser(), ".npz")
    if any(Path(word).expanduser().resolve() == out.resolve() for word in arguments.words):
        raise batchlab.UserError(f"{out} is one of the inputs. Choose another name for --out.")
    paths, embeddings, content = model.names(arguments.words), model.embed(arguments.words), io.BytesIO()
    np.savez(content, embeddings=embeddings, paths=np.array(paths))
    write_whole(out, content.getvalue())
    items, dimensions = embeddings.shape
    answer = {"out": str(out), "items": items, "dimensions": dimensions}
    return answer, [f"Saved {items:,} x {dimensions:,} embeddings in {out}"]


def _verify(model: "TrainedModel", arguments: argparse.Namespace) -> Answer:
    found = model.verify(arguments.a, arguments.b, far=arguments.far, threshold=arguments.threshold)
    if found.threshold is None:
        return asdict(found), [f"score {found.score:.4f}"]
    lines = [f"{'same' if found.same else 'different'}: score {found.score:.4f}, threshold {found.threshold:.4f}"]
    if found.false_accept_rate is not None:
        lines.append(
            f"On validation data, that threshold accepts {found.false_accept_rate:.2%} of impostor pairs "
            f"and misses {found.miss_rate:.2%} of true pairs."
        )
    return asdict(found), lines


def _identify(model: "TrainedModel", arguments: argparse.Namespace) -> Answer:
    options = {name: getattr(arguments, name) for name in ("top", "far", "threshold")}
    results, lines = model.identify(arguments.words, arguments.gallery, **options), []
    for found in results:
        line = "" if found.threshold is None else f" (threshold {found.threshold:.4f})"
        lines.append(f"{found.item}: {'unknown' if found.name is None else found.name}{line}")
        lines += [f"  {match.score:7.4f}  {match.name}  {match.item}" for match in found.matches]
    return {"results": [asdict(found) for found in results]}, lines


def _export(model: "TrainedModel", arguments: argparse.Namespace) -> Answer:
    difference = model.export(arguments.out)
    answer = {"out": str(arguments.out), "largest_difference": difference}
    return answer, [f"Saved {arguments.out}. onnxruntime's embeddings differ from torch's by at most {difference:.1e}."]
