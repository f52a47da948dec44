# Needs only Python 3.11+ and make: uv is installed into .tools/, and the project into .venv/.
PYTHON ?= python3
JOBS ?= 3
UV := .tools/bin/uv
BIN := .venv/bin
VENV := .venv/.synced

.PHONY: help venv demo sandbox test lint format

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

venv: $(VENV) ## Install the locked dependencies into .venv

demo: $(VENV) ## Play a teardown on a throw-away control plane
	$(BIN)/teardown demo

sandbox: $(VENV) ## Run a throw-away cluster for your own policies
	$(BIN)/teardown sandbox

test: $(VENV) ## Run the tests; ARGS goes to pytest
	$(BIN)/pytest -n $(JOBS) --dist worksteal $(ARGS)

lint: $(VENV) ## Check style, types and import layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV) ## Format the code
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet 'uv>=0.8'

$(VENV): pyproject.toml uv.lock | $(UV)
	$(UV) sync --frozen --inexact --python $(PYTHON)
	@touch $@

# Targets that belong to one directory live beside it.
-include $(wildcard */*.mk */*/*.mk)
