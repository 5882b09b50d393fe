PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo quick test test-real-model stress lint browser bench real-model docs judge

demo: .venv/.installed
	$(BIN)/mechtrace demo --store .demo $(ARGS)

# The tracer's core, the rules against their model, and the statistics.
QUICK := $(addprefix tests/tracing/test_,blocks.py context.py decorators.py init.py interventions.py secrets.py) \
	$(addprefix tests/attribution/audit/test_,against_model.py stale_read.py stored_analysis.py) \
	tests/attribution/test_sql.py tests/attribution/compare tests/cli/test_commands.py

quick: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 $(QUICK) $(ARGS)

test: lint browser $(addsuffix /.installed,$(addprefix .venv/,crewai hermes light logfire))
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

# The first run downloads a model and its server into .model, about 3 GB.
test-real-model: .venv/.installed-dev
	$(BIN)/python benchmarks/local_model.py -- $(BIN)/pytest tests/test_real_model.py $(ARGS)

stress: .venv/.installed-dev
	MECHTRACE_STRESS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile \
		tests/faults tests/attribution/retention tests/attribution/audit/test_buckets.py $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites the reference pages that come from the code.
docs: .venv/.installed
	$(BIN)/python docs/generate.py

# The page tests use the Chromium on PATH, or else Playwright's own.
browser: .venv/.installed-dev
	@command -v chromium || command -v chromium-browser || command -v google-chrome \
		|| $(BIN)/playwright install chromium

# The first run builds a store of ten million spans in .bench, and needs 5 GB there.
bench: browser .venv/phoenix/.installed
	$(BIN)/python benchmarks/tracing.py
	$(BIN)/python benchmarks/ingest.py
	$(BIN)/python benchmarks/audit.py .bench
	$(BIN)/python benchmarks/long_conversations.py .bench 300
	$(BIN)/python benchmarks/long_conversations.py .bench 3000
	$(BIN)/python benchmarks/dashboard.py .bench
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/accuracy.py
	$(BIN)/python benchmarks/judge.py
	$(BIN)/python benchmarks/calibration.py
	$(BIN)/python benchmarks/blame.py

real-model: .venv/.installed
	$(BIN)/python benchmarks/local_model.py -- $(BIN)/python benchmarks/real_blame.py
	$(BIN)/python benchmarks/local_model.py -- $(BIN)/python benchmarks/real_model.py
	$(BIN)/python benchmarks/local_model.py -- $(BIN)/python benchmarks/real_drift.py

# Trains the local judge, on the clones that ARGS names. PyTorch gets an environment of its own.
judge: | $(BIN)/python
	$(PYTHON) -m venv .venv/training
	.venv/training/bin/python -m pip install --quiet --editable '.[judge]' torch==2.13.0 transformers==5.27.1 onnx
	.venv/training/bin/python training/train.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.installed

# The peer in benchmarks/ingest.py.
.venv/phoenix/.installed: | $(BIN)/python
	$(PYTHON) -m venv .venv/phoenix
	.venv/phoenix/bin/python -m pip install --quiet 'arize-phoenix==20.26.*' 'opentelemetry-sdk==1.45.*' 'setuptools<80'
	touch $@

# Hermes Agent pins packages that the other frameworks need newer, so its tests get an environment of their own.
.venv/hermes/.installed: pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv .venv/hermes
	.venv/hermes/bin/python -m pip install --quiet --editable . hermes-agent==0.19.0
	touch $@

# Logfire caps the OpenTelemetry SDK's version. Its tests put the tracer on the path.
.venv/logfire/.installed: | $(BIN)/python
	$(PYTHON) -m venv .venv/logfire
	.venv/logfire/bin/python -m pip install --quiet 'logfire==6.2.*' pyyaml
	touch $@

# CrewAI needs mcp 1 and an older OpenAI client.
.venv/crewai/.installed: pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv .venv/crewai
	.venv/crewai/bin/python -m pip install --quiet --no-compile --editable '.[crewai,mcp]' 'crewai==1.15.44'
	touch $@

# The tracer alone, on the oldest OpenTelemetry that it allows.
.venv/light/.installed: tracing/pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv .venv/light
	.venv/light/bin/python -m pip install --quiet --editable ./tracing \
		'opentelemetry-sdk==1.30.0' 'opentelemetry-exporter-otlp-proto-http==1.30.0'
	touch $@
