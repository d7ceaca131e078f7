"""The ledger file: versions, migrations and damage."""

import sqlite3
from contextlib import closing

import pytest

from datapilot.model.records import Job, Labels, Report
from datapilot.store import schema
from datapilot.store.ledger import Ledger


@pytest.fixture
def ledger_file(site):
    site.spool([Report(Labels("r"), Job("1", "a", "A", "completed", {"work_seconds": 5}))])
    site.runs()
    return site.data_dir / "ledger.sqlite"


def execute(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchall()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: execute(path, "PRAGMA user_version = 99"), "newer Datapilot (schema version 99"),
        (lambda path: execute(path, "PRAGMA application_id = 7"), "another program's database"),
        (lambda path: path.write_bytes(b"not a database" * 999), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "is damaged"),
    ],
)
def test_an_unusable_ledger_is_refused_and_left_alone_with_its_spool(site, ledger_file, spoil, message):
    spoil(ledger_file)
    before = ledger_file.read_bytes()
    site("job", "--", "true")
    for command in (("runs", "list"), ("serve", "--web.listen-address", "127.0.0.1:0")):
        result = site(*command, check=False)
        assert (result.returncode, message in result.stderr) == (1, True), result.stderr
    assert ledger_file.read_bytes() == before
    assert len(list(site.spool_dir.iterdir())) == 1


def test_a_migration_is_all_or_nothing(site, ledger_file, monkeypatch):
    released = schema.MIGRATIONS
    monkeypatch.setattr(schema, "VERSION", len(released) + 1)
    monkeypatch.setattr(schema, "MIGRATIONS", (*released, "ALTER TABLE runs ADD COLUMN note TEXT;\nNOT SQL"))
    with pytest.raises(sqlite3.OperationalError, match="syntax"):
        Ledger(site.data_dir)
    assert execute(ledger_file, "PRAGMA user_version") == [(len(released),)]

    monkeypatch.setattr(schema, "MIGRATIONS", (*released, "ALTER TABLE runs ADD COLUMN note TEXT"))
    Ledger(site.data_dir).close()
    assert execute(ledger_file, "SELECT run, note FROM runs") == [("r", None)]
    assert execute(ledger_file, "PRAGMA user_version") == [(len(released) + 1,)]


def test_a_new_measure_gets_its_column_without_a_migration(site, ledger_file):
    execute(ledger_file, "ALTER TABLE jobs DROP COLUMN read_bytes")
    site.spool([Report(Labels("r"), Job("2", "b", "A", "completed", {"work_seconds": 1, "read_bytes": 9}))])
    assert [site.runs()["r"][key] for key in ("work_seconds", "read_bytes")] == [6, 9]


def test_many_commands_can_open_a_new_ledger_at_once(site):
    commands = [site.start("runs", "list", stderr=-1) for _ in range(6)]
    assert [command.communicate()[1].startswith(b"No runs") for command in commands] == [True] * 6
