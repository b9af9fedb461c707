PYTHON ?= python3
BIN := .venv/bin
SUDO := $(shell [ "$$(id -u)" = 0 ] || echo sudo)

.PHONY: demo test lint docs ipopt

demo: .venv/installed
	$(BIN)/dromodels verify instances/engel.dat

test: .venv/installed-for-tests
	$(BIN)/pytest -n auto --maxprocesses 4

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-for-tests
	$(BIN)/mkdocs build --strict

# cyipopt has no wheels. It builds against an Ipopt that pkg-config finds, or else against Debian's.
ipopt:
	@pkg-config --exists ipopt 2>/dev/null || { \
	  command -v apt-get >/dev/null || { \
	    echo "Install Ipopt and pkg-config (conda install -c conda-forge ipopt pkg-config), then run this again."; exit 1; }; \
	  $(SUDO) apt-get update -qq && \
	  $(SUDO) apt-get install -y -qq coinor-libipopt-dev liblapack-dev libblas-dev pkg-config g++; }

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-for-tests: .venv/installed | ipopt
	$(BIN)/pip install --quiet --editable ".[ipopt,test]"
	touch $@
