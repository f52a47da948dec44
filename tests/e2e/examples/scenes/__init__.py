"""A realistic situation for each file of manifests/examples, in a module of the same name.

`stage(api, real=False, guest=None)` installs the CRDs that the example needs and creates its
objects, but does not apply the example. `guest` is a function that gives the second cluster's api.
"""

from dataclasses import dataclass, field


@dataclass
class Scene:
    subject: dict
    goes: list = field(default_factory=list)
    """What the steps themselves delete."""
    stays: list = field(default_factory=list)
    goes_along: list = field(default_factory=list)
    """What then goes by ownerReference, Namespace or CRD."""
    guest_goes: list = field(default_factory=list)
    guest_stays: list = field(default_factory=list)
    edits: dict = field(default_factory=dict)
    """Text that a user must replace in the example, such as a URL, and what the test puts there."""

    def assert_deleted(self, api):
        """Call it once the subject is gone. A step does not wait for an object that is held because
        the subject itself uses it, such as its inventory, so that one goes a moment later."""
        for obj in self.goes:
            if live := api.current(obj):
                meta = live["metadata"]
                assert "deletionTimestamp" in meta, meta
                assert all(name.startswith("teardown.dev/") for name in meta["finalizers"]), meta
                api.gone(obj)
