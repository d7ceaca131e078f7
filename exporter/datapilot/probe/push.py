"""Talk to an exporter over HTTP."""

import gzip
import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests

from datapilot.errors import DatapilotError

TOKEN_VARIABLE = "DATAPILOT_TOKEN"
RECORDS_TYPE = "application/x-ndjson"
CONNECT_TIMEOUT_SECONDS = 3


class UnreachableError(DatapilotError):
    """The exporter did not take the request, and may take it later."""


class NoAnswerError(UnreachableError):
    """Nothing answered at the exporter's address."""


class RefusedError(DatapilotError):
    """The exporter found the request invalid. Sending it again would not help."""


def read_token(token_file: str | None) -> str | None:
    """The ingest token: from the file if one is named, or else from DATAPILOT_TOKEN."""
    try:
        token = Path(token_file).read_text("utf-8-sig") if token_file else os.environ.get(TOKEN_VARIABLE, "")
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not text"
        raise DatapilotError(f"cannot read the token file {token_file}: {cause}") from None
    token = token.strip()
    if (token_file and not token) or not (token.isascii() and token.isprintable()):
        raise DatapilotError(f"{token_file or TOKEN_VARIABLE} must hold one line of ASCII text: the token")
    return token or None


class Server:
    """An exporter's address, with the token and certificate authority to use there."""

    def __init__(self, url: str, token_file: str | None = None, ca_file: str | None = None) -> None:
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or parts.username is not None:
            raise DatapilotError("the server must be an address like http://host:10470, with no password in it")
        self.url = parts._replace(query="", fragment="").geturl().rstrip("/")
        self._ca_file = ca_file
        self._token = read_token(token_file)
        self._session = requests.Session()

    def _authorised(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        # As a plain header the token would be replaced by any matching entry of ~/.netrc.
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _tls_problem(self, error: str) -> str:
        if "mismatch" in error or "doesn't match" in error:
            return f"the certificate of {self.url} is for another host name; use a name that it lists"
        if "expired" in error:
            return f"the certificate of {self.url} has expired"
        if "CERTIFICATE_VERIFY_FAILED" in error:
            advice = f" by {self._ca_file}" if self._ca_file else "; give --ca-file"
            return f"the certificate of {self.url} is not trusted{advice}"
        return f"TLS with {self.url} failed; if the exporter has no certificate, use http://"

    def post(self, route: str, body: bytes, content_type: str, *, timeout: float) -> Any:
        """Return the JSON answer, which means that the exporter has committed the body."""
        try:
            response = self._session.post(
                f"{self.url}/api/v1/{route}",
                gzip.compress(body, compresslevel=1),
                headers={"Content-Type": content_type, "Content-Encoding": "gzip"},
                auth=self._authorised,
                verify=self._ca_file or True,
                timeout=(min(CONNECT_TIMEOUT_SECONDS, timeout), timeout),
                allow_redirects=False,
            )
        except requests.exceptions.SSLError as error:
            raise UnreachableError(self._tls_problem(str(error))) from None
        except (requests.RequestException, OSError) as error:
            cause = "it did not answer in time" if isinstance(error, requests.Timeout) else "no connection"
            raise NoAnswerError(f"cannot reach {self.url}: {cause}") from None
        # Only the exporter's own answers count: a proxy's error page or login form must lose nothing.
        is_ours = response.headers.get("Server") == "Datapilot" or "nosniff" in response.headers.values()
        if response.status_code == 200 and response.headers.get("Content-Type") == "application/json":
            try:
                return response.json()
            except ValueError:
                pass
        cause = response.text.strip()[:1000] if is_ours else f"HTTP {response.status_code}"
        if is_ours and response.status_code in (400, 413):
            raise RefusedError(cause)
        raise UnreachableError(f"{self.url} did not take it: {cause}")
