"""Addresses to listen on."""

import errno
import ipaddress
import socket
from typing import NamedTuple

from datapilot.errors import DatapilotError, excerpt

LOOPBACK = "127.0.0.1"
DEFAULT_ADDRESS = f"{LOOPBACK}:10470"
_EVERY_INTERFACE = {"0.0.0.0": LOOPBACK, "::": "::1"}


class Address(NamedTuple):
    """Where to listen."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def from_this_host(self) -> "Address":
        """Where a client on this host finds the listener."""
        return self._replace(host=_EVERY_INTERFACE.get(self.host, self.host))


def parse_address(text: str) -> Address:
    """HOST:PORT. As with other exporters, :PORT means every interface."""
    host, colon, port = text.strip().rpartition(":")
    if not colon or "/" in host or not port.isdecimal() or len(port) > 5 or int(port) > 65535:
        raise DatapilotError(f"{excerpt(text)} is no address to listen on; give one like {DEFAULT_ADDRESS}")
    return Address(host.strip("[]") or "0.0.0.0", int(port))


def is_loopback(host: str) -> bool:
    """Judged by its spelling alone: what DNS says of a name may change."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().rstrip(".").rpartition(".")[2] == "localhost"


def why_unavailable(address: Address) -> str | None:
    """What keeps a server from listening there, or None."""
    try:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        socket.create_server(address, family=family).close()
    except (OSError, TypeError) as error:
        if not isinstance(error, OSError):
            return "that is no host name"
        if error.errno != errno.EADDRINUSE:
            return (error.strerror or str(error)).partition(" (while")[0]
        return f"the port is in use{_holder_of(address.port)}"
    return None


def _holder_of(port: int) -> str:
    import psutil

    try:
        for held in psutil.net_connections("tcp"):
            if held.status == psutil.CONN_LISTEN and held.laddr and held.laddr.port == port and held.pid:
                return f" by {psutil.Process(held.pid).name()} (PID {held.pid})"
    except (psutil.Error, OSError):
        pass
    return ""


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as server:
        return int(server.getsockname()[1])
