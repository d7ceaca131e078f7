"""Where trials run, and where their files are."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from datapilot.analysis.prices import named_entries
from datapilot.errors import excerpt
from datapilot.probe.rclone.mounting import OURS_TO_SET
from datapilot.sweep import entries
from datapilot.sweep.entries import fault
from datapilot.yamlfile import Entry

SBATCH_EXAMPLE = "--partition=short"


class Compute(NamedTuple):
    """This machine, or a set of options for `sbatch`."""

    label: str
    sbatch: tuple[str, ...] | None
    line: int | None = None


class Storage(NamedTuple):
    """A folder that trials work in, or a remote that is mounted for each."""

    label: str
    path: Path | None
    remote: str | None = None
    flags: tuple[tuple[str, str], ...] = ()
    """Rclone's, each with its value."""
    line: int | None = None

    def variables(self) -> dict[str, str]:
        """Rclone takes any flag as a variable, and those reach the daemons on every node."""
        return {f"RCLONE_{flag[2:].upper().replace('-', '_')}": value for flag, value in self.flags}


def computes(entry: Entry) -> list[Compute]:
    if not entries.is_mapping(entry):
        raise fault(entry, f"compute must hold lines such as 'laptop: local' and 'short: [{SBATCH_EXAMPLE}]'")
    found = []
    for item in entry.entries():
        is_here = entries.is_word(item, "local") or (item.key == "local" and entries.is_word(item, ""))
        sbatch = None if is_here else tuple(entries.options(item, f"{SBATCH_EXAMPLE}, nor the word local"))
        found.append(Compute(entries.label("compute", item, item.key), sbatch, item.line))
    entries.distinct(entry, [one.label for one in found])
    return found


def storages(entry: Entry, folder: Path) -> list[Storage]:
    named = entries.is_mapping(entry)
    found = [
        _storage(entries.label("storage", item, item.key if named else None), item, folder)
        for item in (entry.entries() if named else entries.items(entry))
    ]
    entries.distinct(entry, [one.label for one in found])
    return found


def _storage(label: str, entry: Entry, folder: Path) -> Storage:
    if not entries.is_mapping(entry):
        path = entries.place(entry, folder)
        if re.match(r"[\w.-]+:", entry.text()) and not os.path.isdir(path):
            raise fault(entry, f"for a remote, write {{remote: {excerpt(entry.text())}}}")
        return Storage(label, path, line=entry.line)
    keys = named_entries(entry.entries(), ("remote", "flags"))
    if "remote" not in keys:
        raise fault(entry, f"storage {label} needs a remote, such as az:box")
    remote = os.path.expandvars(entries.parsed(keys["remote"], entries.not_blank))
    # It is not quoted, since settings in it may be secret. They would show in Slurm and in `ps`.
    if not re.match(r"\w[\w. +@-]*:", remote) or not remote.isprintable():
        raise fault(keys["remote"], "remote must be NAME:PATH, with a name from Rclone's configuration")
    return Storage(label, None, remote, _rclone_flags(keys["flags"]) if "flags" in keys else (), entry.line)


def _rclone_flags(entry: Entry) -> tuple[tuple[str, str], ...]:
    flags: list[tuple[str, str | None]] = []
    for word in entries.options(entry, "--buffer-size=0"):
        if match := re.fullmatch(r"(--\w[\w-]*)(?:=(.*))?", word):
            flags.append((match[1], match[2]))
        elif flags and flags[-1][1] is None and not word.startswith("-"):
            flags[-1] = (flags[-1][0], word)
        else:
            raise fault(entry, "each of Rclone's flags must be a long one, as in --buffer-size=0")
    entries.distinct(entry, [flag for flag, _ in flags] or ["none"])
    for flag, value in flags:
        if flag in OURS_TO_SET:
            raise fault(entry, f"leave out {flag}: Datapilot sets it itself")
        if flag == "--vfs-cache-mode" and value not in ("writes", "full"):
            raise fault(entry, f"{flag} must be writes or full")
    return tuple((flag, "true" if value is None else value) for flag, value in flags)
