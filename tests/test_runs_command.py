"""datapilot runs"""

import csv
import io

import pytest

from datapilot.importing.engine import Importer, LocalLedger
from datapilot.importing.manifest import Entry
from datapilot.store.ledger import Ledger
from tests.importing.conftest import bench  # noqa: F401
from tests.importing.files import failed, task, trace


@pytest.fixture
def two_runs(bench):  # noqa: F811
    bench.load(trace([task(1, launch=1), failed(2, "=QC", launch=1)]), "--run", "late", "--storage", "nfs")
    bench.load(trace([task(1, work=7_200_000)]), "--run", "early", "--storage", "東京")
    return bench


def test_list_is_oldest_first_and_aligned(two_runs):
    head, _, early, late = two_runs("runs", "list").stdout.splitlines()
    assert " ".join(early.split()) == "early unknown unknown 東京 unknown succeeded yes 2024-10-17 14:00 1 2.0 h 2.0 h"
    # Each of the two wide characters takes two columns.
    assert head.index("Status") == late.index("failed") == early.index("succeeded") + 2


def test_tables_are_utf_8_whatever_the_locale(site):
    site("import", site.write("trace.txt", trace([task(1)])), "--storage", "東京")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "東京" in site("runs", "list", "--format", "csv", env=ascii_only, encoding="utf-8").stdout


@pytest.mark.parametrize("flags", [("--storage", "nfs"), ("--status", "failed")])
@pytest.mark.parametrize(("name", "separator"), [("csv", ","), ("tsv", "\t")])
def test_list_filters(two_runs, flags, name, separator):
    (row,) = csv.DictReader(io.StringIO(two_runs("runs", "list", *flags, "--format", name).stdout), delimiter=separator)
    assert (row["run"], row["work_seconds"], row["compared"], row["disk_read_bytes"]) == ("late", "20", "false", "")


def test_nothing_to_list(two_runs):
    assert "No run matches" in two_runs("runs", "list", "--storage", "s3").stderr
    two_runs("runs", "delete", "early", "late")
    assert "datapilot import" in two_runs("runs", "list").stderr
    assert two_runs.runs() == {}


def test_show(two_runs):
    shown = " ".join(two_runs("runs", "show", "late").stdout.split())
    for part in ("In the means no", "1 completed, 1 failed", "Work 20.0 s", "Disk reads -", "=QC 1 failed 137"):
        assert part in shown
    assert "ALIGN (s1)" not in shown
    assert "ALIGN (s1)" in two_runs("runs", "show", "late", "--jobs").stdout


def test_a_job_name_cannot_become_a_formula(two_runs):
    rows = csv.DictReader(io.StringIO(two_runs("runs", "show", "late", "--format", "csv").stdout))
    assert [row["job"] for row in rows] == ["ALIGN (s1)", "'=QC"]


def test_label_changes_only_what_is_named(two_runs):
    two_runs("runs", "label", "early", "late", "--compute", "aws", env={"DATAPILOT_STORAGE": "s3"})
    two_runs("runs", "label", "early", "--storage", "", "--run", "first")
    labels = {name: (run["compute"], run["storage"]) for name, run in two_runs.runs().items()}
    assert labels == {"first": ("aws", "unknown"), "late": ("aws", "nfs")}


def test_a_chosen_status_can_be_taken_back(two_runs):
    two_runs("runs", "label", "late", "--status", "succeeded")
    assert two_runs.compared() == {"early", "late"}
    two_runs("runs", "label", "late", "--status", "auto")
    assert two_runs.compared() == {"early"}


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("show", "other"), 1, "no run is called 'other'"),
        (("delete", "early", "other"), 1, "no run is called 'other'"),
        (("label", "early", "other", "--compute", "aws"), 1, "no run is called 'other'"),
        (("label", "early", "--run", "late", "--compute", "aws"), 1, "is taken"),
        (("label", "early", "--run", ""), 2, "needs a name"),
        (("label", "early", "late", "--run", "both"), 2, "one run at a time"),
        (("label", "early", "--samples", "many"), 2, "samples must be a count"),
        (("label", "early"), 2, "Give a label"),
    ],
)
def test_a_refused_command_changes_nothing(two_runs, arguments, status, message):
    before = two_runs.runs()
    result = two_runs("runs", *arguments, status=status)
    assert message in f"{result.stderr}{result.exception}"
    assert two_runs.runs() == before


def test_deleting_a_running_run_takes_force(two_runs):
    with Ledger(two_runs.folder / "data") as ledger:
        Importer(LocalLedger(ledger)).run([Entry(two_runs.write("live.txt", trace([task(9)])))], growing=True)
    assert "--force" in str(two_runs("runs", "delete", "live", status=1).exception)
    two_runs("runs", "delete", "live", "--force")
    assert set(two_runs.runs()) == {"early", "late"}
