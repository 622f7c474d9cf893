PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# Without cached bytecode, each worker and each process that it starts would compile anew.
PYTEST = PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n logical --maxprocesses 4

.PHONY: demo test test-slow lint docs extras

demo: $(VENV)/.installed
	$(BIN)/coquina classify samples/tickets.csv --labels samples/labels.yaml --model local

# Tests of an extra or a server are skipped until it is there.
test: $(VENV)/.installed-test
	$(PYTEST) --dist worksteal -m 'not slow'

test-slow: $(VENV)/.installed-test $(VENV)/.installed-train
	$(PYTEST) --dist loadfile -m slow

extras: $(VENV)/.installed-dev

# Ruff's cache misses a change in which modules are the project's own.
lint: extras
	$(BIN)/ruff check --no-cache .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

# Warnings, such as a broken link, fail the build. Open build/docs/index.html afterwards.
docs: $(VENV)/.installed-docs
	rm -rf build/docs
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/docs

# The pip that comes with Python 3.11 takes twice as long over the dependencies.
$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet 'pip>=25'

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e .
	touch $@

# The tests use a small part of these packages, and compile it as they import it.
$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile -e '.[$*]'
	touch $@ $(VENV)/.installed
