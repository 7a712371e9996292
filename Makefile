PYTHON ?= python3
BIN := .venv/bin
TOOLS := etcd kubernetes-client=1.34 kubernetes-server=1.34 postgresql=18 seaweedfs=4
KFP := $(shell sed -n 's/^ARG KFP=//p' k8s/Dockerfile)
SITE := import sysconfig; print(sysconfig.get_path("purelib"))

.PHONY: install tools manifests docs sweep test test-cluster test-image lint benchmarks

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

# kfp's pins conflict with constraints.txt, so it has an environment of its own, which falls back on .venv.
.venv-kubeflow/installed: .venv/installed k8s/Dockerfile
	$(PYTHON) -m venv --clear .venv-kubeflow
	.venv-kubeflow/bin/python -m pip install --quiet --no-compile 'kfp[kubernetes]==$(KFP)'
	echo "import site; site.addsitedir('$$($(BIN)/python -c '$(SITE)')')" > "$$(.venv-kubeflow/bin/python -c '$(SITE)')/main.pth"
	touch $@

manifests: install
	$(BIN)/docgraph k8s --name quick --image docgraph:cpu --space quick > k8s/overlays/cpu/rayjob.yaml
	$(BIN)/docgraph k8s --name paper --image docgraph:cuda --gpu --space paper > k8s/overlays/gpu/rayjob.yaml

docs: install
	$(BIN)/docgraph settings --markdown > docs/settings.md
	$(BIN)/python -c 'from docgraph.report.terms import manual_page; print(manual_page())' > docs/terms.md

sweep: install
	$(BIN)/docgraph sweep $(ARGS)

# A file's tests share their sweeps, so they stay on one worker. The workers fill the cores, so each has one thread.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -m 'not cluster and not image' --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

test-cluster: install tools .venv-kubeflow/installed
	PATH="$(CURDIR)/.tools/bin:$$PATH" $(BIN)/pytest -m cluster --numprocesses 2 --dist loadfile $(ARGS)

# As root, with buildah, bubblewrap and debootstrap. PyTorch comes from pip's folder of wheels, if it has one.
test-image: export TORCH_WHEELS ?= $(PIP_FIND_LINKS)
test-image: install tools
	PATH="$(CURDIR)/.tools/bin:$$PATH" $(BIN)/pytest -m image --capture=no $(ARGS)

benchmarks: install
	$(BIN)/python -m pip install --quiet --constraint constraints.txt accelerate==1.16.0 cleanlab==2.9.0 setfit==1.2.0
	$(BIN)/python -m benchmarks $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
