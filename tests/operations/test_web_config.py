"""--web.config.file"""

import shutil
import socket
import ssl
import subprocess

import pytest
import requests

from datapilot.errors import InputError
from datapilot.probe.push import RECORDS_TYPE, Server, UnreachableError
from datapilot.server import webconfig
from tests.operations.support import TOKEN, certificate, password_hash, serving, trace
from tests.support.site import prometheus
from tests.support.tools import tool

TLS = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n"
CLIENTS = "  client_ca_file: client.crt\n  client_auth_type: RequireAndVerifyClientCert\n"
HASH = password_hash("secret")
USERS = f"basic_auth_users:\n  ann: {HASH}\n"


@pytest.fixture
def cert(site):
    certificate(site.folder, "client")
    return certificate(site.folder, "server")[0]


def test_prometheus_scrapes_and_import_writes_over_tls(site, cert):
    # Apache's htpasswd writes $2y$.
    config = site.write("web.yml", TLS + USERS.replace("$2b$", "$2y$"))
    subprocess.run([tool("promtool"), "check", "web-config", config], check=True)
    env = {"DATAPILOT_TOKEN": TOKEN}

    def with_credentials(shipped):
        login = {"username": "ann", "password": "secret"}
        shipped["scrape_configs"][0].update(scheme="https", tls_config={"ca_file": cert}, basic_auth=login)

    with serving(site, "--web.config.file", config, env=env) as exporter:
        command = ("import", site.write("trace.txt", trace(("A", 9, 0))), "--server")
        secure = f"https://{exporter.address}"
        assert "use https://" in site(*command, exporter.url, env=env, check=False).stderr
        assert "give --ca-file" in site(*command, secure, env=env, check=False).stderr
        site(*command, secure, "--ca-file", cert, env=env)
        with prometheus(site.folder / "prometheus", exporter, adjust=with_credentials) as server:
            assert server.query("sum(datapilot_job_work_seconds)") == [({}, 9)]


def test_each_failure_of_tls_names_its_own_cause(site, cert):
    def complaint(url, trusted=cert):
        with pytest.raises(UnreachableError) as refusal:
            Server(url, ca_file=trusted).post("records", b"", RECORDS_TYPE, timeout=60)
        return str(refusal.value)

    with serving(site, "--web.config.file", site.write("web.yml", TLS)) as exporter:
        secure = f"https://{exporter.address}"
        assert "another host name" in complaint(secure.replace("127.0.0.1", "localhost"))
        assert "not trusted by" in complaint(secure, str(site.folder / "client.crt"))
    with serving(site) as exporter:
        assert "use http://" in complaint(f"https://{exporter.address}")


def test_a_url_is_no_address_to_listen_on(site):
    assert "no address to listen on" in site("serve", "--web.listen-address", "http://127.0.0.1:0", check=False).stderr


def test_client_certificates_and_the_least_version_are_enforced(site, cert):
    config = site.write("web.yml", f"{TLS}{CLIENTS}  min_version: TLS13\n")
    client = (str(site.folder / "client.crt"), str(site.folder / "client.key"))
    with serving(site, "--web.config.file", config) as exporter:
        url, address = f"https://{exporter.address}/metrics", tuple(exporter.address.split(":"))
        with socket.create_connection(address) as silent:
            assert requests.get(url, verify=cert, cert=client).ok
            silent.setblocking(False)
            # Still open: the answer did not have to wait for this client to be dropped.
            with pytest.raises(BlockingIOError):
                silent.recv(1)
        for stranger in (None, certificate(site.folder, "stranger")):
            with pytest.raises(requests.ConnectionError):
                requests.get(url, verify=cert, cert=stranger)
        older = ssl.create_default_context(cafile=cert)
        older.load_cert_chain(*client)
        older.maximum_version = ssl.TLSVersion.TLSv1_2
        with socket.create_connection(address) as connection, pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
            older.wrap_socket(connection, server_hostname="127.0.0.1")


def test_changes_apply_at_once_and_a_broken_file_closes_the_exporter(site, cert):
    config = site.write("web.yml", TLS + USERS)
    with serving(site, "--web.config.file", config) as exporter:

        def status(password, authority):
            return requests.get(f"https://{exporter.address}/metrics", verify=authority, auth=("ann", password))

        assert status("secret", cert).status_code == 200
        renewed = certificate(site.folder, "renewed")
        for path, name in zip(renewed, ("server.crt", "server.key"), strict=True):
            shutil.copy(path, site.folder / name)
        assert status("secret", renewed[0]).status_code == 200
        for broken in ("", TLS, USERS, "{"):
            config.write_text(broken)
            assert status("secret", cert).status_code == 503
        config.write_text(TLS + USERS.replace(HASH, password_hash("changed")))
        assert (status("secret", cert).status_code, status("changed", cert).status_code) == (401, 200)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("basic_auth_user:\n  a: b\n", 1, "'basic_auth_user' is not supported"),
        (f"{USERS}rate_limit:\n  burst: 1\n", 3, "'rate_limit' is not supported"),
        (f"{TLS}  cipher_suites: [x]\n", 4, "'cipher_suites' is not supported"),
        ("basic_auth_users:\n  ann: hunter2\n", 2, "'ann' needs a bcrypt hash"),
        (USERS[:-2], 2, "'ann' needs a bcrypt hash"),
        (f"{USERS}  ann: {HASH}\n", 3, "already set on line 2"),
        (f"basic_auth_users:\n  ann:{HASH}\n", 1, "lines of the form 'name: value'"),
        ("basic_auth_users:\n", 1, "names no user"),
        ("tls_server_config:\n  cert_file: server.crt\n", 1, "needs both cert_file and key_file"),
        (TLS.replace("server.key", "absent.key"), 3, "absent.key' is not a file"),
        (TLS.replace("server.key", "client.key"), 2, "a PEM certificate and its unencrypted key"),
        (f"{TLS}  min_version: TLS10\n", 4, "must be one of TLS12, TLS13"),
        (f"{TLS}  min_version: TLS13\n  max_version: TLS12\n", 5, "below min_version"),
        (f"{TLS}  client_ca_file: client.crt\n", 4, "needs both client_ca_file and"),
        (f"{TLS}  client_auth_type: RequireAndVerifyClientCert\n", 4, "needs both client_ca_file and"),
        (f"{TLS}  client_auth_type: RequireAnyClientCert\n", 4, "must be one of"),
        (TLS + CLIENTS.replace("client.crt", "client.key"), 4, "holds no PEM certificate"),
    ],
    ids=lambda value: "" if "\n" in str(value) else None,
)
@pytest.mark.usefixtures("cert")
def test_a_bad_file_is_refused_by_line_and_cause(site, text, line, cause):
    path = site.write("web.yml", text)
    with pytest.raises(InputError) as refusal:
        webconfig.read(str(path))
    assert str(refusal.value).startswith(f"{path}, line {line}: ")
    assert cause in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


def test_the_exporter_does_not_start_without_its_file_or_token(site):
    for flag in ("--web.config.file", "--token-file"):
        result = site("serve", "--web.listen-address", "127.0.0.1:0", flag, "absent", check=False)
        assert result.returncode == 1
        assert "absent: No such file" in result.stderr
