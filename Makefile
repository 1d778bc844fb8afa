PYTHON ?= python3
BIN := .venv/bin
CONFIG ?= $(if $(filter Darwin,$(shell uname -s)),configs/macos.yaml,config.yaml)

.PHONY: install serve test lint check-wheel

install: .venv/installed

.venv/installed: pyproject.toml client/pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]' --editable client
	touch $@

# Despite its name, the variable keeps Ray's own processes on loopback on any system.
serve: install
	RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 $(BIN)/serve run $(CONFIG)

test: install
	$(BIN)/pytest -q tests/unit tests/e2e tests/cluster

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-wheel: install
	rm -rf dist
	$(BIN)/python -m build --wheel
	$(BIN)/python -m tests.check_install "$$PWD"/dist/*.whl
