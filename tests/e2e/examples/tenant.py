"""A tenant: an account that may do anything in its own namespace, and nothing elsewhere."""

from tests.e2e.inventories.objects import HOLD
from tests.harness import eventually, rule
from tests.support.props import encoded

_COPIED = ("name", "labels", "annotations")


class Tenant:
    def __init__(self, api):
        self._admin, self.namespace = api, api.new_namespace()
        self._account = api.service_account("tenant", namespace=self.namespace)
        api.grant(self._account.user, [rule("*", "*", "*")], self.namespace)
        self.api = self._account.api

    def copy(self, obj, **metadata):
        """Creates a namesake: all that the object has but its namespace and UID."""
        kept = {key: value for key, value in obj["metadata"].items() if key in _COPIED}
        copy = obj | {"metadata": kept | {"namespace": self.namespace} | metadata}
        if obj["kind"] == "Secret" and obj["metadata"]["name"].endswith("-kubeconfig"):
            # The only credentials that a tenant has are its own.
            copy["data"] = dict.fromkeys(obj["data"], encoded(self._account.kubeconfig))
        if obj["kind"] == "Service":
            copy["spec"] = {"ports": [{"port": 80}]}
        return self.api.create_doc(copy)

    def copy_with_finalizer(self, objs):
        """Creates namesakes that never finish terminating. Returns them."""
        namespaced = [obj for obj in objs if "namespace" in obj["metadata"]]
        by_name = {(obj["kind"], obj["metadata"]["name"]): obj for obj in namespaced}
        return [self.copy(obj, finalizers=HOLD) for obj in by_name.values()]

    def refer(self, kind, name, **fields):
        return self.api.create(kind, name, namespace=self.namespace, **fields)

    def tear_down(self, subject, *, by_request=False):
        """Deletes its own subject, and waits until the teardown has ended or is refused."""
        self._admin.guarded(subject)
        if subject["kind"] == "StatefulSet":
            # A claim that it made after its teardown would take the name of a later namesake.
            wanted = subject["spec"]["replicas"]
            self._admin.until(subject, lambda live: live["status"]["replicas"] == wanted)
        if by_request:
            self.api.annotate(subject, {"teardown.dev/requested": subject["metadata"]["uid"]})
        else:
            self.api.delete(subject)

        def has_ended():
            if self._admin.exists(subject):
                status = (self._admin.record(subject) or {}).get("status", {})
                assert status.get("reason") == "Forbidden", status
            return True

        eventually(has_ended, "the tenant's teardown to end or be forbidden")
