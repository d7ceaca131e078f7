"""What release ba7315e wrote opens whole. `released/` holds its ledger, its tables and what its `runs list` printed."""

import json
import shutil
from pathlib import Path

import pytest

from datapilot.model.records import Job, Labels, Run
from datapilot.store import backups
from tests.export.ledgers import T0, Desk, measured

RELEASED = Path(__file__).with_name("released")
THEN = {run["run"]: run for run in json.loads((RELEASED / "runs.json").read_text())}
# The one correction: a run in which nothing was measured has left the means.
THEN["empty"] |= {"compared": False, "caveats": "nothing_measured"}


def as_then(desk):
    return {name: {key: run[key] for key in THEN["empty"]} for name, run in desk.runs().items() if name != "poisoned"}


@pytest.fixture
def upgraded(tmp_path):
    shutil.copy(RELEASED / "ledger.sqlite", tmp_path)
    return Desk(tmp_path)


def test_the_ledger_keeps_every_figure_also_once_each_run_is_counted_again(upgraded):
    assert as_then(upgraded) == THEN
    for name, run in THEN.items():
        upgraded("runs", "label", name, "--samples", run["samples"])
    assert as_then(upgraded) == THEN


def test_a_job_called_all_jobs_poisons_nothing(upgraded):
    upgraded.report(
        Labels("again"), Job("(all jobs)", "j", "(other)", "completed", {"work_seconds": 4}, details={"a": 1})
    )
    assert [upgraded.runs()[name]["work_seconds"] for name in ("poisoned", "again")] == [3, 4]
    for command in (
        ("metrics",),
        ("ledger", "backup", upgraded.folder / "copy"),
        ("runs", "delete", "poisoned", "again"),
    ):
        upgraded(*command)


def test_its_files_and_its_tables_find_their_runs(upgraded):
    upgraded.take(RELEASED / "files", RELEASED / "run-table.csv", RELEASED / "job-table.csv", "--timezone=UTC")
    assert as_then(upgraded) == THEN
    assert len(upgraded.jobs("totals")) == 2


@pytest.mark.parametrize("step", [1, -1])
def test_its_tables_fill_a_new_ledger_and_then_meet_its_files(tmp_path, step):
    desk = Desk(tmp_path)
    for path in [RELEASED / "run-table.csv", RELEASED / "job-table.csv"][::step]:
        desk.take(path)
    assert as_then(desk) == THEN
    desk.take(RELEASED / "files", "--timezone=UTC")
    assert as_then(desk) == THEN


def test_its_backup_is_restored(tmp_path):
    Desk(tmp_path)("ledger", "restore", RELEASED / "ledger.sqlite")
    assert as_then(Desk(tmp_path)) == THEN


def test_doctor_names_what_may_count_twice_and_changes_nothing(upgraded):
    before = (upgraded.folder / "ledger.sqlite").read_bytes()
    assert backups.inspect(upgraded.folder)[1] == []
    assert (upgraded.folder / "ledger.sqlite").read_bytes() == before

    # As a sweep around `datapilot run` used to leave them.
    start = T0 + 10**6
    upgraded.report(Labels("trial"), Run("succeeded", start, start + 62), measured(70, "trial"), run_id="outer")
    upgraded.report(Labels("inner"), Run("succeeded", start + 1, start + 61), measured(71, "a"), run_id="inner")
    upgraded.runs()
    (suspicion,) = backups.inspect(upgraded.folder)[1]
    assert "'trial' and 'inner' may be one launch" in suspicion
