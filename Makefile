PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
export PATH := $(CURDIR)/.services/bin:$(PATH)

.PHONY: run install test test-services lint docs

# Trains Pendulum. Pass more flags as in: make run ARGS="--set seed=1"
run: .venv/core
	$(BIN)/tqcflow train Pendulum-v1 $(ARGS)

install: .venv/extras

test: install
	$(BIN)/python -m pytest -m "not services" --numprocesses 2 --dist loadfile $(ARGS)

# Needs the programs that .ci/services installs. A missing one is a failure.
test-services: install
	$(BIN)/python -m pytest -m services $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

docs: .venv/core
	$(BIN)/python docs/generate_config.py

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("tqcflow needs Python 3.11 or newer: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing tqcflow into .venv"
	$(PIP) --editable .
	@touch $@

.venv/extras: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing tqcflow and its extras into .venv"
	$(PIP) --editable ".[mujoco,dev]"
	@touch .venv/core $@
