# Every target sets up what it needs in .venv. MPI=openmpi takes the other library; MPI= takes the cluster's own.
PYTHON ?= python3
MPI ?= mpich
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: setup run test lint bench

setup: .venv/.installed-$(MPI)

.venv/.installed-$(MPI): pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[test,lint$(if $(MPI),$(shell echo ,)$(MPI))]'
	touch $@

run: setup
	launch/laptop.sh 8 coverage --iterations 500,2000 --replications 1000

test: setup
	$(BIN)/pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: setup
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[bench]'
	$(BIN)/python -m benchmarks
