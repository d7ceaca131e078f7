"""Open the SQLite ledger, and hold its transactions."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from datapilot.errors import DatapilotError
from datapilot.store import schema

FILE_NAME = "ledger.sqlite"
BUSY_TIMEOUT_SECONDS = 60


class LedgerError(DatapilotError):
    """The ledger cannot be used. It is left as it was."""


class NewerLedgerError(LedgerError):
    """A later release wrote the ledger."""


class CannotWriteError(LedgerError):
    """The ledger cannot be written now, as on a full disk. It can still be read."""


class BusyError(CannotWriteError):
    """Another writer holds the ledger."""


@contextmanager
def claim(data_dir: Path, *, exclusive: bool) -> Iterator[None]:
    """Every open ledger shares the data directory. A restore needs it alone."""
    descriptor = os.open(data_dir, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH)
        except BlockingIOError:
            raise LedgerError(f"the ledger in {data_dir} is in use; stop the exporter first") from None
        except OSError:
            # Some file systems cannot lock a folder.
            pass
        yield
    finally:
        os.close(descriptor)


def create_empty(path: Path) -> None:
    """SQLite would make it 0644 whatever the umask, and a group could not share it."""
    # Closing a file that SQLite has open in this process would drop its locks, so only a new one is opened.
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o666))


class Ledger:
    """One connection, for one thread at a time. Any number may be open on one host."""

    db: sqlite3.Connection
    is_frozen: bool
    """Opened on a full or read-only disk. It cannot write, and does not see what others write later."""

    def __init__(self, data_dir: Path, *, patience: float = 5, may_migrate: bool = True) -> None:
        """`patience` is how many seconds `impatient` waits for another writer."""
        self.path, self._patience, self._may_migrate = data_dir / FILE_NAME, patience, may_migrate
        try:
            data_dir.mkdir(parents=True, exist_ok=True)
            with ExitStack() as opened, self._explaining_errors():
                opened.enter_context(claim(data_dir, exclusive=False))
                create_empty(self.path)
                self._connect()
                opened.callback(self.db.close)
                self._prepare()
                self._opened = opened.pop_all()
        except OSError as error:
            cause = f"cannot use the data directory {data_dir}: {error.strerror}"
            raise LedgerError(f"{cause}. Choose another with --data-dir.") from None

    def _connect(self) -> None:
        """Readers share an index of the write-ahead log. Where there is no room for one, and no log, they need none."""
        for self.is_frozen in (False, True):
            uri = f"{self.path.absolute().as_uri()}{'?immutable=1' if self.is_frozen else ''}"
            self.db = sqlite3.connect(
                uri, BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
            )
            try:
                schema.version_of(self.db)
            except sqlite3.OperationalError:
                log = self.path.with_name(f"{FILE_NAME}-wal")
                if self.is_frozen or (log.exists() and log.stat().st_size):
                    raise
                self.db.close()
            else:
                return

    def _prepare(self) -> None:
        db = self.db
        db.row_factory = sqlite3.Row
        with self.reading():
            self._refuse_if_not_ours()
            current = schema.version_of(db) == schema.VERSION and not schema.missing_measure_columns(db)
            current = current and (self.is_frozen or db.execute("PRAGMA journal_mode").fetchone()[0] == "wal")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA foreign_keys = ON")
        db.execute("PRAGMA cache_size = -32768")
        # Each file of an import, and each insert of many rows, keeps the pages that it would need to be undone.
        db.execute("PRAGMA temp_store = MEMORY")
        # Each commit of an import rewrites most of the fingerprints' index. Copy that back less often.
        db.execute("PRAGMA wal_autocheckpoint = 20000")
        if current or not self._may_migrate:
            return
        # Switching the journal mode ignores the busy timeout, so first openers take turns.
        with self.path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            db.execute("PRAGMA journal_mode = WAL")
            with self.writing():
                schema.migrate(db)

    def _refuse_if_not_ours(self) -> None:
        is_empty = self.db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0] == 0
        if not is_empty and self.db.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
            raise LedgerError(f"{self.path} is another program's database. Choose another --data-dir.")
        if (version := schema.version_of(self.db)) > schema.VERSION:
            raise NewerLedgerError(
                f"{self.path} was written by a newer Datapilot (schema version {version}; this one reads"
                f" up to {schema.VERSION}). Upgrade Datapilot. The ledger is unchanged."
            )

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            name = getattr(error, "sqlite_errorname", "")
            if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                advice = "It is left as it is: move it aside, or use `datapilot ledger restore`"
                raise LedgerError(f"the ledger {self.path} is damaged ({error}). {advice}.") from None
            if isinstance(error, sqlite3.OperationalError) and name != "SQLITE_ERROR":
                kind = BusyError if name.startswith("SQLITE_BUSY") else CannotWriteError
                raise kind(f"cannot use the ledger {self.path}: {error}") from None
            raise

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        nested = self.db.in_transaction
        with self._explaining_errors():
            self.db.execute("SAVEPOINT part" if nested else begin)
            try:
                yield self.db
                self.db.execute("RELEASE part" if nested else "COMMIT")
            except BaseException:
                # SQLite has already rolled back after some errors, such as a full disk.
                if self.db.in_transaction:
                    for statement in ("ROLLBACK TO part", "RELEASE part") if nested else ("ROLLBACK",):
                        self.db.execute(statement)
                raise

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """All or nothing, one writer at a time. Inside another, it is undone on its own."""
        if self.is_frozen:
            raise CannotWriteError(f"cannot write the ledger {self.path}: its disk is full or read-only")
        with self._transaction("BEGIN IMMEDIATE") as db:
            yield db

    @contextmanager
    def if_writable(self) -> Iterator[None]:
        """For writing that a reader can do without. It is given up if it fails, or would have to wait for long."""
        with suppress(CannotWriteError), self.impatient():
            yield

    @contextmanager
    def impatient(self) -> Iterator[None]:
        """Raise BusyError rather than wait long for another writer."""
        self.db.execute(f"PRAGMA busy_timeout = {self._patience * 1000:.0f}")
        try:
            yield
        finally:
            self.db.execute(f"PRAGMA busy_timeout = {BUSY_TIMEOUT_SECONDS * 1000}")

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """One consistent view, whatever is written meanwhile."""
        with self._transaction("BEGIN") as db:
            yield db

    def shrink_cache(self) -> None:
        """For a server's views. They read most pages once, and any write by another empties the cache."""
        self.db.execute("PRAGMA cache_size = -2048")

    def close(self) -> None:
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
