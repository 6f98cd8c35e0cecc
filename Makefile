PYTHON ?= python3
BIN := .venv/bin
ARGS ?=
OLDEST := 3.10
NEWEST := 3.13
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=logical --maxprocesses=8 --dist=loadfile

.PHONY: help install train test test-quick test-gpu test-versions resolve lint format docs settings

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-14s %s\n", $$1, $$2}' Makefile

install: .venv/.installed ## Set up .venv, and nothing else

train: install ## Run an experiment: make train ARGS="sampler=meta"
	$(BIN)/python train.py $(ARGS)

test: install ## Run all the tests: make test ARGS="-k samplers"
	$(PYTEST) $(ARGS)

test-quick: install ## Run the tests that are not marked slow
	$(PYTEST) -m "not slow" $(ARGS)

test-gpu: install ## Run the tests of CUDA or MPS, and a short benchmark
	$(BIN)/python -m pytest tests/compute tests/training tests/sweeps/test_local.py $(ARGS)
	$(BIN)/python scripts/bench_device.py

test-versions: install ## Run the wheel and the tests with the oldest and the newest Python and packages
	UV=$(CURDIR)/$(BIN)/uv scripts/test_versions.sh $(OLDEST) $(NEWEST)

resolve: install ## Check that every extra can be installed on the oldest and newest Python
	for python in $(OLDEST) $(NEWEST); do \
		$(BIN)/uv pip compile --quiet --all-extras --python-version $$python pyproject.toml >/dev/null || exit; \
	done

lint: install ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install ## Fix what ruff can fix
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

docs: install ## Build the manual as a site, in site/
	$(BIN)/python -m mkdocs build --strict

settings: install ## Regenerate conf/common.yaml and docs/reference.md
	$(BIN)/python scripts/write_defaults.py
	$(BIN)/python scripts/write_reference.py

.venv/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 10) <= sys.version_info < (3, 14))' || \
		{ echo "batchlab needs Python 3.10 to 3.13. Name one: make install PYTHON=python3.12"; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[dev,docs]"
	@touch $@
