name: CI
on:
  push:
    branches: [main]
  pull_request:
  workflow_call: # from the release workflow
permissions:
  contents: read
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        kubernetes: ["1.30.3", "1.34.3"]
        python: ["3.11", "3.13"]
    env:
      TEARDOWN_KUBERNETES_VERSION: ${{ matrix.kubernetes }}
    steps:
    - uses: actions/checkout@v4
    - uses: actions/setup-python@v5
      with:
        python-version: ${{ matrix.python }}
    - run: .ci/run
  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
    - uses: actions/checkout@v4
      with:
        fetch-depth: 0 # an install from a git URL clones this checkout
    - uses: actions/setup-python@v5
      with:
        python-version: "3.13"
    - run: make package-test
    - run: make image-test
  # A runner has only cgroup v2, so .ci/run cannot start a node there. It does have kind.
  node:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
    - uses: actions/checkout@v4
    - uses: actions/setup-python@v5
      with:
        python-version: "3.13"
    - run: kind create cluster --wait 5m --kubeconfig "$RUNNER_TEMP/kubeconfig"
    - run: make node-test
      env:
        TEARDOWN_NODE_KUBECONFIG: ${{ runner.temp }}/kubeconfig
