.PHONY: scan-test

scan-test: $(UV) $(VENV) ## Try `teardown scan` on dask-kubernetes and its own chart
	$(BIN)/pytest tests/e2e/scan/check_dask.py
