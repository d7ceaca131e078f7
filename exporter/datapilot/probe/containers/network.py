"""The bytes that crossed a container's own network interfaces, from /proc/PID/net/dev."""

import os

RECEIVED_FIELD, SENT_FIELD = 0, 8


def parse_interfaces(content: bytes) -> dict[bytes, tuple[int, int]]:
    rows = (line.rpartition(b":") for line in content.splitlines()[2:])
    fields = {name.strip(): figures.split() for name, _, figures in rows}
    return {name: (int(row[RECEIVED_FIELD]), int(row[SENT_FIELD])) for name, row in fields.items() if name != b"lo"}


class Interfaces:
    """Keeps the file open, which lets it be read once more after the container's last process has gone."""

    def __init__(self, pid: int) -> None:
        """Raises OSError where the process is gone, or shares this one's network."""
        self._descriptor = os.open(f"/proc/{pid}/net/dev", os.O_RDONLY)
        self._seen: dict[bytes, tuple[int, int]] = {}
        # Each network namespace has its own inode here, which unlike /proc/PID/ns anyone may see.
        if os.fstat(self._descriptor).st_ino == os.stat("/proc/self/net/dev").st_ino:
            self.close()
            raise OSError("the container uses the host's network")

    def counters(self) -> dict[str, float]:
        # An interface that the engine has already removed keeps its last figures.
        self._seen |= parse_interfaces(os.pread(self._descriptor, 65536, 0))
        return {
            "network_received_bytes": sum(received for received, _ in self._seen.values()),
            "network_sent_bytes": sum(sent for _, sent in self._seen.values()),
        }

    def close(self) -> None:
        os.close(self._descriptor)
