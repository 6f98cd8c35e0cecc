"""The `batchlab train` command."""

import argparse
from typing import Any

from batchlab.cli.model_command import add_force
from batchlab.config.compose import config_groups
from batchlab.sweeps.launching import launch

EXAMPLES = """\
examples:
  batchlab train sampler=hierarchical
  batchlab train dataset=folder dataset.root=photos/ trainer.steps=2000
  batchlab train -m sampler=random,meta seed=0,1,2

Hydra's own flags work too: --cfg job prints every setting, and --config-dir DIR adds your own config files."""


def add_parser(commands: Any) -> None:
    choices = "\n".join(f"  {group}={'|'.join(names)}" for group, names in config_groups().items())
    parser = commands.add_parser(
        "train",
        help="train and score a model, or a sweep of them",
        description="Train an embedding model, and score it on held-out data.",
        epilog=f"choices:\n{choices}\n\n{EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("words", nargs="*", metavar="KEY=VALUE", help="settings to change")
    parser.add_argument("-m", "--multirun", action="store_true", help="run every combination of KEY=A,B,C")
    add_force(parser)
    parser.set_defaults(handler=_train)


def _train(arguments: argparse.Namespace) -> None:
    launch(arguments.words)
