PYTHON ?= python3
RUN ?= checkpoints/quickstart
BIN := .venv/bin
# With torch pinned, pip prefers a CPU build (2.13.0+cpu) wherever it can see one.
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: quickstart test lint

quickstart: .venv/.installed
	$(BIN)/mage fit --config kuhn_quickstart --trainer.default_root_dir "$(RUN)"
	$(BIN)/mage test --ckpt_path "$(RUN)/last.ckpt"

test: lint
	$(BIN)/pytest

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ .venv/.installed
