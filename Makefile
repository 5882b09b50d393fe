PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint browser bench

demo: .venv/.installed
	$(BIN)/mechtrace demo --store .demo $(ARGS)

test: lint browser
	$(BIN)/pytest $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The page tests use the Chromium on PATH, or else Playwright's own.
browser: .venv/.installed-dev
	@command -v chromium || command -v chromium-browser || command -v google-chrome \
		|| $(BIN)/playwright install chromium

bench: .venv/.installed
	$(BIN)/python benchmarks/tracing.py
	$(BIN)/python benchmarks/audit.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/accuracy.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.installed
