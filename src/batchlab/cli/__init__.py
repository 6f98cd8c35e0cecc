"""The `batchlab` command, with a file for each subcommand. torch is imported only once there is work to do."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence

from batchlab.cli import (
    audit,
    calibrate,
    cluster,
    compare,
    embed,
    enroll,
    evaluate,
    export,
    identify,
    inspect,
    race,
    resume,
    train,
    verify,
)
from batchlab.config.trust import find_modules_here
from batchlab.errors import UserError
from batchlab.system.version import __version__

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in ("strict", "surrogateescape"):
        sys.stdout.reconfigure(errors="backslashreplace")  # A Windows console or pipe may have only cp1252.
    arguments = _parse(list(sys.argv[1:] if argv is None else argv))
    find_modules_here()
    try:
        arguments.handler(arguments)
    except (UserError, OSError) as error:
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        print("Interrupted.", file=sys.stderr)
        return 128 + getattr(stop, "number", signal.SIGINT)
    return 0


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="batchlab", description="Metric-learning experiments.")
    parser.add_argument("--version", action="version", version=f"batchlab {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True, metavar="COMMAND")
    using = evaluate, audit, calibrate, embed, verify, enroll, identify, cluster, export
    for command in (train, race, resume, inspect, compare, *using):
        command.add_parser(commands)

    arguments, unparsed = parser.parse_known_args(argv)
    if arguments.command == "train":  # Hydra has flags of its own, and parses that command again.
        arguments.words = argv[1:]
    elif unknown := [word for word in unparsed if word.startswith("-") or "words" not in arguments]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    elif unparsed:  # argparse takes no more words once a flag has come between them.
        arguments.words = [*arguments.words, *unparsed]
    return arguments
