"""What `runs label` set keeps its weight in an export."""

import json
from itertools import permutations

import pytest

from tests.export.ledgers import Desk, write
from tests.importing.files import report, task
from tests.slurm.listings import allocation_of, listing

ORIGINAL = ("report.html", "--run=old", "--storage=nfs", "--compute=hpc", "--tag=a=1", "--tag=b=1")
EDITS = ("--run=new", "--storage=ceph", "--compute=unknown", "--status=failed", "--tag=a=2", "--tag=b=")
EXPORTS = {"runs.csv": (), "jobs.csv": ("--level=job",), "crate": ("--format=rocrate",)}


def shown(desk):
    ((name, run),) = desk.runs().items()
    return (name, run["storage"], run["compute"], run["status"], run["tags"])


@pytest.fixture
def site(tmp_path):
    write("report.html", report([task(1), task(2)]))
    (desk := Desk(tmp_path / "site")).take(*ORIGINAL)
    desk("runs", "label", "old", *EDITS)
    return desk


@pytest.mark.parametrize("order", [1, -1], ids=["export first", "original first"])
@pytest.mark.parametrize("name", EXPORTS)
def test_edits_outweigh_the_old_flags_in_a_new_ledger(site, empty, name, order):
    site("export", *EXPORTS[name], "-o", name)
    for arguments in [(name,), ORIGINAL][::order] * 2:
        empty.take(*arguments)
    assert shown(empty) == shown(site) == ("new", "ceph", "unknown", "failed", {"a": "2"})


def test_the_latest_edit_wins_in_any_order_and_through_a_second_move(site, tmp_path):
    site("export", "-o", "early.csv")
    site("runs", "label", "new", "--run=last", "--storage=beegfs", "--status=auto")
    site("export", "--level=job", "-o", "moved.csv")
    (middle := Desk(tmp_path / "middle")).take("moved.csv")
    middle("export", "-o", "late.csv")
    for number, order in enumerate(permutations([("early.csv",), ("late.csv",), ORIGINAL])):
        desk = Desk(tmp_path / str(number))
        for arguments in order:
            desk.take(*arguments)
        assert shown(desk) == ("last", "beegfs", "unknown", "succeeded", {"a": "2"}), order
    assert site.take("early.csv") == {"last": "unchanged"}


def test_a_changed_cell_a_flag_of_the_table_and_a_new_edit_still_count(site, empty):
    (row,) = json.loads(site("export", "--format=json").stdout)
    empty.take(write("runs.json", json.dumps([row | {"storage": "s3"}])), "--compute=aws")
    assert shown(empty)[1:3] == ("s3", "aws")
    empty("runs", "label", "new", "--storage=efs")
    empty.take("runs.json", "--compute=gcp")
    assert shown(empty)[1:3] == ("efs", "gcp")


def test_an_edit_keeps_its_time_when_its_run_joins_another(site, empty):
    site("export", "-o", "older.csv")
    empty.take(write("jobs.psv", listing(allocation_of(task(1)))))
    empty("runs", "label", "slurm-901", "--storage=newer")
    empty.take("report.html")
    empty.take("older.csv")
    assert shown(empty)[:2] == ("new", "newer")
