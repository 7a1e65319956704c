# Every target sets up its own environment in .venv. They need only Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
# Each worker of the tests has one core, which PyTorch's idle threads would spin on.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

.PHONY: demo pacs test test-all check

demo: .venv/installed
	$(BIN)/causal-jax demo $(ARGS)

pacs: .venv/installed
	$(BIN)/python experiments/pacs_2to2.py $(ARGS)

test: .venv/installed-dev
	$(PYTEST) -m 'not slow' $(ARGS)

test-all: .venv/installed-dev
	$(PYTEST) $(ARGS)

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"causal-jax needs Python 3.11 or later; name one, as in make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	@touch $@ .venv/installed
