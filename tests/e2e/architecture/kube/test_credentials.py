"""Signing in to a real server, and staying signed in."""

import asyncio
import base64
import json
import ssl
import sys
import time
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import pytest
import uvloop
import yaml
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from controller.kube.auth import credentials, exec_plugin, kubeconfig
from controller.kube.client import Client, Query
from controller.kube.errors import ApiError, CredentialsError, UnreachableError
from controller.kube.resources import NAMESPACES
from controller.sandbox import ControlPlane, pki
from tests.harness.neighbours import dead_port
from tests.support.staging import Running

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
PLUGIN = 'echo "$KUBERNETES_EXEC_INFO" >> "$0/runs"; cat "$0/answer"'


@pytest.fixture
def clock(monkeypatch):
    """The time as credentials see it. It stands still until a test moves it."""

    class Clock:
        now = 0.0

    monkeypatch.setattr(credentials, "monotonic", lambda: Clock.now)
    return Clock


@pytest.fixture
def configure(tmp_path):
    def write(plane, user, **cluster):
        path = plane.write_kubeconfig(tmp_path / "config", "")
        config = json.loads(path.read_text())
        config["users"][0]["user"] = user
        config["clusters"][0]["cluster"].update(cluster)
        path.write_text(json.dumps(config))
        return path

    return write


class Plugin:
    def __init__(self, directory):
        self._directory = directory
        command = {"command": "sh", "args": ["-c", PLUGIN, str(directory)]}
        self.user = {"exec": command | {"provideClusterInfo": True, "interactiveMode": "Never"}}

    def answers(self, **status):
        (self._directory / "answer").write_text(json.dumps({"status": status}))

    @property
    def runs(self):
        return [json.loads(line) for line in (self._directory / "runs").read_text().splitlines()]


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)


def client_for(path):
    return Client(kubeconfig.load(str(path)))


async def identity(client):
    return json.loads(await client.request("POST", REVIEWS, body={}))["status"]["userInfo"]


async def who(client):
    return (await identity(client))["username"]


async def test_a_plugin_runs_once_for_many_requests_and_again_at_expiry(
    api, configure, plugin, clock
):
    expiry = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    plugin.answers(token=api.plane.token, expirationTimestamp=expiry)
    account = api.service_account()
    async with client_for(configure(api.plane, plugin.user)) as client:
        assert set(await asyncio.gather(*(who(client) for _ in range(10)))) == {"admin"}
        plugin.answers(token=account.token)
        clock.now = 3000
        assert await who(client) == "admin"
        clock.now = 3600
        assert await who(client) == account.user
    assert [run["spec"]["cluster"]["server"] for run in plugin.runs] == [api.plane.server] * 2


def test_a_command_keeps_its_cluster_and_its_token_across_the_question(api, configure, plugin):
    plugin.answers(token=api.plane.token)
    doomed, path = api.create("ConfigMap", "doomed"), configure(api.plane, plugin.user)

    with Running(api, "delete", "cm/doomed", "-n", api.namespace, kubeconfig=path) as command:
        command.says("[y/N]")
        configure(api.plane, plugin.user, server="not a server")
        command.answer("y")
        assert command.ends() == 0, command.output

    assert (api.exists(doomed), len(plugin.runs)) == (False, 1)


async def test_a_401_runs_the_plugin_again_and_the_requests_succeed(
    plane, configure, plugin, clock
):
    plugin.answers(token="revoked")
    async with client_for(configure(plane, plugin.user)) as client:
        await client.transport.credentials.headers()
        plugin.answers(token=plane.token)
        assert set(await asyncio.gather(*(who(client) for _ in range(10)))) == {"admin"}
    assert len(plugin.runs) == 2


async def test_a_token_that_stays_refused_causes_no_storm(plane, configure, plugin, clock):
    plugin.answers(token="revoked")
    async with client_for(configure(plane, plugin.user)) as client:
        for clock.now in range(60):
            with pytest.raises(ApiError, match="Unauthorized"):
                await who(client)
        assert len(plugin.runs) == 7  # the first, then after pauses of 0, 1, 2, 4, 8 and 16 s
        plugin.answers(token=plane.token)
        clock.now += 30
        assert await who(client) == "admin"


async def test_a_failing_plugin_is_not_run_for_every_request(plane, configure, plugin, clock):
    signing_in = kubeconfig.load(str(configure(plane, plugin.user)))
    for _ in range(5):
        with pytest.raises(CredentialsError, match="exited with status 1"):
            await signing_in.headers()
    assert len(plugin.runs) == 1
    plugin.answers(token="good")
    clock.now += 1
    assert await signing_in.headers() == {"Authorization": "Bearer good"}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["./absent"], "cannot be started.*get it from the shop"),
        (["echo", "hunter2"], "did not print an ExecCredential"),
        (["echo", '{"status": {"clientKeyData": "hunter2"}}'], "neither a token nor"),
        ([sys.executable, "-c", "import time; time.sleep(600)"], "did not finish within"),
    ],
)
async def test_a_broken_plugin_is_one_clear_line(plane, configure, monkeypatch, command, cause):
    if "finish" in cause:
        monkeypatch.setattr(exec_plugin, "TIMEOUT_SECONDS", 0.1)
        monkeypatch.setattr(exec_plugin, "ATTENDED_TIMEOUT_SECONDS", 0.1)
    spec = {"command": command[0], "args": command[1:], "installHint": "get it\nfrom the shop"}
    with pytest.raises(CredentialsError, match=cause) as failure:
        await kubeconfig.load(str(configure(plane, {"exec": spec}))).headers()
    assert "hunter2" not in str(failure.value)


async def test_a_pods_rotated_token_is_picked_up(api, tmp_path, monkeypatch, clock):
    old, new = api.service_account("old"), api.service_account("new")
    (tmp_path / "ca.crt").write_bytes(api.plane.ca_file.read_bytes())
    (tmp_path / "namespace").write_text(api.namespace)
    (token := tmp_path / "token").write_text("revoked")
    monkeypatch.setenv("TEARDOWN_SERVICE_ACCOUNT_DIR", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(api.plane.port))
    async with Client(credentials.in_cluster()) as client:
        assert client.transport.credentials.namespace == api.namespace
        token.write_text(old.token)
        assert await who(client) == old.user, "a 401 reads the file at once"
        token.write_text("")
        clock.now += 60
        assert await who(client) == old.user, "a file in mid-rotation is not used"
        token.write_text(new.token)
        clock.now += 60
        assert await who(client) == new.user


async def test_the_server_is_verified_under_its_tls_server_name(plane, configure):
    user = {"token": plane.token}
    async with client_for(configure(plane, user, **{"tls-server-name": "localhost"})) as client:
        assert await who(client) == "admin"
    async with client_for(configure(plane, user, **{"tls-server-name": "other.test"})) as client:
        with pytest.raises(UnreachableError, match="not trusted"):
            await who(client)


async def test_an_unknown_authority_is_refused_unless_verification_is_off(plane, configure):
    user, cluster = {"token": plane.token}, {"certificate-authority-data": ""}
    async with client_for(configure(plane, user, **cluster)) as client:
        with pytest.raises(UnreachableError, match="not trusted"):
            await who(client)
    cluster["insecure-skip-tls-verify"] = True
    async with client_for(configure(plane, user, **cluster)) as client:
        assert await who(client) == "admin"


async def pipe(reader, writer):
    with closing(writer), suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)


async def test_requests_go_through_the_proxy_url(plane, configure):
    asked = []

    async def tunnel(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).split()[:2])
        upstream = await asyncio.open_connection("127.0.0.1", plane.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pipe(reader, upstream[1]), pipe(upstream[0], writer))

    async with await asyncio.start_server(tunnel, "127.0.0.1", 0) as server:
        proxy = {"proxy-url": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"}
        async with client_for(configure(plane, {"token": plane.token}, **proxy)) as client:
            assert await who(client) == "admin"
    assert asked == [[b"CONNECT", f"127.0.0.1:{plane.port}".encode()]]


@pytest.fixture
async def socks(plane):
    """A SOCKS5 server that wants a password, and takes `cluster.test` to mean the control plane."""

    async def serve(reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        await reader.readexactly(1)
        await counted()  # the ways of authenticating that the client offers
        writer.write(b"\5\2")
        await reader.readexactly(1)
        if (await counted(), await counted()) != (b"ann", b"p@ss"):
            writer.write(b"\1\1")
            return writer.close()
        writer.write(b"\1\0")
        asked = await reader.readexactly(4), await counted(), await reader.readexactly(2)
        assert asked == (b"\5\1\0\3", b"cluster.test", (443).to_bytes(2))
        upstream = await asyncio.open_connection("127.0.0.1", plane.port)
        writer.write(b"\5\0\0\1" + bytes(6))
        return await asyncio.gather(pipe(reader, upstream[1]), pipe(upstream[0], writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def test_requests_and_watches_go_through_a_socks_proxy(plane, api, configure, socks):
    def through(proxy, name="localhost"):
        cluster = {"server": "https://cluster.test", "proxy-url": proxy, "tls-server-name": name}
        return configure(plane, {"token": plane.token}, **cluster)

    async with client_for(through(f"socks5://ann:p%40ss@{socks}")) as client:
        assert await who(client) == "admin"
        query = Query(NAMESPACES, name="watched")
        _, version = await client.list_meta(query)
        async with client.watch(query, version, metadata_only=True, seconds=60) as stream:
            api.new_namespace("watched")
            assert b'"type":"ADDED"' in await stream.readline()

    # The controller runs on uvloop, which has TLS code of its own.
    async def on_uvloop():
        async with client_for(through(f"socks5h://ann:p%40ss@{socks}")) as client:
            return await who(client)

    assert await asyncio.to_thread(uvloop.run, on_uvloop()) == "admin"

    with dead_port(hangs=False) as closed:
        for cause, *settings in (
            ("not trusted", f"socks5://ann:p%40ss@{socks}", "other.test"),
            ("SOCKS proxy refused", f"socks5://ann:hunter2@{socks}"),
            ("SOCKS proxy cannot be reached", f"socks5://ann:hunter2@127.0.0.1:{closed}"),
        ):
            async with client_for(through(*settings)) as client:
                with pytest.raises(UnreachableError, match=cause) as failure:
                    await who(client)
            assert "hunter2" not in str(failure.value)
    for malformed in ("socks4://127.0.0.1", "socks5://", "socks5://127.0.0.1:port"):
        with pytest.raises(CredentialsError, match="proxy-url must be"):
            client_for(through(malformed))


async def test_a_kubeconfigs_groups_are_impersonated_but_not_lent_to_others(plane, configure):
    user = {"token": plane.token, "as": "ann", "as-groups": ["red", "blue"]}
    async with client_for(configure(plane, user)) as client:
        ann = await identity(client)
        assert (ann["username"], ann["groups"]) == ("ann", ["red", "blue", "system:authenticated"])
        assert (await identity(client.as_user("bob")))["groups"] == ["system:authenticated"]


def self_signed(directory, name):
    key = pki.write_key(directory / f"{name}.key")
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    start = datetime.now(UTC) - timedelta(hours=1)
    builder = x509.CertificateBuilder(
        subject, subject, key.public_key(), 1, start, start + timedelta(days=1)
    )
    certificate = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    (directory / f"{name}.crt").write_bytes(certificate)
    return certificate.decode(), (directory / f"{name}.key").read_text()


@pytest.mark.server
async def test_client_certificates_work_inline_from_files_and_from_a_plugin(
    tmp_path, configure, plugin, clock
):
    ann, bob = self_signed(tmp_path, "ann"), self_signed(tmp_path, "bob")
    (tmp_path / "clients.crt").write_text(ann[0] + bob[0])
    flags = [f"--client-ca-file={tmp_path}/clients.crt"]
    with ControlPlane(controllers=(), apiserver_flags=flags) as plane:
        certificate, key = (base64.b64encode(part.encode()).decode() for part in ann)
        inline = configure(plane, {"client-certificate-data": certificate, "client-key-data": key})
        async with Client(kubeconfig.untrusted(inline.read_bytes())) as client:
            assert await who(client) == "ann"

        paths = {"client_certificate": f"{tmp_path}/bob.crt", "client_key": f"{tmp_path}/bob.key"}
        by_flags = kubeconfig.load(str(inline), overrides=kubeconfig.Overrides(**paths))
        async with Client(by_flags) as client:
            assert await who(client) == "bob"

        files = {"client-certificate": "ann.crt", "client-key": "ann.key"}
        async with client_for(configure(plane, files)) as client:
            assert await who(client) == "ann"
            (tmp_path / "ann.crt").write_text(bob[0])
            clock.now += 60
            assert await who(client) == "ann", "half of a rotation is not used"
            (tmp_path / "ann.key").write_text(bob[1])
            clock.now += 60
            assert await who(client) == "bob"

        plugin.answers(clientCertificateData=bob[0], clientKeyData=bob[1])
        async with client_for(configure(plane, plugin.user)) as client:
            assert await who(client) == "bob"


def id_token(seconds):
    claims = json.dumps({"exp": time.time() + seconds}).encode()
    return f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.c2ln"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
async def test_an_oidc_token_is_renewed_from_a_verified_issuer_and_saved(plane, configure):
    renewed, spent = id_token(3600), []

    async def issuer(request):
        if request.method == "GET":
            return web.json_response({"token_endpoint": str(request.url.with_path("/token"))})
        spent.append((await request.post())["refresh_token"])
        return web.json_response({"id_token": renewed, "refresh_token": "second"})

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(plane.cert_file, plane.key_file)
    loop = asyncio.get_running_loop()
    async with await loop.create_server(web.Server(issuer), "127.0.0.1", 0, ssl=tls) as server:
        settings = {
            "idp-issuer-url": f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}",
            "client-id": "teardown",
            "id-token": id_token(-10),
            "refresh-token": "first",
        }
        user = {"auth-provider": {"name": "oidc", "config": settings}}
        with pytest.raises(CredentialsError, match="CertificateError"):
            await kubeconfig.load(str(configure(plane, user))).headers()
        settings["idp-certificate-authority"] = str(plane.ca_file)
        path = configure(plane, user)
        for _ in range(2):
            headers = await kubeconfig.load(str(path)).headers()
            assert headers == {"Authorization": f"Bearer {renewed}"}
    assert spent == ["first"]
    saved = yaml.safe_load(path.read_text())["users"][0]["user"]["auth-provider"]["config"]
    assert (saved["refresh-token"], path.stat().st_mode & 0o777) == ("second", 0o600)
