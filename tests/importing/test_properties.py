"""Round trips, sums worked out independently, and damaged input."""

import contextlib
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datapilot import readers, yamlfile
from datapilot.errors import InputError
from datapilot.identity.attempts import link_attempts
from datapilot.importing.manifest import read_manifest
from datapilot.model.records import Labels
from datapilot.store.files import write_file
from datapilot.store.ledger import Ledger
from datapilot.tables import values
from datapilot.tables.instants import Instants
from datapilot.tables.source import ReadOptions, Source
from tests.importing.files import DEFAULT, FULL, Bench, human_size, human_span, report, task, trace

FIGURES = st.fixed_dictionaries(
    {
        "name": st.sampled_from(["A", "A (1)", "M:A", "A #2", "B (x y)"]),
        "work": st.integers(0, 10**9),
        "at": st.integers(0, 10**6),
        "status": st.sampled_from(["COMPLETED", "FAILED", "CACHED", "ABORTED"]),
        "attempt": st.integers(1, 3),
        "error_action": st.sampled_from([None, "RETRY", "IGNORE", "FINISH"]),
        "rchar": st.none() | st.integers(0, 2**45),
        "peak_rss": st.integers(1, 2**45),
    }
)
TASKS = st.lists(FIGURES, min_size=1, max_size=12).map(lambda rows: [task(n, **row) for n, row in enumerate(rows, 1)])


@given(st.integers(0, 10**10))
def test_spans_round_trip(milliseconds):
    assert values.span_milliseconds(str(milliseconds)) == milliseconds
    slack = 0 if milliseconds < 1000 else 50 if milliseconds < 60_000 else 500
    assert abs(values.span_milliseconds(human_span(milliseconds)) - milliseconds) <= slack


@given(st.integers(0, 2**52))
def test_sizes_round_trip(size):
    assert values.size_bytes(str(size)) == values.size_bytes(f"{size:,}") == size
    assert values.size_bytes(human_size(size)) == pytest.approx(size, rel=0.05)


@given(
    st.integers(10**9, 4 * 10**9),
    st.sampled_from(["%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%d-%b-%Y %H:%M:%S", "%Y-%m-%dT%H:%M:%S%z"]),
)
def test_instants_round_trip(seconds, spelling):
    assert Instants(UTC).seconds(datetime.fromtimestamp(seconds, UTC).strftime(spelling)) == seconds


@settings(max_examples=25)
@given(TASKS, st.permutations(FULL), st.sampled_from("\t,;"), st.integers(0, 12))
def test_totals_are_the_plain_sums(tasks, columns, separator, seen_before):
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        for part in (tasks[:seen_before], tasks):
            bench.load(trace(part, columns, separator=separator))
        run = bench.only_run()
    reads = [one["rchar"] for one in tasks if one["rchar"] is not None]
    assert run["jobs"] == len(tasks)
    assert run["work_seconds"] == pytest.approx(sum(one["realtime"] for one in tasks) / 1000, rel=1e-12)
    assert run["full_seconds"] == pytest.approx(run["work_seconds"] + 3 * len(tasks), rel=1e-12)
    assert run["read_bytes"] == (sum(reads) if reads else None)
    assert run["peak_resident_memory_bytes"] == max(one["peak_rss"] for one in tasks)
    fresh = [one for one in tasks if one["status"] != "CACHED"]
    wall = (max(one["complete"] for one in fresh) - min(one["submit"] for one in fresh)) / 1000 if fresh else None
    assert run["wall_seconds"] == pytest.approx(wall, abs=1e-5)


@given(tasks=TASKS, columns=st.sampled_from([DEFAULT, FULL]))
def test_every_job_has_one_label_whatever_the_order(bench, tasks, columns):
    jobs = bench.read(trace(tasks, columns)).jobs
    forwards, backwards = ({(a.label, a.number): a.job.id for a in link_attempts(j)} for j in (jobs, jobs[::-1]))
    assert len(forwards) == len(tasks)
    assert forwards == backwards


PIECES = [*'\t\n\r,;"\\-0:( \0é²', "1e999", "9" * 30, "\\U99999999", "{", "[", "&a", "*a", "null", "-9d", "\\ud800"]
EDITS = st.lists(st.tuples(st.integers(0, 999), st.integers(0, 12), st.sampled_from(PIECES)), min_size=1, max_size=4)


def damaged(text, edits):
    for thousandths, length, piece in edits:
        at = len(text) * thousandths // 1000
        text = text[:at] + piece + text[at + length :]
    return text


@pytest.mark.parametrize(
    "sample",
    [
        trace([task(1), task(2)]),
        trace([task(1, script="a\nb"), task(2)], (*DEFAULT, "script", "start"), human=True, separator=","),
        report([task(1)]),
        "nextflow.trace/v2\nrealtime=5\n%cpu=10\nrss=4\n",
        "pid state %cpu rss\n1 0 0 4\n5\n",
    ],
    ids=["raw", "human", "report", "task", "old task"],
)
def test_a_damaged_file_is_refused_or_stored_once(bench, sample):
    @settings(max_examples=120)
    @given(EDITS)
    def check(edits):
        with contextlib.suppress(InputError):
            found = readers.read(Source(bench.write("trace.txt", damaged(sample, edits))), ReadOptions())
            if found[0].jobs:
                db.execute("DELETE FROM runs")
                receipts = [write_file(db, found, Labels())[0] for _ in range(2)]
                assert [(r.change, r.jobs) for r in receipts] == [(c, len(found[0].jobs)) for c in ("new", "unchanged")]

    with Ledger(bench.folder / "data") as ledger, ledger.writing() as db:
        check()


@settings(max_examples=150)
@given(edits=EDITS)
def test_damaged_manifests_and_settings_are_read_or_refused_by_name(bench, edits):
    manifest = bench.write("runs.csv", damaged('path,samples,timezone\n"~/a*.txt",8,Europe/Berlin\n', edits))
    config = bench.write("some.yaml", damaged('compute: "aws east"\nkeep_steps: [A, B]\n', edits))
    for path, read in ((manifest, read_manifest), (config, lambda path: yamlfile.read_mapping(str(path), 1000))):
        message = str(path)
        try:
            read(path)
        except InputError as error:
            message = str(error)
        assert message.startswith(str(path))
