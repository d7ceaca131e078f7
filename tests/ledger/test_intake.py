"""From the spool to a run's figures."""

import json
import os
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from datapilot.errors import InputError
from datapilot.model.records import Daemon, FileSet, Job, Labels, Report, Run
from datapilot.store import intake
from datapilot.store.counters import counter
from datapilot.store.ledger import Ledger
from datapilot.store.reports import write_reports
from datapilot.store.settle import settled
from datapilot.store.summary import summaries
from datapilot.wire import codec, spool

LABELS = Labels("r", "rnaseq")
T0 = 1_700_000_000


def summarised(*batches):
    with tempfile.TemporaryDirectory() as folder, Ledger(Path(folder)) as ledger:
        ledger.db.execute("PRAGMA synchronous = OFF")
        for batch in batches:
            with ledger.writing() as db:
                write_reports(db, codec.decode(codec.encode(batch), "test"), time.time())
        with settled(ledger) as db:
            return summaries(db)


def reading(node, taken_at, read_bytes, *, pid=7, started_at=T0 + 1, **measures):
    daemon = Daemon(
        f"{pid}/{started_at}", node, pid, started_at, taken_at, "j", "/m", {"read_bytes": read_bytes, **measures}
    )
    return Report(LABELS, daemon, "id")


STARTED = Report(LABELS, Run("running", T0, sequence=1), "id")
ENDED = Report(LABELS, Run("succeeded", T0, T0 + 60, 0, sequence=2), "id")
amounts = st.integers(0, 10**12)


@given(st.lists(st.tuples(amounts, amounts, amounts), min_size=1, max_size=6), st.randoms(use_true_random=False))
def test_order_and_repeats_of_delivery_change_no_total(figures, chance):
    reports = [STARTED, ENDED, Report(LABELS, FileSet("output", T0 + 1, 1, 1, False), "id")]
    reports.append(Report(LABELS, FileSet("output", T0 + 70, 500, 5), "id"))
    for number, (read, memory, daemon_read) in enumerate(figures):
        for sequence, status in enumerate(("running", "lost", "running", "completed")):
            share = 4 - sequence
            measures = {"read_bytes": read // share, "peak_resident_memory_bytes": memory // share}
            reports.append(Report(LABELS, Job(str(number), "j", "S", status, measures, 1, sequence=sequence), "id"))
            reports.append(reading(f"node{number}", T0 + 10 + sequence, daemon_read // share))
    delivered = reports + chance.choices(reports, k=10)
    chance.shuffle(delivered)

    (run,) = summarised(delivered[:7], delivered[7:])
    reads, memories, daemon_reads = zip(*figures, strict=True)
    assert run.totals == {"read_bytes": sum(reads), "peak_resident_memory_bytes": max(memories)}
    assert (run.status, run.wall_seconds, run.jobs_by_status) == ("succeeded", 60, {"completed": len(figures)})
    assert run.rclone == {"read_bytes": sum(daemon_reads)}
    assert (run.files["output"].size_bytes, run.caveats) == (500, [])


def test_a_daemon_is_its_node_pid_and_start():
    readings = [reading("a", T0 + 5, 1), reading("b", T0 + 5, 20), reading("a", T0 + 9, 300, started_at=T0 + 8)]
    older = [reading("c", T0, 90_000, started_at=T0 - 99), reading("c", T0 + 9, 94_000, started_at=T0 - 99)]
    (run,) = summarised([ENDED, *readings, *older])
    assert (len(run.daemons), run.rclone["read_bytes"]) == (4, 4321)


@pytest.mark.parametrize(("drained_at", "caveats"), [(T0 + 65, []), (None, ["sizes_incomplete", "uploads_unfinished"])])
def test_sizes_are_incomplete_while_another_node_still_uploads(drained_at, caveats):
    reports = [
        ENDED,
        reading("far", T0 + 50, 1, pending_uploads=2),
        Report(LABELS, FileSet("output", T0 + 70, 5, 1), "id"),
    ]
    reports += [reading("far", drained_at, 2, pending_uploads=0)] if drained_at else []
    assert summarised(reports)[0].caveats == caveats


def test_one_name_on_two_providers_is_two_runs():
    runs = summarised([Report(Labels("r", storage=s), Job(s, "j", "S", "completed", {})) for s in ("ceph", "nfs")])
    assert [(run.labels.run, run.labels.storage, run.job_count) for run in runs] == [
        ("r", "ceph", 1),
        ("r-2", "nfs", 1),
    ]


def test_a_relabelled_run_keeps_its_labels_and_still_gets_its_jobs(site):
    site("job", "--run", "r", "--storage", "typo", "--", "true")
    site("runs", "label", "r", "--run", "better", "--storage", "nfs")
    site("job", "--run", "r", "--storage", "typo", "--", "true")
    assert [(name, run["storage"], run["jobs"]) for name, run in site.runs().items()] == [("better", "nfs", 2)]


def test_a_silent_job_on_another_node_is_lost_until_it_is_heard_again(site):
    def heartbeat(sequence):
        job = Job("1", "j", "S", "running", {"read_bytes": 5}, sequence=sequence)
        return site.spool([Report(LABELS, job, process="another-boot/1/1", lost_after=120)])

    os.utime(heartbeat(1), (time.time() - 200,) * 2)
    with Ledger(site.data_dir) as ledger:
        intake.refresh(ledger, site.spool_dir, listening_since=time.time())
        assert summaries(ledger.db)[0].status == "running", "an exporter that has just started heard nobody"
    assert [site.runs()["r"][key] for key in ("status", "lost_jobs", "read_bytes")] == ["lost", 1, 5]
    heartbeat(1)
    assert site.runs()["r"]["status"] == "lost"
    heartbeat(2)
    assert site.runs()["r"]["status"] == "running"


def test_bad_spool_files_are_set_aside_and_block_nothing(site):
    good = codec.encode([Report(LABELS, Job("1", "j", "S", "completed", {}))])
    outside = site.write("outside", good.replace(b'"r"', b'"outside"'))
    for content in (b"", b"\xff\0junk\n", good + good[:40], good.replace(b'"r"', b'"half"') + b"[]\n", good):
        spool.write_file(str(site.spool_dir), content)
    (site.spool_dir / "link.jsonl").symlink_to(outside)
    os.mkfifo(site.spool_dir / "pipe.jsonl")
    newer = spool.write_file(str(site.spool_dir), good.replace(b'"format":2', b'"format":99'))

    result = site("runs", "list", "--format", "json")
    assert [run["run"] for run in json.loads(result.stdout)] == ["r"]
    assert "line 2: is cut short" in result.stderr
    assert "format '99' is newer" in result.stderr
    assert (len(list(site.spool_dir.glob("*.refused"))), os.path.exists(newer), outside.exists()) == (6, True, True)
    with Ledger(site.data_dir) as ledger:
        assert counter(ledger.db, "records_refused") == 6


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=4,
)


@given(st.data())
def test_a_record_with_any_one_value_changed_is_stored_or_clearly_refused(data):
    job = Job("1", "j", "S", "failed", {"work_seconds": 1}, 1, 1, "n", T0, T0, T0, "retry", "1", "ab/1")
    report = data.draw(
        st.sampled_from([ENDED, reading("n", T0, 1), Report(LABELS, job), Report(LABELS, FileSet("input", T0, 1, 1))])
    )
    document = json.loads(codec.encode([report]))
    parts = [document, document["labels"], document["record"], document["record"].get("measures", document)]
    part = data.draw(st.sampled_from(parts))
    part[data.draw(st.sampled_from(sorted(part)))] = data.draw(json_values)
    try:
        reports, refusal = codec.decode(json.dumps(document).encode(), "file"), None
    except InputError as error:
        reports, refusal = [], str(error)
    assert refusal.startswith("file, line 1: ") if refusal else len(summarised(reports)) == 1
