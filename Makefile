PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
ENGINE ?= $(if $(shell docker info 2>/dev/null | grep 'Server Version'),docker,podman)
COMPOSE ?= docker compose --file containers/compose.yaml
export PATH := $(CURDIR)/.services/bin:$(PATH)

.PHONY: run install test test-long test-services lint docs images up down

# Trains Pendulum. Pass more flags as in: make run ARGS="--set seed=1"
run: .venv/core
	$(BIN)/tqcflow train Pendulum-v1 $(ARGS)

install: .venv/extras

test: install
	$(BIN)/python -m pytest --durations 25 -m "not (services or learning or slow)" --numprocesses 2 --dist worksteal $(ARGS)

test-long: install
	$(BIN)/python -m pytest --durations 25 -m "(learning or slow) and not services" --numprocesses 2 --dist worksteal $(ARGS)

# Needs the programs that .ci/services installs. A missing one is a failure.
# These tests often wait, so there are more processes than cores.
test-services: install
	$(BIN)/python -m pytest --durations 25 -m services --timeout 1200 --numprocesses 3 --dist loadgroup $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

docs: .venv/core
	$(BIN)/python docs/generate_config.py

# Pass build arguments as in: make images ARGS="--build-arg TORCH=torch==2.11.0"
images:
	for target in rollout evaluate train worker; do \
	  $(ENGINE) build $(ARGS) --file containers/Containerfile --target $$target --tag tqcflow-$$target . || exit; \
	done

up: images containers/.env
	$(COMPOSE) up --detach --wait
	@echo "The Prefect UI is at http://127.0.0.1:4200. MinIO's user is tqcflow; its password is in containers/.env."

# Runs and Prefect's history stay in their volumes.
down:
	$(COMPOSE) down

containers/.env:
	umask 077 && $(PYTHON) -c 'import secrets; [print(f"{name}_PASSWORD={secrets.token_hex(16)}") for name in ("POSTGRES", "MINIO")]' > $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("tqcflow needs Python 3.11 or newer: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing tqcflow into .venv"
	$(PIP) --editable .
	@touch $@

.venv/extras: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing tqcflow and its extras into .venv"
	$(PIP) --editable ".[minari,mlflow,mujoco,multiagent,onnx,ray,tensorboard,video,dev]"
	@touch .venv/core $@
