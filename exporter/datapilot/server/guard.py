"""Who may read and who may write. Every request passes here; docs/guides/security.md has the table."""

import hashlib
import hmac
import os
import threading
from collections.abc import Callable, Mapping
from urllib.parse import urlsplit

import bcrypt
from flask import request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, ServiceUnavailable, Unauthorized

from datapilot.addresses import is_loopback
from datapilot.server.webconfig import WebConfigFile

READING_METHODS = ("GET", "HEAD", "OPTIONS")
BROWSER_HEADERS = ("Origin", "Sec-Fetch-Site")
PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Real-IP")
BCRYPT_PASSWORD_BYTES = 72
MAX_REMEMBERED_LOGINS = 1000
HOW_TO_SET_A_TOKEN = "Give the exporter and its clients the same --token-file or DATAPILOT_TOKEN."


def _digest(secret: str) -> bytes:
    """Of one length for every secret, so that comparing does not reveal the real one's."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def _unauthorised(cause: str) -> Unauthorized:
    return Unauthorized(cause, www_authenticate=WWWAuthenticate("basic", {"realm": "Datapilot"}))


def _carries_token(token: str) -> bool:
    """As a bearer token, or as the password of any user: Nextflow's weblog can send only that."""
    # Werkzeug would take a bearer token that holds "=" for a list of parameters.
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        given = request.authorization
        secret = (given.password or "") if given and given.type == "basic" else ""
    return hmac.compare_digest(_digest(secret.strip()), _digest(token))


class _Logins:
    """Checks passwords. Bcrypt is slow on purpose, so a right one is remembered."""

    def __init__(self) -> None:
        self._key = os.urandom(32)
        self._accepted: set[bytes] = set()
        self._one_at_a_time = threading.Lock()

    def accept(self, users: Mapping[str, bytes]) -> bool:
        given = request.authorization
        if given is None or given.type != "basic":
            return False
        is_user = given.username in users
        # An unknown name costs as much time as a known one.
        hashed = users.get(given.username or "") or next(iter(users.values()))
        password = (given.password or "").encode()[:BCRYPT_PASSWORD_BYTES]
        login = hmac.digest(self._key, hashed + password, "sha256")
        if is_user and login in self._accepted:
            return True
        with self._one_at_a_time:
            if not (bcrypt.checkpw(password, hashed) and is_user):
                return False
            if len(self._accepted) >= MAX_REMEMBERED_LOGINS:
                self._accepted.clear()
            self._accepted.add(login)
        return True


class Guard:
    """Call it before each request. It raises the refusal."""

    def __init__(self, web_config: WebConfigFile, token: str | None, *, on_loopback: bool) -> None:
        self._web_config = web_config
        self._token = token
        self._on_loopback = on_loopback
        self._logins = _Logins()

    def __call__(self) -> None:
        config, is_valid = self._web_config.current()
        if not is_valid:
            raise ServiceUnavailable("The web configuration file is invalid. The exporter's log says why.")
        if request.method not in READING_METHODS:
            self._check_writer()
            if self._token:
                return
        if config.users:
            if not self._logins.accept(config.users):
                raise _unauthorised("This exporter needs a user name and password.")
        elif self._on_loopback and not config.tls:
            _check_host()

    def _check_writer(self) -> None:
        if any(header in request.headers for header in BROWSER_HEADERS):
            raise Forbidden("Web pages may not write to the exporter.")
        if self._token:
            if not _carries_token(self._token):
                raise _unauthorised("The ingest token is missing or wrong. Give --token-file or DATAPILOT_TOKEN.")
        elif not self._on_loopback or any(header in request.headers for header in PROXY_HEADERS):
            raise Forbidden(f"Beyond loopback, writing needs an ingest token. {HOW_TO_SET_A_TOKEN}")


def scrapes_only(token: str) -> Callable[[], None]:
    """The guard of a listener for one Prometheus, which holds this token."""

    def guard() -> None:
        if request.path != "/metrics" or not _carries_token(token):
            raise Forbidden("This port is for the Prometheus of `datapilot up`.")

    return guard


def _check_host() -> None:
    """A page can point its own domain at 127.0.0.1 (DNS rebinding), but not hide that domain."""
    try:
        host = urlsplit(f"//{request.headers.get('Host', 'localhost')}").hostname
    except ValueError:
        host = None
    if not is_loopback(host or ""):
        raise Forbidden(
            "This exporter listens on loopback, and answers only as localhost or 127.0.0.1."
            " Have a proxy send that as Host, or set basic_auth_users."
        )
