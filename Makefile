PYTHON ?= python3
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

.PHONY: demo test lint help install r r-dev

## Start a server, analyse the simulated example through it, and stop it.
demo: install
	$(VENV)/bin/python examples/demo.py demo

test: $(VENV)/.dev
	$(VENV)/bin/pytest -n auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

## Write the built-in options into Python's signatures and R's help.
help: $(VENV)/.dev
	$(VENV)/bin/python scripts/generate_help.py
	Rscript -e 'roxygen2::roxygenise("clients/r")'

install: $(VENV)/.installed

## The R package with its vignette, what it needs, and the rpy2 that fits this R.
r: install
	clients/r/install.sh

## Also more of Bioconductor, and the tools that test and check the R package.
r-dev: install
	clients/r/install.sh --dev

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet -c constraints.txt -e .
	$(VENV)/bin/arraywise compile
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	$(VENV)/bin/arraywise compile
	touch $@ $(VENV)/.installed
