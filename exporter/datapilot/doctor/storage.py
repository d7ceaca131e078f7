"""The spool and the ledger."""

import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import psutil

from datapilot.doctor.findings import Finding, clock_finding
from datapilot.model.units import counted, readable
from datapilot.store import backups, ledger
from datapilot.wire import spool

NETWORK_FILE_SYSTEMS = frozenset(
    "9p afs beegfs ceph cifs gfs2 glusterfs gpfs lustre nfs nfs4 ocfs2 panfs smb3 virtiofs wekafs".split()  # noqa: SIM905
)
VOLATILE_FILE_SYSTEMS = ("tmpfs", "ramfs")
MIN_FREE_BYTES = 100 * 2**20
MAX_WAIT_SECONDS = 300


def _nearest_existing(path: Path) -> Path:
    path = Path(os.path.realpath(path))
    return next(folder for folder in (path, *path.parents) if os.path.exists(folder))


def _check_room(check: str, folder: Path) -> Iterator[Finding]:
    if (free := shutil.disk_usage(folder).free) < MIN_FREE_BYTES:
        yield Finding(check, "warning", f"Only {readable(free, 'bytes')} is free in {folder}.", "Make room.")


def check_spool(spool_dir: Path) -> Iterator[Finding]:
    folder = _nearest_existing(spool_dir)
    try:
        with tempfile.NamedTemporaryFile(dir=folder, suffix=spool.TEMPORARY_SUFFIX, buffering=0) as probe:
            probe.write(b"\n")
            os.fsync(probe.fileno())
            stamped_at = os.fstat(probe.fileno()).st_mtime
            seconds_ahead = stamped_at - time.time()
    except OSError as error:
        fix = "Jobs would run unrecorded. Make it writable, or choose another with --spool-dir."
        yield Finding("spool", "problem", f"Cannot write in {spool_dir}: {error.strerror}.", fix)
        return
    yield Finding("spool", "ok", f"{spool_dir} can be written.")
    yield from _check_room("spool", folder)
    if (clock := clock_finding("the spool's file server", seconds_ahead)).status != "ok":
        yield clock
    if spool_dir.is_dir():
        yield from _check_sharing(spool_dir)
        yield from _check_waiting(spool_dir, stamped_at)


def _check_sharing(spool_dir: Path) -> Iterator[Finding]:
    if (mode := spool_dir.stat().st_mode) & stat.S_IWOTH and not mode & stat.S_ISVTX:
        fix = f"Give it to the exporter's user, and run: chmod 1733 {spool_dir}"
        yield Finding("spool", "warning", "Any user can remove the records of others.", fix)


def _check_waiting(spool_dir: Path, now: float) -> Iterator[Finding]:
    try:
        entries = list(os.scandir(spool_dir))
    except PermissionError:
        # A drop box: only the exporter may look inside.
        return
    if refused := sum(entry.name.endswith(spool.REFUSED_SUFFIX) for entry in entries):
        fix = f"The exporter's log gives each cause. Mend or remove {spool_dir}/*{spool.REFUSED_SUFFIX}."
        yield Finding(
            "spool", "problem", f"Refused as invalid, and missing from runs: {counted(refused, 'file')}.", fix
        )
    if unsent := sum(spool.UNSENT_MARK in entry.name for entry in entries):
        yield Finding("spool", "warning", f"Not yet pushed: {counted(unsent, 'file')}.", "Run `datapilot push`.")
    if late := sum(entry.name.endswith(spool.SUFFIX) and _age(entry, now) > MAX_WAIT_SECONDS for entry in entries):
        detail = f"Waiting for over {MAX_WAIT_SECONDS // 60} minutes: {counted(late, 'file')}."
        yield Finding("spool", "warning", detail, "Start the exporter on this spool, as a user who may remove them.")


def _age(entry: os.DirEntry[str], now: float) -> float:
    try:
        return now - entry.stat(follow_symlinks=False).st_mtime
    except OSError:
        return 0


def mounted_file_systems() -> dict[Path, str]:
    """Types by mount point. A later mount hides an earlier one."""
    return {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}


def check_ledger(data_dir: Path, file_systems: Mapping[Path, str]) -> Iterator[Finding]:
    folder, path = _nearest_existing(data_dir), data_dir / ledger.FILE_NAME
    kind = next((file_systems[point] for point in (folder, *folder.parents) if point in file_systems), "unknown")
    exists = os.path.exists(path)
    if kind in NETWORK_FILE_SYSTEMS or (kind.startswith("fuse.") and kind != "fuse.fuse-overlayfs"):
        # Not even opened: this may be a second host, which is how such a ledger is damaged.
        yield Finding(
            "ledger",
            "problem" if exists else "warning",
            f"{data_dir} is on {kind}, where SQLite can damage {'the' if exists else 'a'} ledger.",
            "On the exporter's host, put --data-dir on a local disk, and share only --spool-dir.",
        )
    elif not exists:
        yield Finding("ledger", "skipped", f"There is none in {data_dir}. A compute node needs none.")
    else:
        yield from _check_content(path, kind)
        yield from _check_room("ledger", folder)
        if kind in VOLATILE_FILE_SYSTEMS:
            yield Finding("ledger", "warning", f"It is on {kind}, so a reboot erases it.", "Move --data-dir to a disk.")


def _check_content(path: Path, file_system: str) -> Iterator[Finding]:
    if not all(os.access(part, os.R_OK | os.W_OK) for part in (path, path.parent)):
        fix = "Run commands as the exporter's user, or import with --server. A group can share it after `chmod g+w`."
        yield Finding("ledger", "warning", f"This user cannot write {path}.", fix)
        return
    try:
        runs, doubles = backups.inspect(path.parent)
    except ledger.LedgerError as error:
        fix = (
            "" if isinstance(error, ledger.NewerLedgerError) else "Restore a backup, or move it aside and import again."
        )
        yield Finding("ledger", "problem", f"{str(error)[0].upper()}{str(error)[1:]}", fix or "Upgrade this one.")
        return
    yield Finding("ledger", "ok", f"{path} is sound, on {file_system}, with {counted(runs, 'run')}.")
    for suspicion in doubles:
        yield Finding("ledger", "warning", suspicion, "If so, remove the spare run with `datapilot runs delete`.")
