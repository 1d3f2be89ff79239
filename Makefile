# Every target sets up what it needs in .venv, with the interpreter PYTHON.
# MPI=openmpi takes the other library; MPI= takes the cluster's own.
PYTHON ?= python3
MPI ?= mpich
VENV ?= .venv
BIN := $(VENV)/bin
export PATH := $(if $(filter /%,$(VENV)),,$(CURDIR)/)$(BIN):$(PATH)

.PHONY: setup run test lint bench

setup: $(VENV)/.installed-$(MPI)

$(VENV)/.installed-$(MPI): pyproject.toml
	test -d $(VENV) || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[test,lint$(if $(MPI),$(shell echo ,)$(MPI))]'
	touch $@

run: setup
	launch/laptop.sh 8 coverage --iterations 500,2000 --replications 1000

test: setup
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadgroup

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

bench: setup
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[bench]'
	$(BIN)/python -m benchmarks
