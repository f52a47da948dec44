"""Black-box test tools: a real API server, and the real controller as a subprocess.

Nothing here uses the controller's own client, so it is an independent witness. Objects are plain
dicts. Wherever `obj` stands, `"Kind", "name"` (with `namespace=`) will also do. A kind is `"Shop"`,
or `"Shop.example.com"` when two groups have it.

Fixtures: plane, api; guest_plane, guest_api; controller (started); proxy, start_proxy(plane);
    start_controller(*flags, kubeconfig=, env=, wait=); witness(*kinds, api=); real_crds;
    teardown(*args, stdin=, env=, fork=) and kubectl(...) -> .returncode .stdout .stderr

`teardown` and the controller start as forks of a Python that has imported them (forks.py).
planes.own_cluster(crds) is for a test that would spoil the session's control plane.

Test kinds, schemaless, in example.com/v1: Shop (has status), Order, Database, Gateway;
    cluster-scoped Region (has status). TeardownPolicy, Teardown and ResourceTracker are installed.

api: everything made through it is removed after the test
    .namespace  .new_namespace(name=None, labels=)      a fresh namespace is the default one
    .create(kind, name, namespace=, labels=, annotations=, finalizers=, owner=, spec=, data=, ...)
    .create_many(kind, names, ...)  .create_doc(doc)  .apply(doc or YAML)  .example("olm.yaml")
    .get(obj) -> None if absent  .exists(obj)  .list(kind, ALL, labels="a=b")  .names(kind)
    .patch(obj, {merge})  .patch_status(obj, {status})  .label(obj, {...})  .annotate(obj, {...})
    .delete(obj, propagation=)  .drop_finalizer(obj, "a/b")    or, unnamed, all but teardown.dev/
    .policy(spec or YAML, name="test", wait=True)  .ready(policy, status="True", reason=None)
    .guarded(obj)  .unguarded(obj)  .terminating(obj)  .gone(obj)  .until(obj, predicate)    wait
    .seen_by_collector(obj)    waits; call it before deleting an owner in the foreground
    .record(obj, policy=None)  .held(obj, reason)  .events(obj)
    .install_crd("Widget", group=, namespaced=, status=)  .remove_crd(crd)
    .operator_crd("ClusterServiceVersion", real=real_crds)
    .service_account(name, rules) -> .user .token .kubeconfig .role .api
    .grant(user, rules, namespace=None) -> role     rule("get list", "shops", "example.com")
    .as_user(name, groups=)  .request(method, path, body, query=)  .path(kind, name, namespace)
    ApiError: .status .reason .message

eventually(fn, "what")  -> fn's first true result; a failed assert or a missing field is retried

witness("Shop", "Database"): .history() .of(obj) -> [Change]  .wait(obj, "gone")
    .assert_order(a, [b, c], d)    each was gone before any of the next began terminating
    .assert_gone_in_order(dependents, subject)    for a subject, which began terminating first
    .assert_untouched(obj, ...)

controller: .stop() -> exit code  .kill()  .start()  .restart()  .signal(n)  .wait_exit()  .pid
    .logs (text)  .entries(event=...) (JSON lines)  .metrics()  .metric(name, **labels)  .get(path)

proxy: start_controller(kubeconfig=proxy.kubeconfig); proxy.kubeconfig_for(token)
    MATCH is method=, path=regex, query=regex, watch=bool, where=fn(request), times=n
    .fail(403, retry_after=, MATCH)  .lose_reply(MATCH)  .hang(MATCH)  .hold(MATCH)
    .before(callback, MATCH)  .delay(seconds, MATCH)
    .pause_watches(MATCH)  .delay_watches(seconds, MATCH)           these also act on open watches
    .refuse()  .blackhole()                                         whole connections
    each returns a Rule: .wait(n=1) -> request  .hits  .remove() = .release(); or use `with`
    .cut_watches(path)  .silence_watches(path)  .expire_watches(path)       once, on open watches
    .interrupt_watches(path, how)    the same, without waiting for one to be open
    .rewrite(change, MATCH)    edits a JSON answer
    .watching(path)  .heal()
    .requests  .seen(MATCH) -> [.method .path .query .body .json .watch .status]  .clear()
"""

from tests.harness.access import rule
from tests.harness.api import Api
from tests.harness.client import ApiError
from tests.harness.objects import ALL, condition, finalizers
from tests.harness.processes import Controller
from tests.harness.proxy import Proxy
from tests.harness.waiting import eventually
from tests.harness.witness import Witness

__all__ = [
    "ALL",
    "Api",
    "ApiError",
    "Controller",
    "Proxy",
    "Witness",
    "condition",
    "eventually",
    "finalizers",
    "rule",
]
