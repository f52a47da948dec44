"""--as, --as-group and --as-uid."""


def impersonated(proxy):
    """The identities that the requests so far asked for. Forgets the requests."""
    found = {
        tuple(
            tuple(request.headers.getall(f"Impersonate-{part}", ()))
            for part in ("User", "Group", "Uid")
        )
        for request in proxy.requests
    }
    proxy.clear()
    return found


def test_the_flags_work_before_and_after_the_subcommand(api, proxy, teardown):
    config = api.create("ConfigMap", "a")
    target = ["configmap/a", "-n", api.namespace, "--kubeconfig", str(proxy.kubeconfig)]

    refused = teardown("--as", "ann", "delete", *target, "--yes")
    assert (refused.returncode, api.exists(config)) == (1, True)
    assert 'User "ann" cannot' in refused.stderr
    assert impersonated(proxy) == {(("ann",), (), ())}

    before = ["--as=ann", "--as-group=red", "--as-uid=7"]
    assert (
        teardown(*before, "why", *target, "--as=bob", "--as-group=system:masters").returncode == 0
    )
    assert impersonated(proxy) == {(("bob",), ("red", "system:masters"), ("7",))}

    for flags, cause in (
        (["--as-group=red"], "pass --as"),
        (["--as=a\nb: c"], "control character"),
    ):
        result = teardown("why", *target, *flags)
        assert (result.returncode, cause in result.stderr, proxy.requests) == (1, True, [])


def test_the_controller_can_impersonate(proxy, start_controller):
    start_controller("--as=ann", "--as-group=system:masters", kubeconfig=proxy.kubeconfig)
    assert impersonated(proxy) == {(("ann",), ("system:masters",), ())}
