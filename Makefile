PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: figures test test-all lint lab bench

figures: $(READY)
	$(BIN)/studykit run
	$(BIN)/python docs/overview.py

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist worksteal

test-all: $(READY)
	$(BIN)/pytest -m ""

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(READY)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[bench]"
	$(BIN)/python benchmarks/run.py $(ROWS)

lab: $(READY)
	$(BIN)/jupyter lab

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[cluster,dev,hf]"
	touch $@
