"""Tests on a real node, where Pods start, drain and stop. `make node-test` runs them.

    python -m tests.node COMMAND...            runs a command beside a new cluster, with KUBECONFIG
    python -m tests.node --small COMMAND...    the same with no image but busybox, which is quicker
    python -m tests.node --check               exits with 77 and the cause if this machine cannot

With TEARDOWN_NODE_KUBECONFIG set, the cluster is that kind cluster instead.

The tests are in check_*.py, so that `make test` does not collect them. They have `api`, `teardown`,
`kubectl` and `witness` as tests/harness describes them, but no proxy and no local controller.

Fixtures: pods; helm

pods: each of these returns once its Pods are ready, in `api.namespace`
    .run(name, script)                    a busybox Pod that runs a shell script
    .server(name, until=) -> HttpServer   a Service and its Deployment:  .url  .requests()
    .with_slow_pre_stop(name, server, calls=6)     its hook calls the Service once a second
    .ignoring_sigterm(name, grace=None)            it takes the whole grace period to stop
    .stateful_set(name, text, password) -> StatefulApp      .read()  .volume  .file_exists()
  and these act on any Pod
    .ready(labels, count, namespace=)  .exec(pod, script)  .logs(pod)  .kill(pod)
    .follow(pod) -> fn() -> text          its log to the end, even though the Pod has gone by then

pod_spec(script, **container fields) and slow_pre_stop_spec(name, server) are for a Job or a chart.
The cluster has no DNS, so a Pod reaches a Service by its address.
"""
