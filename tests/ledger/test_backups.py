"""Backup, restore and the check for damage."""

import os

import pytest

from datapilot.model.records import Job, Labels, Report
from tests.support.tools import require


def add_run(site, name, jobs=3):
    site.spool(Report(Labels(name), Job(str(n), f"j{n}", "S", "completed", {"work_seconds": n})) for n in range(jobs))


def damage(path):
    """Overwrite a page in the middle, which opening the ledger does not read."""
    content = bytearray(path.read_bytes())
    middle = len(content) // 4096 * 3 // 4 * 4096
    content[middle : middle + 4096] = b"\xa5" * 4096
    path.write_bytes(content)
    return bytes(content)


def test_an_online_backup_restores_and_the_damaged_ledger_is_kept(site):
    add_run(site, "kept", jobs=3000)
    with site.serving():
        site("ledger", "backup", "backup.sqlite")
        before = site.runs()
        add_run(site, "later")
        assert "in use" in site("ledger", "restore", "backup.sqlite", check=False).stderr
        assert "exists" in site("ledger", "backup", "backup.sqlite", check=False).stderr
    assert "holds 2 runs" in site("ledger", "check").stderr

    damaged = damage(site.data_dir / "ledger.sqlite")
    for command in (("check",), ("backup", "second.sqlite")):
        result = site("ledger", *command, check=False)
        assert (result.returncode, "ledger.sqlite is damaged" in result.stderr) == (1, True)
    assert not (site.folder / "second.sqlite").exists()

    site("ledger", "restore", "backup.sqlite")
    assert site.runs() == before
    assert [path.read_bytes() for path in site.data_dir.glob("before-restore-*/ledger.sqlite")] == [damaged]


@pytest.mark.parametrize("spoil", [damage, lambda path: path.write_text("text"), lambda path: path.write_text("")])
def test_a_bad_backup_is_not_restored(site, spoil):
    add_run(site, "r", jobs=3000)
    site("ledger", "backup", "backup.sqlite")
    spoil(site.folder / "backup.sqlite")
    result = site("ledger", "restore", "backup.sqlite", check=False)
    assert (result.returncode, "backup.sqlite" in result.stderr) == (1, True)
    assert site.runs()["r"]["jobs"] == 3000


def test_a_missing_or_emptied_ledger_is_neither_sound_nor_backed_up(site):
    result = site("ledger", "backup", "backup.sqlite", check=False)
    assert (result.returncode, "there is no ledger" in result.stderr, os.listdir(site.folder)) == (1, True, [])
    site.write("data/ledger.sqlite", "")
    assert site("ledger", "check", check=False).returncode == 1


def test_a_ledger_restored_by_root_stays_its_owners(site):
    require(os.geteuid() == 0, "root, to give a file away")
    add_run(site, "r")
    site("ledger", "backup", "backup.sqlite")
    ledger = site.data_dir / "ledger.sqlite"
    os.chown(ledger, 1234, 5678)
    ledger.chmod(0o660)
    site("ledger", "restore", "backup.sqlite")
    facts = ledger.stat()
    assert (facts.st_uid, facts.st_gid, facts.st_mode & 0o777) == (1234, 5678, 0o660)
