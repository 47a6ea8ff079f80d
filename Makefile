PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint docs bench

demo: $(VENV)/.installed
	$(BIN)/statewise demo

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed-dev
	$(BIN)/mkdocs build --strict --quiet

# DATA is a folder with daily/, subdaily/ and systems/. Without it, only the benchmarks on simulated data run.
bench: $(VENV)/.installed-dev
	$(BIN)/python benchmarks/mgcv.py
	$(BIN)/python benchmarks/paper.py
	$(BIN)/python benchmarks/reading.py
	$(BIN)/python benchmarks/batch.py
	$(BIN)/python benchmarks/commands.py $(DATA)
ifdef DATA
	$(BIN)/python benchmarks/catchments.py $(DATA)/daily
	$(BIN)/python benchmarks/catchments.py $(DATA)/subdaily
	$(BIN)/python benchmarks/nonlinear.py $(DATA)/systems
	$(BIN)/python benchmarks/sampler.py $(DATA)/daily $(if $(NUMPYRO),--numpyro $(NUMPYRO))
endif

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
