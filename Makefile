PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
BENCH := .venv-bench
AGENTS ?= .agents
SOAKED := races crashes limits masking paths policy discovery text_properties audit_writer history_properties \
	view_properties run_properties view_races view_limits
FUZZED := paths policies tickets segments detectors requests refs homecomings
PIP_PACKAGES := celery fastapi httpx jupyter-server matplotlib scrapy sqlalchemy sympy tornado wagtail
NPM_PACKAGES := @nestjs/core axios eslint fastify firebase-admin mongoose nodemailer pg socket.io webpack

.PHONY: setup demo test lint bench soak fuzz masking runtimes proto lock

setup: $(READY)

$(READY): pyproject.toml requirements.lock
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

demo: $(READY)
	@PATH="$(abspath $(BIN)):$$PATH" sh examples/demo.sh

test: lint
	$(BIN)/pytest -q -rs --numprocesses 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# In an environment as a user has it: the development tools slow `import grpc` down. Needs ripgrep, bindfs,
# socat, git and npm.
$(BENCH)/.ready: pyproject.toml requirements.lock
	$(PYTHON) -m venv $(BENCH)
	$(BENCH)/bin/pip install --quiet --constraint requirements.lock --editable '.[audit]'
	npm install --silent --ignore-scripts --prefix $(BENCH)/peer @modelcontextprotocol/server-filesystem@2026.8.31 \
		@anthropic-ai/sandbox-runtime@0.0.78
	touch $@

bench: $(BENCH)/.ready
	PATH="$(abspath $(BENCH))/peer/node_modules/.bin:$$PATH" $(BENCH)/bin/python -m benchmarks.speed $(ONLY)

masking: $(BENCH)/.ready
	$(BENCH)/bin/pip install --quiet detect-secrets==1.5.0
	$(BENCH)/bin/pip install --quiet --no-compile --no-deps --upgrade --target $(BENCH)/pip $(PIP_PACKAGES)
	npm install --silent --ignore-scripts --prefix $(BENCH)/npm $(NPM_PACKAGES)
	$(BENCH)/bin/python -m benchmarks.masking $(BENCH)/pip $(BENCH)/npm/node_modules

# Real agents against a scripted model, with no network. Needs unshare, ip, and Node 24 or micromamba.
runtimes: $(READY)
	PATH="$(abspath $(BIN)):$$PATH" tests/runtimes/run.sh $(AGENTS) -q

# About an hour.
soak: $(READY)
	SOAK=1 $(BIN)/pytest -q -rP --timeout 0 $(patsubst %,tests/test_%.py,$(SOAKED))
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.load

fuzz: $(READY)
	$(BIN)/pip install --quiet atheris
	for target in $(FUZZED); do $(BIN)/python tests/fuzz.py $$target -max_total_time=60 || exit; done

proto: $(READY)
	$(BIN)/python -m grpc_tools.protoc -Iproto --python_out=. --pyi_out=. gatewayd/v1/gateway.proto

# Needs uv.
lock:
	uv pip compile --quiet pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file requirements.lock
