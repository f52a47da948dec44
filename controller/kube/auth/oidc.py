"""Signs in with a kubeconfig's `oidc` auth-provider, always verifying the issuer's certificate."""

import asyncio
import base64
import importlib
import json
import logging
import math
import os
import tempfile
import time
from pathlib import Path

import aiohttp
import yaml

from controller.kube.auth.credentials import Grant, bearer, read_file
from controller.kube.auth.exec_plugin import EXPIRY_MARGIN_SECONDS, TIMEOUT_SECONDS
from controller.kube.auth.kubeconfig_format import AuthProvider
from controller.kube.auth.tls import Trust
from controller.kube.errors import CredentialsError

# Not structlog, which in a command would write among the data on standard output.
log = logging.getLogger(__name__)


class Oidc:
    def __init__(
        self, provider: AuthProvider, file: Path, user: str, key_pair: bytes | None
    ) -> None:
        if provider.name != "oidc":
            raise CredentialsError(
                f"kubectl no longer has the auth-provider {provider.name!r}; use an exec plugin"
            )
        self._config = dict(provider.config)
        self._file, self._user, self._key_pair = file, user, key_pair
        self._asked_before = False

    async def __call__(self) -> Grant:
        # Being asked again means that the token has expired, or was refused.
        if self._asked_before or _lifetime(self._config.get("id-token", "")) <= 0:
            await self._refresh()
        self._asked_before = True
        token = self._config["id-token"]
        return Grant(bearer(token), self._key_pair, _lifetime(token))

    async def _refresh(self) -> None:
        config = self._config
        for field in ("refresh-token", "client-id", "idp-issuer-url"):
            if not config.get(field):
                raise CredentialsError(
                    f"the OIDC token cannot be renewed without {field}; sign in again"
                )
        # The import takes two seconds and 70 MB, so only a renewal pays for it.
        library = await asyncio.to_thread(importlib.import_module, "kubernetes_asyncio.config")
        issuer = library.openid.OpenIDRequestor(
            config["client-id"],
            config.get("client-secret", ""),
            config["idp-issuer-url"],
            self._trust().context(),  # given no context, it would skip verification
        )
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                answer = await issuer.refresh_token(config["refresh-token"])
            tokens = {
                "id-token": str(answer["id_token"]),
                "refresh-token": str(answer.get("refresh_token") or config["refresh-token"]),
            }
        except (aiohttp.ClientError, OSError) as error:
            raise CredentialsError(
                f"cannot reach the OIDC issuer ({type(error).__name__}); check idp-issuer-url"
            ) from None
        except (library.ConfigException, KeyError, TypeError, ValueError):
            raise CredentialsError("the OIDC issuer gave no new token; sign in again") from None
        rotated = tokens["refresh-token"] != config["refresh-token"]
        config.update(tokens)
        if rotated:
            self._save(tokens)

    def _trust(self) -> Trust:
        if data := self._config.get("idp-certificate-authority-data"):
            try:
                return Trust(base64.b64decode(data))
            except ValueError:
                raise CredentialsError("idp-certificate-authority-data is not base64") from None
        if name := self._config.get("idp-certificate-authority"):
            return Trust(read_file(self._file.parent / name, "idp-certificate-authority"))
        return Trust()

    def _save(self, tokens: dict[str, str]) -> None:
        """As kubectl does: the old refresh token is spent, and the user would be signed out."""
        file = self._file.resolve()
        try:
            document = yaml.safe_load(file.read_bytes())
            for entry in document["users"]:
                if entry["name"] == self._user:
                    entry["user"]["auth-provider"]["config"].update(tokens)
            with tempfile.TemporaryDirectory(dir=file.parent) as directory:
                draft = Path(directory, file.name)
                draft.write_text(yaml.safe_dump(document, sort_keys=False))
                draft.chmod(file.stat().st_mode)
                os.replace(draft, file)
        except (OSError, yaml.YAMLError, KeyError, TypeError) as error:
            log.warning("cannot save the renewed OIDC token in %s (%s)", file, type(error).__name__)


def _lifetime(token: str) -> float:
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return float(claims.get("exp", math.inf)) - time.time() - EXPIRY_MARGIN_SECONDS
    except (IndexError, ValueError, TypeError, AttributeError):
        return 0
