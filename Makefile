# Needs only Python 3.11+ and make: uv is installed into .tools/, and the project into .venv/.
PYTHON ?= python3
# More than a small machine has cores, since most tests spend most of their time waiting.
JOBS ?= 4
UV := .tools/bin/uv
BIN := .venv/bin
VENV := .venv/.synced
VERSION := $(shell sed -n 's/^__version__ = "\(.*\)"/\1/p' controller/__init__.py)
IMAGE ?= kube-teardown:$(VERSION)
# docker or buildah
ENGINE ?= $(shell docker info >/dev/null 2>&1 && echo docker || echo buildah)
BASE ?=
HELM ?= helm
# The tests start thousands of processes, which would each compile every module that they import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help venv demo sandbox test test-fast lint format manifests image image-base image-test package-test dask-test
.PHONY: version dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-14s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

venv: $(VENV) ## Install the locked dependencies into .venv

demo: $(VENV) ## Play a teardown on a throw-away control plane
	$(BIN)/teardown demo

sandbox: $(VENV) ## Run a throw-away cluster for your own policies
	$(BIN)/teardown sandbox

test: $(VENV) ## Run the tests; ARGS goes to pytest
	$(BIN)/pytest -n $(JOBS) --dist worksteal $(ARGS)

test-fast: $(VENV) ## Run only the tests that need no server
	$(BIN)/pytest -n $(JOBS) --dist worksteal -m 'not server' $(ARGS)

lint: $(VENV) ## Check style, types, import layers and who reads ownerReferences
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@! grep -rnE --include='*.py' '\.owner_references|get\("ownerReferences"|\["ownerReferences"\]($$|[^ ]| [^=])' controller \
	  | grep -vF controller/graph/relations/ownership.py: \
	  || { echo "Ask graph/relations/ownership.py instead of reading ownerReferences."; exit 1; }

format: $(VENV) ## Format the code
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

manifests: $(VENV) ## Regenerate manifests/crds.yaml from the API types
	{ echo '# Generated from the API types by `make manifests`.'; $(BIN)/teardown manifests --crds; } \
		> manifests/crds.yaml.new
	mv manifests/crds.yaml.new manifests/crds.yaml

image: ## Build IMAGE with ENGINE, on BASE if that is set
	$(ENGINE) build $(if $(BASE),--build-arg BASE=$(BASE)) --tag $(IMAGE) .

image-base: ## Make BASE from Debian's packages, where no image registry is in reach
	tests/production/base-image.sh $(or $(BASE),$(error name the image: make $@ BASE=localhost/base))

image-test: image $(VENV) ## Build the image, and run it as a Pod would be run
	TEARDOWN_TEST_IMAGE=$(IMAGE) TEARDOWN_TEST_ENGINE=$(ENGINE) \
		$(BIN)/pytest tests/production/check_image.py

package-test: $(UV) $(VENV) ## Install a wheel, and HEAD from a git URL, and run the demo from each
	$(BIN)/pytest tests/production/check_package.py

version: ## Print the project's version
	@echo $(VERSION)

dist: $(UV) ## Build into dist/ the wheel, the source archive, and a chart that runs IMAGE
	rm -rf dist
	$(UV) build --python $(PYTHON) --out-dir dist
	cp -R manifests dist/chart
	sed 's|^image: .*|image: "$(IMAGE)"|' manifests/values.yaml > dist/chart/values.yaml
	$(HELM) package dist/chart --destination dist
	rm -r dist/chart

dask-test: $(UV) $(VENV) ## Remove a real operator, with `teardown delete` and with `helm uninstall`
	$(BIN)/pytest -s tests/production/check_dask.py

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet 'uv>=0.8'

$(VENV): pyproject.toml uv.lock | $(UV)
	$(UV) sync --frozen --inexact --python $(PYTHON)
	@touch $@

# Targets that belong to one directory live beside it.
-include $(wildcard */*.mk */*/*.mk tests/e2e/*/*.mk)
