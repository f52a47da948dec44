.PHONY: bench

bench: $(VENV) ## Run the benchmarks (Linux, about 35 minutes); ARGS names some of them
	$(UV) sync --frozen --inexact --group bench
	$(BIN)/python -m bench $(ARGS)
