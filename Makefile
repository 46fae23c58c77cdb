VERSION := $(shell cat .python-version)
IS_VERSION := -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] != "$(VERSION)")' 2>/dev/null
# The first of these that is the right version. To name another: make PYTHON=/path/to/python
PYTHON = $(or $(shell for python in python$(VERSION) python3 python "$$(uv python find $(VERSION) 2>/dev/null)"; \
	do "$$python" $(IS_VERSION) && "$$python" -c 'import sys; print(sys._base_executable)' && break; done), \
	$(error risfleet needs Python $(VERSION); get it with `uv python install $(VERSION)` or from python.org))
BIN := .venv/bin
WORKERS = 6
PACKAGES := $(filter-out api,$(patsubst %/__init__.py,%,$(wildcard */__init__.py)))

# Tests start hundreds of processes, and without bytecode each would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint types docs install-test bench other-python

demo: .venv/installed
	$(BIN)/risfleet run

# Many tests wait on emulated serial lines and deadlines, so six run at a time even on two cores.
# More BLAS threads would only fight each other.
test: lint types .venv/smpmgr
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(WORKERS) --dist loadgroup

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy finds packages by folder name, so links lay the checkout out as it installs.
types: .venv/installed-dev
	rm -rf .venv/typed && mkdir -p .venv/typed/risfleet
	ln -s $(addprefix ../../../,$(PACKAGES) $(wildcard api/*.py)) .venv/typed/risfleet
	MYPYPATH=.venv/typed $(BIN)/mypy -p risfleet

# Any warning fails the build, such as that of a broken link.
docs: .venv/installed-docs
	$(BIN)/python -m sphinx --quiet --fail-on-warning --fresh-env --conf-dir docs --doctree-dir build/doctrees . build/docs

install-test: .venv/installed-dev
	rm -rf build/lib dist
	$(BIN)/python -m build --wheel --outdir dist >/dev/null
	$(BIN)/pytest .ci/test_installed.py

bench: .venv/installed-dev .venv/smpmgr .venv/flower
	for benchmark in benchmarks/bench_*.py; do $(BIN)/python $$benchmark || exit; done

# A .venv that another version of Python made is replaced.
.venv/pyvenv.cfg: $(shell $(BIN)/python $(IS_VERSION) || echo other-python)
	"$(PYTHON)" -m venv --clear .venv

.venv/installed: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --editable ".[torch,visa,dask,dev]"
	touch $@ .venv/installed

.venv/installed-docs: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --editable ".[docs]"
	touch $@ .venv/installed

# These two pin older versions of our own dependencies, so each is installed apart.
.venv/smpmgr: .venv/pyvenv.cfg
	$(BIN)/python -m venv $@ && $@/bin/pip install --quiet smpmgr==0.19.1 || { rm -rf $@; exit 1; }
	ln -sf ../smpmgr/bin/smpmgr $(BIN)/smpmgr

.venv/flower: .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --target $@ flwr==1.42.0
