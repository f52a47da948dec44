SEED ?= 1
FAULTS ?= 1000

.PHONY: soak
soak: $(VENV) ## Tear down random subjects under faults; set SEED and FAULTS
	$(BIN)/python -m tests.soak.run --seed $(SEED) --faults $(FAULTS) $(ARGS)
