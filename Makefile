# Every target does its own set-up, in .venv.
VENV ?= .venv
PYTHON ?= python$(shell cat .python-version)
TORCH ?= torch==2.13.0
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: run test lint docs test-long test-sparse test-postgres gpu-check

run: $(VENV)/core
	$(BIN)/dymag-ode run $(ARGS)

test: $(VENV)/dev
	$(BIN)/pytest -n 2 $(ARGS)

lint: $(VENV)/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/dev
	$(BIN)/mkdocs build --strict --quiet

test-long: $(VENV)/dev
	$(BIN)/pytest -n 2 --hypothesis-profile long -m hypothesis

test-sparse: $(VENV)/sparse
	$(BIN)/python -c "import torch_sparse"
	$(BIN)/pytest tests/graph -k sparse

test-postgres: $(VENV)/dev
	PYTHON=$(BIN)/python bash tests/postgres.sh

gpu-check: $(VENV)/dev
	$(BIN)/python -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'torch finds no CUDA device.')"
	$(BIN)/pytest -k cuda
	$(BIN)/python -m experiments.speed peers --device cuda

$(VENV)/core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) "$(TORCH)"
	$(INSTALL) -e .
	touch $@

# TorchDyn asks for torchvision, which it does not use and which may replace torch.
$(VENV)/dev: $(VENV)/core
	$(INSTALL) -e ".[dev]"
	$(INSTALL) --no-deps torchdyn torchcde torchsde trampoline
	touch $@

# These are built from source against the installed torch, in about 20 minutes.
$(VENV)/sparse: $(VENV)/dev
	$(INSTALL) setuptools wheel
	$(INSTALL) --no-build-isolation torch-scatter torch-sparse
	touch $@
