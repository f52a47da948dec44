.PHONY: node-test

# A wait can be long here: a Pod must be scheduled, started and probed on a machine that may be busy.
node-test: export TEARDOWN_TEST_TIMEOUT ?= 180
node-test: $(UV) $(VENV) ## Run the tests that need running Pods, as root; ARGS goes to pytest
	$(BIN)/python -m tests.node $(NODE_FLAGS) \
		$(BIN)/pytest -o 'python_files=check_*.py' -o testpaths=tests/node $(ARGS)
	$(if $(ARGS),,$(BIN)/pytest tests/node/outside_checks.py)
