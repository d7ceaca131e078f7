"""SIGKILL at seeded moments. `make faults` raises FAULT_KILLS to 200, shared among the three victims."""

import json
import os
import random
import sqlite3
import threading
import time
from contextlib import closing

import requests

from benchmarks.traces import trace, write_traces
from datapilot.model.records import Job, Labels, Report
from datapilot.wire import codec
from tests.support.tools import wait_for

KILLS = -(-int(os.environ.get("FAULT_KILLS", "9")) // 3)
BATCH = 20


def rows(site, query):
    with closing(sqlite3.connect(site.data_dir / "ledger.sqlite", timeout=60)) as db:
        assert db.execute("PRAGMA quick_check").fetchall() == [("ok",)]
        return db.execute(query).fetchall()


def batch(number):
    ids = range(number * BATCH, (number + 1) * BATCH)
    return [Report(Labels(f"run{n % 3}"), Job(str(n), f"j{n}", "S", "completed", {"read_bytes": n})) for n in ids]


def test_killing_the_exporter_loses_nothing_acknowledged_and_doubles_nothing(site):
    chance, acknowledged, next_batch = random.Random(1), set(), 0

    def deliver(url):
        """Until the exporter dies. What was not acknowledged is sent again to the next one."""
        nonlocal next_batch
        while True:
            if next_batch % 4 == 0:
                site.spool(batch(next_batch))
            else:
                try:
                    answer = requests.post(f"{url}/api/v1/records", codec.encode(batch(next_batch)), timeout=60)
                except requests.RequestException:
                    return
                assert answer.ok
                acknowledged.update(report.record.id for report in batch(next_batch))
            next_batch += 1

    for _ in range(KILLS):
        with site.serving() as exporter:
            sender = threading.Thread(target=deliver, args=[exporter.url])
            sender.start()
            # The spool is taken in every two seconds, so some kills fall into that.
            time.sleep(chance.uniform(0.1, 2.3))
            exporter.process.kill()
            sender.join()
        stored = [job_id for (job_id,) in rows(site, "SELECT id FROM jobs")]
        assert len(stored) == len(set(stored))
        assert acknowledged <= set(stored)
        assert len(stored) % BATCH == 0, "a batch was half stored"

    site.spool(batch(next_batch))
    count = (next_batch + 1) * BATCH
    runs = site.runs().values()
    assert acknowledged
    assert (sum(run["jobs"] for run in runs), sum(run["read_bytes"] for run in runs)) == (count, sum(range(count)))


def test_killing_an_import_leaves_whole_runs_and_the_next_one_finishes_it(site):
    chance = random.Random(2)
    paths = write_traces(site.folder / "traces", 40, 300)
    work = {}
    for number, path in enumerate(paths):
        header, *lines = (line.split("\t") for line in trace(number, 300).splitlines())
        work[path.stem] = sum(int(cells[header.index("realtime")]) for cells in lines)

    def totals():
        return {name: round(run["work_seconds"] * 1000) for name, run in site.runs().items()}

    began = time.monotonic()
    site("import", *paths, "--data-dir", "rehearsal")
    takes = time.monotonic() - began
    for kill in range(KILLS):
        importer = site.start("import", *paths, stdout=-3, stderr=-3)
        time.sleep(chance.uniform(0.2, 1) * takes)
        importer.kill()
        importer.wait()
        found = totals()
        assert found.items() <= work.items()
        if kill % 2 and found:
            # So that later kills fall into first imports too, and not only into repeats.
            site("runs", "delete", *found)
    site("import", *paths)
    assert totals() == work
    assert rows(site, "SELECT count(*) FROM jobs") == [(40 * 300,)]


def test_killing_wrappers_leaves_each_job_lost_or_exact(site):
    chance, finished = random.Random(3), set()
    script = "head -c 1000000 /dev/zero > /dev/null; sleep 0.3"
    for number in range(KILLS + 1):
        wrapper = site.start("job", "--run", "r", "--name", number, "--", "sh", "-c", script, process_group=0)
        if number < KILLS:
            time.sleep(chance.uniform(0, 0.5))
            chance.choice([os.kill, os.killpg])(wrapper.pid, 9)
        if wrapper.wait() == 0:
            finished.add(str(number))

    wait_for(lambda: site.runs()["r"]["status"] != "running")
    jobs = json.loads(site("runs", "show", "r", "--format", "json").stdout)["job_details"]
    completed = [job for job in jobs if job["status"] == "completed"]
    assert len({job["job"] for job in jobs}) == len(jobs)
    assert {job["status"] for job in jobs} <= {"completed", "lost"}
    assert set() < finished <= {job["job"] for job in completed}
    assert {job["written_bytes"] for job in completed} == {1_000_000}
    assert not list(site.spool_dir.glob("*.refused"))
