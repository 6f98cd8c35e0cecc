#!/usr/bin/env bash
# Installs the wheel and runs the default experiment, and then the tests: on the oldest Python with the oldest packages
# that pyproject.toml allows, and on the newest Python with the newest. It downloads about 6 GB.
#   scripts/test_versions.sh 3.10 3.13
set -euo pipefail
cd "$(dirname "$0")/.."
uv=${UV:-uv}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$uv" build --quiet --wheel --out-dir "$scratch"

check() {
    "$uv" venv --quiet --python "$1" "$scratch/$2"
    "$uv" pip install --quiet --python "$scratch/$2" --resolution "$2" --requirements pyproject.toml "$scratch"/*.whl
    "$scratch/$2/bin/python" -c 'import sys, torch; print("Python", sys.version.split()[0], "torch", torch.__version__)'
    (cd "$scratch/$2" && BATCHLAB_CACHE=cache bin/batchlab train)
    "$uv" pip install --quiet --python "$scratch/$2" --resolution "$2" --editable '.[dev]'
    OMP_NUM_THREADS=1 "$scratch/$2/bin/python" -m pytest --quiet --numprocesses=logical --dist=loadfile
}

check "${2:?Give the oldest and the newest Python}" highest
check "$1" lowest-direct
