PYTHON ?= python3
BIN := .venv/bin
SUDO := $(shell [ "$$(id -u)" = 0 ] || echo sudo)

# Debian and Ubuntu ship Python's venv module and its headers apart, in packages named after its version.
PYTHON_PACKAGE = $(shell $(PYTHON) -c 'import sys; print("python%d.%d" % sys.version_info[:2])')
HAS_VENV = $(PYTHON) -c 'import ensurepip, venv'
HAS_HEADERS = test -f "$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h"

# $(call require,CHECK,PACKAGES,WHAT): if CHECK fails, install Debian's PACKAGES, or else ask the user for WHAT.
define require
@if ! $(1) >/dev/null 2>&1 && command -v apt-get >/dev/null; then \
  echo "Installing $(2)"; \
  $(SUDO) apt-get update -qq; \
  $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $(2); \
fi; \
$(1) >/dev/null 2>&1 || { echo "Install $(3), then run this again." >&2; exit 1; }
endef

.PHONY: demo test lint docs ipopt solvers

demo: .venv/installed
	$(BIN)/dromodels verify instances/engel.dat

test: .venv/installed-for-tests solvers
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-for-tests
	$(BIN)/mkdocs build --strict

# cyipopt has no wheels. It is compiled against Python's headers and the Ipopt that pkg-config finds.
IPOPT_PACKAGES := coinor-libipopt-dev liblapack-dev libblas-dev pkg-config g++
ipopt: .venv/installed
	$(call require,pkg-config --exists ipopt,$(IPOPT_PACKAGES),Ipopt and pkg-config (conda install -c conda-forge ipopt pkg-config))
	$(call require,command -v cc,g++,a C compiler)
	$(call require,$(HAS_HEADERS),$(PYTHON_PACKAGE)-dev,the headers of $(PYTHON) (python3-dev or python3-devel))

# The tests hand models to these two through Pyomo.
solvers:
	$(call require,command -v glpsol,glpk-utils,GLPK (conda install -c conda-forge glpk))
	$(call require,command -v cbc,coinor-cbc,CBC (conda install -c conda-forge coin-or-cbc))

.venv/installed: pyproject.toml
	$(call require,$(HAS_VENV),$(PYTHON_PACKAGE)-venv,Python 3.11 or later with its venv module (python3-venv))
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-for-tests: .venv/installed | ipopt
	$(BIN)/pip install --quiet --editable ".[ipopt,test]"
	touch $@
