PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
TORCH := $(shell grep '^torch==' constraints.txt)
PYTEST := $(BIN)/pytest --dist loadgroup --no-loadscope-reorder
OUT ?= runs/demo
FIGURES ?= runs/gpu-check.json

.PHONY: demo test pytest unit lint docs bench gpu-check chaos install servers

demo: install
	$(BIN)/sweep run quickstart --out $(OUT)

test: lint docs pytest

# One process for the tests on a cluster, one for those on an embedded Ray, and one for the rest.
pytest: install servers
	$(PYTEST) --numprocesses 3 --durations 10

unit: install
	$(PYTEST) --numprocesses 2 -m "not slow"

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/mkdocs build --strict

bench: install
	$(BIN)/python -m tests.speed $(ONLY)

# It installs nothing, so that it runs offline. Without .venv it uses $(PYTHON)'s own packages.
gpu-check:
	$(or $(wildcard $(BIN)/python),$(PYTHON)) -m tests.gpu --json "$(FIGURES)" $(ONLY)

chaos: install servers
	$(BIN)/python -m tests.support.chaos $(SEED)

install: .venv/installed

# Real S3 and PostgreSQL servers and Compose, for the tests. Those that lack one are skipped.
servers:
	@test -x .venv/servers/bin/weed || micromamba create --quiet --yes --prefix "$(CURDIR)/.venv/servers" \
		--override-channels --channel conda-forge seaweedfs postgresql docker-compose >/dev/null || \
		echo "Without micromamba, the tests need weed, postgres and docker-compose on the PATH"

# PyPI's Linux torch brings gigabytes of CUDA. Without a GPU, take the CPU build: from wherever pip
# already looks, or else from PyTorch's own index.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	@if [ "$$(uname)" = Linux ] && ! nvidia-smi -L >/dev/null 2>&1; then \
		echo "No GPU found: installing the CPU build of torch"; \
		$(PIP) --no-deps "$(TORCH)+cpu" 2>/dev/null || \
		$(PIP) --no-deps "$(TORCH)+cpu" --index-url https://download.pytorch.org/whl/cpu; \
	fi
	DS_BUILD_OPS=0 $(PIP) --editable ".[dev]"
	touch $@
