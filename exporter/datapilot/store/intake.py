"""Bring the ledger up to date: take in the spool, notice lost jobs, settle what changed."""

import contextlib
import itertools
import logging
import os
import time
from collections.abc import Sequence
from pathlib import Path

from datapilot.errors import DatapilotError
from datapilot.store import silence, spool_owner
from datapilot.store.counters import add_to_counter
from datapilot.store.ledger import Ledger, LedgerError
from datapilot.store.reports import write_reports
from datapilot.store.settle import is_unsettled, settle
from datapilot.wire import codec, spool
from datapilot.wire.spool_reading import read_file

FILES_PER_COMMIT = 500
KEPT_SECONDS = {spool.TEMPORARY_SUFFIX: 24 * 3600, spool.UNSENT_MARK: 30 * 24 * 3600}

log = logging.getLogger(__name__)


def refresh(
    ledger: Ledger, spool_dir: Path, likely_owners: Sequence[Path] = (), *, listening_since: float | None = None
) -> None:
    """Only the exporter gives `listening_since`. Nobody else can tell whether those who push to it are silent."""
    # Look for the dead first. A wrapper spools its last record before it exits.
    with ledger.reading() as db:
        dead = silence.dead_processes(db)
    take_in(ledger, spool_dir, likely_owners)
    with ledger.reading() as db:
        has_work = is_unsettled(db) or silence.silent(db, dead, listening_since)
    if has_work:
        with ledger.writing() as db:
            silence.mark_lost(db, silence.silent(db, dead, listening_since))
            settle(db)


def inbox_of(data_dir: Path) -> Path:
    """Where pushes wait while an import holds the ledger."""
    return data_dir / "inbox"


def waiting(data_dir: Path, spool_dir: Path) -> int:
    return len(backlog(inbox_of(data_dir))) + len(backlog(spool_dir))


def take_in(ledger: Ledger, spool_dir: Path, likely_owners: Sequence[Path] = ()) -> None:
    _take_in_folder(ledger, inbox_of(ledger.path.parent), pushed=True)
    spool_owner.require_own(spool_dir, ledger.path.parent, likely_owners)
    _take_in_folder(ledger, spool_dir, pushed=False)


def backlog(spool_dir: Path) -> list[str]:
    """Names of the files that wait in the spool, oldest first."""
    try:
        return sorted(name for name in os.listdir(spool_dir) if name.endswith(spool.SUFFIX))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise DatapilotError(f"cannot read the spool {spool_dir}: {error.strerror}") from None


def _take_in_folder(ledger: Ledger, spool_dir: Path, *, pushed: bool) -> None:
    names = iter(backlog(spool_dir))
    while batch := [spool_dir / name for name in itertools.islice(names, FILES_PER_COMMIT)]:
        clock_offset = _clock_offset(spool_dir)
        with ledger.writing():
            taken = [path for path in batch if _take_file(ledger, path, clock_offset, pushed=pushed)]
        # Only after the commit. A crash here delivers the files again, which changes nothing.
        for path in taken:
            _clear(path)


def _clear(path: Path) -> None:
    try:
        if path.stem.endswith(spool.UNSENT_MARK):
            # It was meant for an exporter, which may not be this ledger's. It stays, for a later push only.
            path.rename(path.with_suffix(""))
        else:
            path.unlink()
    except FileNotFoundError:
        pass
    except OSError as error:
        _warn_once(f"cannot remove stored files from the spool {path.parent}: {error.strerror}")


def _take_file(ledger: Ledger, path: Path, clock_offset: float, *, pushed: bool) -> bool:
    try:
        content, written_at = read_file(path)
        reports = codec.decode(content, path)
        with ledger.writing() as db:
            write_reports(db, reports, min(written_at + clock_offset, time.time()), pushed=pushed)
    except FileNotFoundError:
        # Its writer replaced it with a newer heartbeat, or another command took it in.
        return False
    except LedgerError:
        raise
    except (OSError, codec.NewerFormatError) as error:
        # The file may be sound, so it stays for a later try.
        _warn_once(f"left in the spool: {error}")
        return False
    except DatapilotError as error:
        _set_aside(ledger, path, error)
        return False
    return True


def _set_aside(ledger: Ledger, path: Path, error: DatapilotError) -> None:
    # It stays in the same folder: a subfolder could be a link that leads out of the spool.
    try:
        path.rename(path.with_suffix(spool.REFUSED_SUFFIX))
    except OSError:
        _warn_once(f"refused, and cannot be set aside: {error}")
        return
    add_to_counter(ledger.db, "records_refused")
    log.warning("refused and set aside as %s: %s", spool.REFUSED_SUFFIX, error)


_already_warned: set[str] = set()


def _warn_once(message: str) -> None:
    if message not in _already_warned and len(_already_warned) < 1000:
        _already_warned.add(message)
        log.warning("%s", message)


def _clock_offset(spool_dir: Path) -> float:
    """How far our clock is ahead of the file server's, which stamps the files."""
    probe = spool_dir / f"{os.urandom(8).hex()}{spool.TEMPORARY_SUFFIX}"
    try:
        probe.touch(exist_ok=False)
        return time.time() - probe.lstat().st_mtime
    except OSError:
        return 0
    finally:
        spool.discard(str(probe))


def sweep_spool(spool_dir: Path) -> None:
    """Remove the halves of files whose writers were killed, and stored files that nobody came to push."""
    for suffix, seconds in KEPT_SECONDS.items():
        for path in spool_dir.glob(f"*{suffix}"):
            with contextlib.suppress(OSError):
                if time.time() - path.lstat().st_mtime > seconds:
                    path.unlink()
