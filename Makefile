# Every target sets up what it needs, given Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
QUICK := tests/project $(patsubst %,tests/engine/test_%.py,staleness steps lineage partitions)

.PHONY: help demo test quick lint format dev

help:
	@echo "make demo     run the example project through Airflow"
	@echo "make test     run every test; ARGS='-k name' goes to pytest"
	@echo "make quick    run the core tests, on DuckDB, in under a minute"
	@echo "make lint     check style, types and the direction of imports"
	@echo "make format   fix what ruff can"
	@echo "make dev      only install, into $(VENV)"

demo: $(VENV)/.installed
	@$(BIN)/sqb demo

test: dev
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

quick: dev
	$(BIN)/pytest -n auto -k "not postgres" $(QUICK) $(ARGS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

format: dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

dev: $(VENV)/.installed-dev

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into $(VENV). The first time takes a few minutes."
	@$(INSTALL) .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into $(VENV), with the development tools. The first time takes a few minutes."
	@$(INSTALL) ".[dev]"
	@touch $@ $(VENV)/.installed
