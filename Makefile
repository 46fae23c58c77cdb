PYTHON ?= python3
BIN := .venv/bin
PACKAGES := $(patsubst %/__init__.py,%,$(wildcard */__init__.py))

.PHONY: demo test lint types bench

demo: .venv/installed
	$(BIN)/risfleet run

test: lint types
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy finds packages by folder name, so the link gives the checkout the name "risfleet".
types: .venv/installed-dev
	mkdir -p .venv/typed && ln -sfn ../.. .venv/typed/risfleet
	MYPYPATH=.venv/typed $(BIN)/mypy $(addprefix -p risfleet.,$(PACKAGES))

bench: .venv/installed-dev
	for benchmark in benchmarks/bench_*.py; do $(BIN)/python $$benchmark || exit; done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

# torch comes first, at the version that the tests and the published figures use.
.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable ".[torch,visa,dev]"
	touch $@ .venv/installed
