"""What is kept of the server's error messages."""

import json

import pytest

from controller.kube.status import error_from


@pytest.mark.parametrize(
    "opening",
    ['failed calling webhook "a.example.com"', "conversion webhook for example.com/v1 failed"],
)
@pytest.mark.parametrize("rest", ["/s3cr3t?timeout=10s", "?token=s3cr3t", ""])
def test_of_a_webhooks_url_only_the_host_is_kept(opening, rest):
    def said(url):
        return f'{opening}: Post "{url}": dial tcp: connection refused'

    status = {"code": 500, "message": said(f"https://hooks.example.com:8443{rest}")}
    assert str(error_from(json.dumps(status).encode())) == said("https://hooks.example.com:8443")
