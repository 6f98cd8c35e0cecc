"""`python train.py KEY=VALUE...` is `batchlab train KEY=VALUE...`."""

import sys

from batchlab.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
