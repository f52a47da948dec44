"""Which credentials a kubeconfig yields, and which ones a guest's may not ask for."""

import codecs
import json
import os
import ssl

import pytest
import yaml

from controller.kube.auth.credentials import in_cluster
from controller.kube.auth.kubeconfig import Overrides, load, untrusted
from controller.kube.errors import CredentialsError

SECRET = "hunter2"


def config(cluster=(), user=(), name="a"):
    return {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {"server": f"https://{name}.test"} | dict(cluster)}],
        "users": [{"name": name, "user": dict(user)}],
    }


def write(path, document):
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump(document))
    return str(path)


@pytest.fixture(autouse=True)
def _bare_environment(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("KUBECONFIG", "KUBERNETES_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


def test_the_flag_wins_over_the_variable_which_wins_over_the_home_file(tmp_path, monkeypatch):
    with pytest.raises(CredentialsError, match="pass --kubeconfig"):
        load()
    write(tmp_path / ".kube/config", config(name="home"))
    assert load().server == "https://home.test"
    monkeypatch.setenv("KUBECONFIG", write(tmp_path / "variable", config(name="variable")))
    assert load().server == "https://variable.test"
    assert load(write(tmp_path / "flag", config(name="flag"))).server == "https://flag.test"
    with pytest.raises(CredentialsError, match=r"absent.*No such file"):
        load(str(tmp_path / "absent"))


async def test_files_merge_first_wins_and_paths_are_relative_to_their_own(tmp_path, monkeypatch):
    first = write(tmp_path / "one/config", config() | {"users": None})
    second = config({"server": "https://loser.test"}, {"tokenFile": "token"})
    second["contexts"].append({"name": "b", "context": {"cluster": "a", "namespace": "shop"}})
    second = write(tmp_path / "two/config", second | {"current-context": "b"})
    (tmp_path / "two/token").write_text("abc\n")
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/absent::{first}:{second}")
    credentials = load()
    assert (credentials.server, credentials.namespace) == ("https://a.test", "default")
    assert await credentials.headers() == {"Authorization": "Bearer abc"}
    assert load(context="b").namespace == "shop"
    with pytest.raises(CredentialsError, match="no context 'c'; it has 'a', 'b'"):
        load(context="c")


@pytest.mark.parametrize(
    "spell",
    [
        lambda d: codecs.BOM_UTF8 + yaml.safe_dump(d).replace("\n", "\r\n").encode(),
        lambda d: yaml.safe_dump(d).encode("utf-16"),
        lambda d: codecs.BOM_UTF8 + json.dumps(d, indent="\t").encode(),
        lambda d: yaml.safe_dump(d).replace(": a\n", ": 2024-01-01\n").encode(),
    ],
)
def test_any_spelling_of_a_kubeconfig_is_read(spell):
    credentials = untrusted(spell(config({"server": "https://[fd00::1]:6443/prefix/"})))
    assert credentials.server == "https://[fd00::1]:6443/prefix"
    assert credentials.ssl.verify_mode == ssl.CERT_REQUIRED
    assert not credentials.ssl.verify_flags & ssl.VERIFY_X509_STRICT


@pytest.mark.parametrize(
    ("server", "no_proxy", "proxied"),
    [
        ("api.corp.test", "", True),
        ("api.corp.test", "other, CORP.test", False),
        ("api.corp.test", ".corp.test", False),
        ("api.corp.test", "orp.test", True),
        ("api.corp.test:6443", "corp.test:6443", False),
        ("api.corp.test:6443", "corp.test:443", True),
        ("10.96.0.1", "10.0.0.0/8", False),
        ("11.96.0.1", "10.0.0.0/8,0.1", True),
        ("[fd00::1]", "fd00::/8", False),
        ("api.corp.test", "*", False),
        ("127.0.0.1", "", False),
    ],
)
def test_no_proxy_is_read_as_kubectl_reads_it(tmp_path, monkeypatch, server, no_proxy, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", no_proxy)
    credentials = load(write(tmp_path / "config", config({"server": f"https://{server}"})))
    assert credentials.proxy == ("http://proxy.test:3128" if proxied else None)


async def test_a_token_is_not_sent_across_a_network_without_tls(tmp_path):
    path = write(tmp_path / "config", config({"server": "http://a.test"}, {"token": SECRET}))
    assert await load(path).headers() == {}


def test_a_pod_with_no_token_is_told_which_file_is_missing(tmp_path, monkeypatch):
    with pytest.raises(CredentialsError, match="not running in a Pod"):
        in_cluster()
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("TEARDOWN_SERVICE_ACCOUNT_DIR", str(tmp_path))
    with pytest.raises(CredentialsError, match=f"{tmp_path}/token"):
        load()


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
REFUSED = [
    ("sets exec", config(user={"exec": {"command": SECRET}})),
    ("sets auth-provider", config(user={"auth-provider": {}})),
    ("sets tokenFile", config(user={"tokenFile": SECRET})),
    ("sets client-certificate;", config(user={"client-certificate": SECRET})),
    ("sets client-key;", config(user={"client-key": SECRET})),
    ("sets certificate-authority;", config({"certificate-authority": SECRET})),
    ("sets proxy-url", config({"proxy-url": f"http://{SECRET}"})),
    ("https://", config({"server": f"http://{SECRET}"})),
    ("not of the form", config({"server": f"https://me:{SECRET}@a.test"})),
    ("not of the form", config({"server": f"https://a.test:{SECRET}"})),
    ("not of the form", config({"server": f"https://a.test/?{SECRET}"})),
    ("not of the form", config({"server": f"https://[{SECRET}"})),
    ("not a host name", config({"tls-server-name": f".{SECRET}"})),
    ("control character", config(user={"token": f"{SECRET}\r\nX-Other: 1"})),
    ("control character", config(user={"as": "a", "as-user-extra": {SECRET: ["\n"]}})),
    ("not base64", config({"certificate-authority-data": f"{SECRET}!"})),
    ("not a PEM", config({"certificate-authority-data": "aHVudGVyMg=="})),
    ("PEM pair", config(user={"client-certificate-data": "aGk=", "client-key-data": "aGk="})),
    ("needs both", config(user={"client-key-data": "aGk="})),
    ("not among its contexts", config() | {"current-context": SECRET}),
    ("shape", config(user={"as-user-extra": {SECRET: SECRET}})),
    ("shape", SECRET),
    ("current-context is not set", ""),
    ("not valid YAML", f"token: [{SECRET}"),
    ("not valid YAML", f"token: !!bool {SECRET}"),
    ("not valid YAML", f"token: !!python/name:{SECRET} x"),
    ("alias", BOMB),
    ("nested too deeply", "[" * 50_000),
    ("nested too deeply", '{"a":' * 20_000),
    ("YAML nodes", "- a\n" * 10_000),
    ("larger than 128 KiB", SECRET * 100_000),
]


@pytest.mark.parametrize(("cause", "document"), REFUSED, ids=[cause for cause, _ in REFUSED])
def test_a_bad_guest_kubeconfig_is_refused_in_one_line_that_quotes_nothing(cause, document):
    text = document if isinstance(document, str) else yaml.safe_dump(document)
    with pytest.raises(CredentialsError, match=cause) as refusal:
        untrusted(text.encode())
    assert SECRET not in str(refusal.value)
    assert str(refusal.value).isprintable()


def test_in_a_pod_a_context_with_no_namespace_means_that_of_the_pod(tmp_path, monkeypatch):
    path = write(tmp_path / "config", config())
    explicit = config()
    explicit["contexts"][0]["context"]["namespace"] = "default"
    monkeypatch.setenv("TEARDOWN_SERVICE_ACCOUNT_DIR", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.delenv("POD_NAMESPACE", raising=False)
    (tmp_path / "namespace").write_text("ci\n")
    assert load(path).namespace == "default", "kubectl knows a Pod by its token"

    (tmp_path / "token").write_text(SECRET)
    assert load(path).namespace == "ci"
    monkeypatch.setenv("POD_NAMESPACE", "preview")
    assert load(path).namespace == "preview"
    assert load(write(tmp_path / "explicit", explicit)).namespace == "default"
    assert untrusted(yaml.safe_dump(config(user={"token": "t"})).encode()).namespace == "default"
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST")
    assert load(path).namespace == "default"


async def test_flags_replace_parts_of_a_kubeconfig_or_stand_in_for_it(tmp_path, monkeypatch):
    document = config({"tls-server-name": "a.test"}, {"tokenFile": "absent"})
    for section in ("clusters", "users"):
        document[section] += config(user={"token": "b"}, name="b")[section]
    path = write(tmp_path / "config", document)
    flags = Overrides(server="https://c.test", token=SECRET)

    async def used(credentials):
        token = (await credentials.headers()).get("Authorization")
        return credentials.server, credentials.server_hostname, token

    named = load(path, overrides=Overrides(cluster="b", user="b"))
    assert await used(named) == ("https://b.test", None, "Bearer b")
    for each in (path, None):
        assert await used(load(each, overrides=flags)) == (flags.server, None, f"Bearer {SECRET}")
    assert SECRET not in repr(flags)

    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    assert await used(load(overrides=flags._replace(token=""))) == (flags.server, None, None)
    with pytest.raises(CredentialsError, match="pass --server"):
        load(overrides=Overrides(user="b"))
