"""A daemon's remote control interface (`--rc`)."""

import base64
import http.client
import json
import socket
from dataclasses import dataclass, field
from typing import Any

TIMEOUT_SECONDS = 1.5
MAX_ANSWER_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Control:
    """A socket that the daemon itself listens on. The credentials live in memory only."""

    address: tuple[str, int] | str
    """Host and port, or the path of a Unix socket."""
    credentials: str | None = field(default=None, repr=False)

    def call(self, command: str, **parameters: object) -> dict[str, Any] | None:
        """The answer, or None for any failure."""
        headers = {"Content-Type": "application/json"}
        if self.credentials:
            secret = self.credentials.encode(errors="surrogateescape")
            headers["Authorization"] = f"Basic {base64.b64encode(secret).decode()}"
        # Not `requests`: it knows no Unix sockets, and would send the password through HTTP_PROXY.
        connection = http.client.HTTPConnection("localhost")
        try:
            if isinstance(self.address, str):
                connection.sock = socket.socket(socket.AF_UNIX)
                connection.sock.settimeout(TIMEOUT_SECONDS)
                connection.sock.connect(self.address)
            else:
                connection.sock = socket.create_connection(self.address, TIMEOUT_SECONDS)
            connection.request("POST", f"/{command}", json.dumps(parameters), headers)
            response = connection.getresponse()
            answer = json.loads(response.read(MAX_ANSWER_BYTES)) if response.status == 200 else None
        except (OSError, ValueError, http.client.HTTPException):
            return None
        finally:
            connection.close()
        return answer if isinstance(answer, dict) else None
