PYTHON ?= python3
BIN := .venv/bin
TOOLS := etcd kubernetes-client=1.34 kubernetes-server=1.34 postgresql=18 seaweedfs=4

.PHONY: install tools sweep test test-cluster lint

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# The servers that the cluster tests start.
tools: .tools/installed

.tools/installed:
	@command -v micromamba >/dev/null || { \
	  echo "micromamba is not on PATH, and it installs the cluster tests' servers; see https://mamba.readthedocs.io" >&2; \
	  exit 1; }
	rm -rf .tools
	micromamba create --quiet --yes --prefix "$(CURDIR)/.tools" --override-channels --channel conda-forge $(TOOLS)
	touch $@

sweep: install
	$(BIN)/docgraph sweep $(ARGS)

test: install
	$(BIN)/pytest -m 'not cluster' $(ARGS)

test-cluster: install tools
	PATH="$(CURDIR)/.tools/bin:$$PATH" $(BIN)/pytest -m cluster $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
