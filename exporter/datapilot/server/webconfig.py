"""--web.config.file: TLS and basic authentication, in the format of Prometheus' exporter-toolkit."""

import logging
import os
import re
import ssl
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, NoReturn, TypeVar

from datapilot import yamlfile
from datapilot.errors import InputError, excerpt
from datapilot.yamlfile import Entry

MAX_BYTES = 1 << 20
SECTIONS = ("tls_server_config", "basic_auth_users")
TLS_FILES = ("cert_file", "key_file", "client_ca_file")
TLS_KEYS = (*TLS_FILES, "client_auth_type", "min_version", "max_version")
TLS_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
CLIENT_AUTH_TYPES = {
    "NoClientCert": ssl.CERT_NONE,
    "VerifyClientCertIfGiven": ssl.CERT_OPTIONAL,
    "RequireAndVerifyClientCert": ssl.CERT_REQUIRED,
}
# The 22nd character ends the salt, and carries only two bits.
BCRYPT_HASH = re.compile(r"\$2[aby]\$(0[4-9]|[12][0-9]|3[01])\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}")

Choice = TypeVar("Choice")
log = logging.getLogger(__name__)


class WebConfig(NamedTuple):
    """What the file said when it was read."""

    tls: ssl.SSLContext | None = None
    users: Mapping[str, bytes] = {}
    """Bcrypt hashes by user name."""
    files: Sequence[str] = ()
    """The certificates and keys that it names."""


def _refuse(entry: Entry, cause: str) -> NoReturn:
    raise InputError(entry.path, cause, entry.line)


def _known(entries: Iterable[Entry], keys: Sequence[str]) -> dict[str, Entry]:
    # Passing over a key would leave its owner believing in a protection that is not there.
    found = {entry.key: entry for entry in entries}
    for key, entry in found.items():
        if key not in keys:
            _refuse(entry, f"{excerpt(key)} is not supported here; the keys are {', '.join(keys)}")
    return found


def _choice(entry: Entry | None, choices: Mapping[str, Choice], default: Choice) -> Choice:
    if entry is None or not entry.text():
        return default
    if entry.text() not in choices:
        _refuse(entry, f"{entry.key} must be one of {', '.join(choices)}, not {excerpt(entry.text())}")
    return choices[entry.text()]


def _readable_file(entry: Entry) -> str:
    path = os.path.join(os.path.dirname(entry.path), entry.text())
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        _refuse(entry, f"{entry.key} {excerpt(path, 200)} is not a file that can be read")
    return path


def _tls(section: Entry) -> WebConfig:
    given = _known(section.entries(), TLS_KEYS)
    files = {key: _readable_file(given[key]) for key in TLS_FILES if key in given and given[key].text()}
    if not files.keys() >= {"cert_file", "key_file"}:
        _refuse(section, "tls_server_config needs both cert_file and key_file")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = _choice(given.get("min_version"), TLS_VERSIONS, ssl.TLSVersion.TLSv1_2)
    context.maximum_version = _choice(given.get("max_version"), TLS_VERSIONS, ssl.TLSVersion.TLSv1_3)
    if context.minimum_version > context.maximum_version:
        _refuse(given["max_version"], "max_version is below min_version")
    context.verify_mode = _choice(given.get("client_auth_type"), CLIENT_AUTH_TYPES, ssl.CERT_NONE)
    if ("client_ca_file" in files) != (context.verify_mode != ssl.CERT_NONE):
        entry = given.get("client_auth_type") or given["client_ca_file"]
        _refuse(entry, "checking clients needs both client_ca_file and a client_auth_type that verifies them")
    try:
        # Without a password, OpenSSL would ask for an encrypted key's on the terminal.
        context.load_cert_chain(files["cert_file"], files["key_file"], password=b"")
    except OSError:
        _refuse(given["cert_file"], "cert_file and key_file must be a PEM certificate and its unencrypted key")
    if "client_ca_file" in files:
        try:
            context.load_verify_locations(files["client_ca_file"])
        except OSError:
            _refuse(given["client_ca_file"], "client_ca_file holds no PEM certificate")
    return WebConfig(context, files=tuple(files.values()))


def _users(section: Entry) -> dict[str, bytes]:
    users = {}
    for user in section.entries():
        if not user.key or ":" in user.key:
            _refuse(user, "a user's name cannot be empty or hold a colon")
        # The value is never quoted: it may be a password, pasted by mistake.
        if not BCRYPT_HASH.fullmatch(user.text()):
            _refuse(user, f"{excerpt(user.key)} needs a bcrypt hash; `htpasswd -nBC 10 NAME` makes one")
        users[user.key] = user.text().encode()
    if not users:
        _refuse(section, "basic_auth_users names no user; indent one under it, or remove it")
    return users


def read(path: str) -> WebConfig:
    sections = _known(yamlfile.read_mapping(path, MAX_BYTES), SECTIONS)
    config = _tls(sections["tls_server_config"]) if "tls_server_config" in sections else WebConfig()
    return config._replace(users=_users(sections["basic_auth_users"])) if "basic_auth_users" in sections else config


def _fingerprint(path: str) -> tuple[int, ...]:
    try:
        facts = os.stat(path)
    except OSError:
        return ()
    return facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns


class WebConfigFile:
    """Follows the file and its certificates, so that renewing one needs no restart."""

    def __init__(self, path: str | None) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._config = read(path) if path else WebConfig()
        self._seen: list[tuple[int, ...]] = []
        self._problem: str | None = None

    def current(self) -> tuple[WebConfig, bool]:
        """The last valid configuration, and whether the file still is."""
        with self._lock:
            if self._path:
                seen = [_fingerprint(path) for path in (self._path, *self._config.files)]
                if self._problem or seen != self._seen:
                    self._seen = seen
                    self._read_again(self._path)
            return self._config, self._problem is None

    def _read_again(self, path: str) -> None:
        try:
            config = read(path)
            # A file caught empty while it is being saved must not open the exporter to all.
            if bool(config.tls) != bool(self._config.tls) or (self._config.users and not config.users):
                raise InputError(path, "turning TLS on or off, or removing all users, needs a restart")
        except InputError as error:
            if str(error) != self._problem:
                log.error("refusing all requests: %s", error)
            self._problem = str(error)
        else:
            self._config, self._problem = config, None
