# Every target sets up what it needs, given Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
CONSTRAINTS ?= constraints.txt
MARKS ?= not thorough
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint $(CONSTRAINTS) --editable
QUICK := tests/planning tests/compiler tests/analysis
# tests/support/trino.py has the same default.
TRINO_PREFIX ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sqb-dev/trino-434

.PHONY: help demo test test-all test-oldest quick lint format dev trino dbt bench

help:
	@echo "make demo     run the example project through Airflow"
	@echo "make test     run the tests; ARGS='-k name' goes to pytest"
	@echo "make test-all also the slow ones, most of them on Trino"
	@echo "make test-oldest  the same on the oldest Airflow and libraries, in .venv-oldest"
	@echo "make quick    run the core tests, on DuckDB, in under a minute"
	@echo "make lint     check style, types and the direction of imports"
	@echo "make format   fix what ruff can"
	@echo "make bench    time sqb beside its peers; ARGS=--help lists the parts"
	@echo "make dev      only install, into $(VENV)"
	@echo "make dbt      install dbt for the tests that need it, into .venv-dbt"
	@echo "make trino    install Trino for the tests that need it, with micromamba (1.4 GB)"

demo: $(VENV)/.installed
	@$(BIN)/sqb demo

# Tests start many processes, each of which would compile the package again under PYTHONDONTWRITEBYTECODE.
test: dev dbt
	@$(BIN)/python -m compileall -q airflow_provider_sqb
	$(BIN)/pytest -n 2 --dist loadgroup -m "$(MARKS)" $(ARGS)

test-all:
	$(MAKE) test MARKS=

test-oldest: .venv-oldest/constraints.txt
	$(MAKE) test VENV=.venv-oldest CONSTRAINTS=$<

# Of two pins of one package, the first is kept.
.venv-oldest/constraints.txt: constraints-oldest.txt constraints.txt
	@mkdir -p $(@D)
	@awk -F== '!seen[$$1]++' $^ > $@

quick: dev
	$(BIN)/pytest -n auto -k "not postgres and not trino" $(QUICK) $(ARGS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

format: dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: dev dbt
	@$(BIN)/python benchmarks/bench.py $(ARGS)

dev: $(VENV)/.installed-dev

dbt: .venv-dbt/.installed

# Its pins clash with Airflow's, so it has an environment of its own.
.venv-dbt/.installed: constraints.txt
	$(PYTHON) -m venv .venv-dbt
	@.venv-dbt/bin/python -m pip install --quiet --disable-pip-version-check dbt-core==1.11.16 dbt-duckdb==1.12.0 $$(grep '^duckdb==' constraints.txt)
	@touch $@

trino: $(TRINO_PREFIX)/opt/trino-server

$(TRINO_PREFIX)/opt/trino-server:
	@command -v micromamba >/dev/null || { echo "Trino comes from conda-forge: install micromamba first." >&2; exit 1; }
	micromamba create --yes --quiet --prefix "$(TRINO_PREFIX)" --override-channels --channel conda-forge trino-server=434

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml $(CONSTRAINTS) | $(BIN)/pip
	@echo "Installing into $(VENV). The first time takes a few minutes."
	@$(INSTALL) .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml $(CONSTRAINTS) | $(BIN)/pip
	@echo "Installing into $(VENV), with the development tools. The first time takes a few minutes."
	@$(INSTALL) ".[dev]"
	@touch $@ $(VENV)/.installed
