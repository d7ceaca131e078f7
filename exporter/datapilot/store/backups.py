"""Check, back up and restore the ledger. No ledger is ever overwritten, however damaged."""

import os
import shutil
import sqlite3
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

from datapilot.errors import DatapilotError
from datapilot.store import doubles, runs, schema
from datapilot.store.ledger import FILE_NAME, Ledger, LedgerError, claim, create_empty

SQLITE_SUFFIXES = ("", "-wal", "-shm")


def check(ledger: Ledger) -> int:
    """Read every page, and return the number of runs."""
    with ledger.reading() as db:
        if (verdict := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            finding = verdict.splitlines()[-1]
            raise LedgerError(f"the ledger {ledger.path} is damaged ({finding}). Use `datapilot ledger restore`.")
        return runs.count(db)


def inspect(data_dir: Path) -> tuple[int, list[str]]:
    """A quicker check that changes nothing, not even an old format. Return the runs, and those that may count twice."""
    with Ledger(data_dir, may_migrate=False) as ledger, ledger.reading() as db:
        if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise LedgerError(f"the ledger {ledger.path} is damaged ({' '.join(verdict.split())})")
        return runs.count(db), doubles.suspects(db)


def back_up(ledger: Ledger, target: Path) -> int:
    """Copy one moment of the ledger while others go on writing, and return the number of runs."""
    if os.path.lexists(target):
        raise DatapilotError(f"{target} exists; a backup never replaces a file")
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".datapilot-") as folder:
            count = _verified_copy(ledger.db, Path(folder), ledger.path)
            _move_durably(Path(folder, FILE_NAME), target)
    except OSError as error:
        raise DatapilotError(f"cannot write {target}: {error.strerror}") from None
    return count


def restore(backup: Path, data_dir: Path) -> tuple[int, Path | None]:
    """Return the number of runs, and the folder to which the present ledger was moved."""
    if not backup.is_file() or not backup.stat().st_size:
        raise DatapilotError(f"{backup} is not a backup: it is missing or empty")
    try:
        data_dir.mkdir(parents=True, exist_ok=True)
        with (
            claim(data_dir, exclusive=True),
            tempfile.TemporaryDirectory(dir=data_dir, prefix=".restore-") as folder,
            closing(sqlite3.connect(f"{backup.absolute().as_uri()}?mode=ro", uri=True)) as source,
        ):
            count = _verified_copy(source, Path(folder), backup)
            _keep_access(Path(folder, FILE_NAME), data_dir)
            set_aside = _set_aside(data_dir)
            _move_durably(Path(folder, FILE_NAME), data_dir / FILE_NAME)
    except (OSError, sqlite3.Error) as error:
        raise DatapilotError(f"cannot restore {backup} into {data_dir}: {error}") from None
    return count, set_aside


def _verified_copy(source: sqlite3.Connection, folder: Path, origin: Path) -> int:
    try:
        if source.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
            raise LedgerError(f"{origin} is not a Datapilot ledger")
        create_empty(folder / FILE_NAME)
        with closing(sqlite3.connect(folder / FILE_NAME)) as copy:
            source.backup(copy)
    except sqlite3.DatabaseError as error:
        raise LedgerError(f"cannot copy {origin}: {error}") from None
    try:
        with Ledger(folder) as ledger:
            count = check(ledger)
            # Without a write-ahead log it is one file, which opens on read-only media too.
            ledger.db.execute("PRAGMA journal_mode = DELETE")
    except LedgerError as error:
        raise LedgerError(str(error).replace(str(folder / FILE_NAME), str(origin))) from None
    return count


def _keep_access(restored: Path, data_dir: Path) -> None:
    """Restored by root, the ledger must still be its exporter's to write."""
    if (present := data_dir / FILE_NAME).exists():
        shutil.copymode(present, restored)
    model = (present if present.exists() else data_dir).stat()
    # Only root may give a file away, and some file systems have no owners.
    with suppress(OSError):
        os.chown(restored, model.st_uid, model.st_gid)


def _set_aside(data_dir: Path) -> Path | None:
    if not (present := [path for s in SQLITE_SUFFIXES if (path := data_dir / f"{FILE_NAME}{s}").exists()]):
        return None
    folder = Path(tempfile.mkdtemp(dir=data_dir, prefix=time.strftime("before-restore-%Y%m%d-%H%M%S-")))
    for path in present:
        path.rename(folder / path.name)
    return folder


def _move_durably(path: Path, target: Path) -> None:
    _sync(path)
    path.rename(target)
    _sync(target.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
