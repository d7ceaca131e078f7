"""Manifests, bad files among good ones, and limits."""

import gzip
import os

import pytest

from datapilot import readers
from datapilot.errors import InputError
from datapilot.importing.engine import Importer, LocalLedger
from datapilot.importing.manifest import Entry, read_manifest
from datapilot.store import jobs
from datapilot.store.ledger import Ledger
from datapilot.tables import source
from tests.engines.test_importing import FETCHED
from tests.importing.files import task, trace

MANIFEST = "path,run,compute,samples,timezone\nin/a.txt,a,Zürich,8,Europe/Berlin\nin/b.txt,,,,\n"


@pytest.fixture
def campaign(bench):
    for launch, name in enumerate("ab"):
        bench.write(f"lists/in/{name}.txt", trace([task(1, launch=launch)], human=True))
    return bench


@pytest.mark.parametrize(
    "content",
    [
        MANIFEST,
        MANIFEST.encode("utf-8-sig"),
        MANIFEST.replace(",", "\t").encode("utf-16"),
        ("sep=;\n" + MANIFEST.replace(",", ";")).replace("\n", "\r\n").encode("cp1252"),
        "Our campaign\n\n" + MANIFEST.replace("path,run", "File, Run ") + ",,,,\n",
        MANIFEST.replace("in/", "in\\").replace(",8,", ",8.0,").replace(",,,,", ",,n/a"),
        "```\n" + MANIFEST.replace("in/b.txt", "*/b.*").replace("Zürich", '"Zu\N{COMBINING DIAERESIS}rich"') + "```",
    ],
    ids=range(7),
)
def test_manifest_labels_beat_flags(campaign, content):
    campaign("import", "--manifest", campaign.write("lists/runs.csv", content), "--compute", "aws", "--timezone", "UTC")
    assert {
        name: (run["compute"], run["samples"], run["started_at"][:13]) for name, run in campaign.runs().items()
    } == {
        "a": ("Zürich", "8", "2024-10-17T12"),
        "b": ("aws", "unknown", "2024-10-18T14"),
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("run,compute\na,b\n", "line 1: needs a header with a path column"),
        ("path,run\n", "line 1: has a header but no rows"),
        (MANIFEST + ",c\n", "line 4: the path cell is blank"),
        (MANIFEST.replace(",8,", ",1.200,"), "line 2: samples must be a count"),
        (MANIFEST.replace("Europe/", ""), "line 2: timezone 'Berlin' is no time zone"),
        (MANIFEST.replace("Zürich", "Zürich, CH"), "line 2: has 6 cells"),
        (MANIFEST.replace("Zürich", '"Zürich'), "line 2: has a quotation mark"),
    ],
)
def test_bad_manifest(bench, content, message):
    with pytest.raises(InputError, match=rf"runs\.csv, {message}"):
        read_manifest(bench.write("runs.csv", content))


def test_likely_slips_in_a_manifest_are_pointed_out(campaign):
    manifest = campaign.write("lists/runs.csv", "path,storge,compute\nin/a.txt,x,AWS\nin,x,aws\nin/c.txt,x,aws\n")
    said = campaign("import", "--manifest", manifest, status=1).stderr
    for part in ("not read: storge", "AWS and aws make separate groups", "a.txt: is listed twice", "runs.csv, line 4"):
        assert part in said
    assert set(campaign.runs()) == {"a", "b"}


def test_a_bad_file_stores_nothing_and_stops_no_other(bench):
    bench.write("all/a/trace.txt", trace([task(1)]))
    bench.write("all/b/trace.txt", trace([task(1, launch=1), task(2, launch=1, rchar="lots")]))
    bench.write("all/c/trace.txt", trace([task(1, launch=2)]))
    bench.write("all/d/trace.txt", b"\x00\x01")
    (bench.folder / "empty").mkdir()
    said = bench("import", "missing.txt", "empty", "all", status=1).stderr
    for part in ("b/trace.txt, line 3: rchar 'lots'", "d/trace.txt", "missing.txt: No such", "empty: holds no file"):
        assert part in said
    assert set(bench.runs()) == {"a", "c"}


def test_a_failed_read_never_replaces_a_good_one(bench):
    bench.load(trace([task(1)]))
    before = bench.runs()
    bench.load(trace([task(1, rchar=5), task(2, status="?")]), "--storage", "nfs", status=1)
    bench.load(trace([task(1, rchar=None, realtime=None)]))
    assert bench.runs() == before


def test_a_refusal_in_the_ledger_undoes_the_whole_file(bench):
    bench("import", bench.write_work_folder([task(1), task(2)]))
    bench.load(trace([task(1, launch=1)]), "--run", "taken")
    before = bench.runs()
    bench.load(trace([task(1)]), "--run", "taken", status=1)
    assert bench.runs() == before


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: "task_id\tname\n" + "1\tA\n" * 1_000_001, "limit of 1,000,000 lines"),
        (lambda: "task_id\tname\n" + "\r" * 3_000_000, "limit of 1,000,000 lines"),
        (lambda: "task_id\tname" + "\tx" * 1000 + "\n", "limit of 1,000 columns"),
        (lambda: "task_id,name,tag\n1" + "," * 1_000_000 + "x\n", "fields, but the header has 3"),
        (lambda: "task_id\trealtime\n1\t" + "9" * 1_000_000 + "\n", "too large"),
        (lambda: '<title>Nextflow Workflow Report</title>window.data = {"trace":' + "[" * 100_000, "too deeply"),
    ],
)
def test_limits(bench, content, cause):
    with pytest.raises(InputError, match=cause):
        bench.read(content())


def test_size_limit_holds_before_and_after_unpacking(bench, monkeypatch):
    os.truncate(bench.write("huge.txt", trace([task(1)])), source.MAX_BYTES + 1)
    assert "larger than the limit" in bench("import", "huge.txt", status=1).stderr
    monkeypatch.setattr(source, "MAX_BYTES", 100_000)
    assert "larger than the limit" in bench.load(gzip.compress(b"task_id,name\n" + b" " * 200_000), status=1).stderr


def test_a_work_folder_is_stored_in_one_go(bench):
    class Counting(LocalLedger):
        def store(self, launches, labels, *, growing):
            stored.append(len(launches[0].jobs))
            return super().store(launches, labels, growing=growing)

    stored = []
    with Ledger(bench.folder / "data") as ledger:
        Importer(Counting(ledger)).run([Entry(bench.write_work_folder(map(task, range(1, 201))))])
    assert stored == [200]


def test_runs_that_share_a_job_by_chance_are_not_all_compared(bench, monkeypatch):
    columns, looked_at, select = ("name", "status", "realtime"), [], jobs.of_run
    for number in range(60):
        bench.write(f"all/r{number}.txt", trace([task(1, work=0), task(2, work=number + 1)], columns))
    bench("import", "all")
    monkeypatch.setattr(jobs, "of_run", lambda db, run, *rest: looked_at.append(run) or select(db, run, *rest))
    bench("import", "all/r0.txt")
    assert len(looked_at) < 20
    assert len(bench.runs()) == 60


def test_files_that_are_read_ahead_are_not_read_again(bench, monkeypatch):
    for number in range(10):
        bench.write(f"all/{number}.txt", trace([task(1, launch=number)]))
        bench.write(f"all/{number}.tsv", FETCHED.replace("first", f"w{number}").replace("aaaaa", f"{number}" * 5))
    bench.write("all/trace.txt", trace([task(1, rchar="lots")]))
    read_here, read = [], readers.read
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr(readers, "read", lambda source, options: read_here.append(source) or read(source, options))
    said = bench("import", "all", status=1).stderr
    assert ("Read 20 files" in said, "trace.txt, line 2: rchar" in said, read_here) == (True, True, [])
