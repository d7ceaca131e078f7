"""What a Docker or Podman command line says. Nothing here talks to the engine."""

import os
import re
import shutil
from typing import NamedTuple

from datapilot.probe.node_state import private_folder

# Every other option takes a value.
SWITCHES = frozenset(
    (
        *("debug", "tls", "tlsverify", "remote", "syslog", "transient-store", "noout", "help"),
        *("detach", "interactive", "tty", "rm", "rmi", "init", "privileged", "publish-all", "quiet", "read-only"),
        *("read-only-tmpfs", "sig-proxy", "no-healthcheck", "oom-kill-disable", "disable-content-trust", "replace"),
        *("env-host", "http-proxy", "no-hosts", "no-hostname", "passwd", "rootfs", "tls-verify", "unsetenv-all"),
        "use-api-socket",
    )
)
SHORT_SWITCHES = {"d": "detach", "i": "interactive", "t": "tty", "P": "publish-all", "q": "quiet"}
SHORT_GLOBAL_SWITCHES = {"D": "debug", "r": "remote"}
SHARED_NETWORKS = ("host", "container:", "ns:")
_IMAGE = re.compile(r"[\w/][\w./:@+-]{0,499}", re.ASCII)


class Launching(NamedTuple):
    """A `run` command that waits for its container."""

    command: list[str]
    image: str | None
    id_file: str | None
    """Where the client writes the container's id."""
    owns_id_file: bool
    has_own_network: bool


def launching(command: list[str]) -> Launching | None:
    """The command, asking for the container's id if it did not. None where it waits for no new container."""
    _, position = _options(command, 1, SHORT_GLOBAL_SWITCHES)
    position += command[position : position + 1] == ["container"]
    if command[position : position + 1] != ["run"]:
        return None
    options, image_at = _options(command, position + 1, SHORT_SWITCHES)
    if options.get("detach", "false").lower() not in ("false", "0"):
        return None
    image = next((word for word in command[image_at : image_at + 1] if _IMAGE.fullmatch(word)), None)
    network = options.get("network") or options.get("net") or ""
    is_own = not network.startswith(SHARED_NETWORKS) and options.keys().isdisjoint(("pod", "pod-id-file"))
    if "cidfile" in options:
        return Launching(command, image, os.path.abspath(options["cidfile"]), False, is_own)
    id_file = _new_id_file(command[0])
    asking = [f"--cidfile={id_file}"] if id_file else []
    return Launching([*command[: position + 1], *asking, *command[position + 1 :]], image, id_file, True, is_own)


def _options(command: list[str], position: int, short_switches: dict[str, str]) -> tuple[dict[str, str], int]:
    """The options from `position` on, and where the first other word is."""
    options: dict[str, str] = {}
    while position < len(command) and (word := command[position]).startswith("-"):
        position += 1
        if word == "--":
            break
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            is_whole = bool(equals) or name in SWITCHES
        else:
            rest = word[1:].lstrip("".join(short_switches))
            options |= {short_switches[letter]: "" for letter in word[1 : len(word) - len(rest)]}
            name, value, is_whole = rest[:1], rest[1:], len(rest) != 1
            if name == "=":
                name = short_switches.get(word[word.index("=") - 1], name)
        # A switch that is newer than our list is usually followed by another option.
        if not is_whole and position < len(command) and not command[position].startswith("--"):
            value = command[position]
            position += 1
        options[name] = value
    return options, position


def _new_id_file(client: str) -> str | None:
    """A client that cannot write this file refuses to run, so in any doubt there is none."""
    # A snap has a /tmp of its own.
    if os.path.basename(os.path.realpath(shutil.which(client) or client)) == "snap":
        return None
    try:
        path = private_folder().absolute() / f"container-{os.urandom(8).hex()}"
        path.write_bytes(b"0" * 64)
        path.unlink()
    except OSError:
        return None
    return str(path)
