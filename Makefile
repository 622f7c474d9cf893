PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint extras

demo: $(VENV)/.installed
	$(BIN)/coquina classify samples/tickets.csv --labels samples/labels.yaml --model local

test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

# Tests of an extra are skipped until it is installed.
extras: $(VENV)/.installed-dev
	$(BIN)/pip install --quiet -e '.[all]'

# Ruff's cache misses a change in which modules are the project's own.
lint: extras
	$(BIN)/ruff check --no-cache .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e '.[dev]'
	touch $@ $(VENV)/.installed
