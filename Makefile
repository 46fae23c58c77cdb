PYTHON ?= python3
BIN := .venv/bin
PACKAGES := $(patsubst %/__init__.py,%,$(wildcard */__init__.py))

.PHONY: demo test lint types install-test bench

demo: .venv/installed
	$(BIN)/risfleet run

# Many tests wait on emulated serial lines and deadlines, so three run at a time even on two cores.
test: lint types .venv/smpmgr
	$(BIN)/pytest --numprocesses 3 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy finds packages by folder name, so the link gives the checkout the name "risfleet".
types: .venv/installed-dev
	mkdir -p .venv/typed && ln -sfn ../.. .venv/typed/risfleet
	MYPYPATH=.venv/typed $(BIN)/mypy $(addprefix -p risfleet.,$(PACKAGES))

install-test: .venv/installed-dev
	rm -rf build dist
	$(BIN)/python -m build --wheel --outdir dist >/dev/null
	PYTHON=$(PYTHON) .ci/check-install "$$PWD"/dist/*.whl

bench: .venv/installed-dev .venv/smpmgr .venv/flower
	for benchmark in benchmarks/bench_*.py; do $(BIN)/python $$benchmark || exit; done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

# torch comes first, at the version that the tests and the published figures use.
.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable ".[torch,visa,dask,dev]"
	touch $@ .venv/installed

# These two pin older versions of our own dependencies, so each is installed apart.
.venv/smpmgr: | $(BIN)/python
	$(PYTHON) -m venv $@ && $@/bin/pip install --quiet smpmgr==0.19.1 || { rm -rf $@; exit 1; }
	ln -sf ../smpmgr/bin/smpmgr $(BIN)/smpmgr

.venv/flower: | $(BIN)/python
	$(BIN)/pip install --quiet --target $@ flwr==1.42.0
