"""One made-up launch of each engine, as each of its sources tells of it, and a ledger that takes them in."""

import json
from datetime import UTC

from datapilot import readers
from datapilot.analysis.energy import Estimator
from datapilot.export import crate, rows
from datapilot.export.table_files import write_table
from datapilot.importing.engine import Importer, LocalLedger
from datapilot.importing.manifest import Entry
from datapilot.model.records import Job, Labels, Quality, Report, Run
from datapilot.model.slurm import Allocation, job_from
from datapilot.readers.nextflow import weblog
from datapilot.store import silence
from datapilot.store.reports import write_reports
from datapilot.store.settle import settle
from datapilot.store.summary import summaries
from datapilot.tables.source import ReadOptions, Source
from datapilot.wire import codec
from tests.engines.test_importing import HEADER
from tests.importing.files import DEFAULT, T0, cached, failed, report, task, trace
from tests.slurm.listings import job_rows, listing

START = T0 // 1000
TASKS = [
    failed(1, "MAIN:ALIGN (a)", work=4_000, error_action="RETRY"),
    task(2, "MAIN:ALIGN (a)", at=20_000, work=12_340, attempt=2),
    task(3, "MAIN:SORT (a)", at=40_000, work=91_200),
    task(4, "MAIN:QC", at=140_000, work=352),
]
RESUMED = [*map(cached, TASKS[1:]), task(5, "MAIN:PLOT", launch=1, work=7_000)]


class Clerk:
    """Hands files and reports to one open ledger."""

    def __init__(self, ledger):
        self.ledger, self.db = ledger, ledger.db

    def take(self, source):
        if isinstance(source, Entry):
            assert Importer(Unhurried(self.ledger)).run([source]).errors == []
        else:
            write_reports(self.db, codec.decode(codec.encode(source), "a node"), START)
            silence.mark_lost(self.db, [])
            settle(self.db)

    def contents(self):
        """Every run and job, as an export shows them."""
        return {
            run.labels.run: (
                rows.run_row(self.db, run, Estimator()),
                list(rows.job_rows(self.db, run, rows.attempts_of(self.db, run), Estimator())),
            )
            for run in summaries(self.db)
        }

    def after(self, told, order):
        """The contents after these sources came in this order. The ledger is then as it was."""
        self.db.execute("SAVEPOINT empty")
        for name in order:
            self.take(told[name])
        contents = self.contents()
        self.db.execute("ROLLBACK TO empty")
        return contents

    def export(self, folder, sources):
        """The run table, job table and crate of what these sources give."""
        self.db.execute("SAVEPOINT exporting")
        for source in sources:
            self.take(source)
        ((run_row, its_jobs),) = self.contents().values()
        for name, keys, lines in (("runs", rows.RUN_KEYS, [run_row]), ("jobs", rows.JOB_KEYS, its_jobs)):
            with (folder / f"{name}.csv").open("w", newline="") as file:
                write_table(file, lines, keys, "csv")
        crate.write(self.db, summaries(self.db), folder / "crate")
        self.db.execute("ROLLBACK TO exporting")
        paths = {"run table": "runs.csv", "job table": "jobs.csv", "crate": "crate/ro-crate-metadata.json"}
        return {name: Entry(folder / path) for name, path in paths.items()}


class Unhurried(LocalLedger):
    def batch(self):
        return self.ledger.writing()


def file(bench, name, text, tags=(), **labels):
    return Entry(bench.write(name, text), Labels(**labels), UTC, tags=tags)


def jobs_in(entry):
    (launch,) = readers.read(Source(entry.path), ReadOptions(UTC))
    return launch.jobs


def wrapped(labels, run_id, seconds, *jobs):
    """The first and last record of `datapilot run`, and a batch for each job."""
    begun, ended = Run("running", START - 5, sequence=1), Run("succeeded", START - 5, START + seconds, 0, sequence=2)
    tags = {"queue": "short"}
    own = {f"wrapper {run.status}": [Report(labels, run, run_id, "boot/1/1", 120, tags)] for run in (begun, ended)}
    return own | {f"wrapper's job {number}": [Report(labels, job, run_id)] for number, job in enumerate(jobs)}


def watched(allocation, run=None, **usage):
    job = job_from(allocation, usage, "n1")._replace(quality=int(Quality.MEASURED), sequence=len(allocation.state))
    return Report(Labels(run or f"slurm-{allocation.job}", compute="hpc"), job, process="boot/2/2", lost_after=120)


def nextflow(bench):
    events = [{"event": "process_completed", "trace": one} for one in TASKS]
    events.append({"event": "completed", "metadata": {"workflow": {"success": True, "scriptId": "ab" * 16}}})
    launch = {"runName": "calm_curie", "runId": "0a1b-2c3d"}
    listed, seen = [], []
    for one in TASKS:
        state, submit = "FAILED" if one["exit"] else "COMPLETED", one["submit"] // 1000
        name, folder, work = f"nf-{one['task_id']}", f"/w/{one['hash']}{'0' * 24}", one["realtime"] // 1000
        listed.append(job_rows(one["native_id"], name, state, submit, 2, work, WorkDir=folder))
        times = (submit, submit + 2, submit + 2 + work, work)
        seen.append(watched(Allocation(str(one["native_id"]), None, name, state, "alpha", None, *times, folder=folder)))
    raw = file(bench, "raw/trace.txt", trace(TASKS), (("aligner", "star"), ("queue", "long")), storage="nfs")
    return {
        "work folder": Entry(bench.write_work_folder(TASKS[1:], "scratch/work")),
        "trace": raw,
        "trace in human units": file(bench, "human/trace.txt", trace(TASKS, DEFAULT, human=True)),
        "report": file(bench, "results/report.html", report(TASKS, script_id="ab" * 16), pipeline="rna"),
        "weblog": [r for event in events for r in weblog.reports_from(launch | event, Labels(), None)],
        "sacct": file(bench, "jobs.psv", listing(*listed)),
        "agent": seen,
        "resumed trace": file(bench, "again/trace.txt", trace(RESUMED)),
        **wrapped(Labels("rna-1", samples="8"), "id-1", 200, *jobs_in(raw)),
    }


def command(number, name, work, **fields):
    began, measures = START + 100 * number + 11, {"work_seconds": work, "read_bytes": 1000 * number}
    job = Job(f"{number:024x}", name, name, "completed", measures, 1, 0, "n1", None, began, began + work)
    return job._replace(quality=int(Quality.MEASURED), sequence=9, **fields)


def slurm_script(bench):
    """Job 5 wraps two commands, and job 6 none."""
    inside = [command(0, name, 20, id=name * 24, scheduler_job="5", cluster="alpha") for name in "ab"]
    five = Allocation("5", None, "align", "COMPLETED", "alpha", None, START, START + 10, START + 70, 60, "n1", 1)
    six = five._replace(job="6", name="sort")
    both = [job_rows(5, submit=START, Comment="run=trial"), job_rows(6, "sort", submit=START, Comment="run=trial")]
    return {
        "heartbeat": [Report(Labels("slurm-5"), inside[0]._replace(status="running", sequence=1, ended_at=None))],
        **{
            f"command {job.name}": [Report(Labels("slurm-5", storage="nfs"), job, tags={"tool": job.name})]
            for job in inside
        },
        "agent's heartbeat": [watched(five._replace(state="RUNNING"), "trial", read_bytes=10)],
        "agent": [watched(five, "trial", read_bytes=6000), watched(six, "trial", read_bytes=7000)],
        "sacct": file(bench, "all.psv", listing(*both), (("month", "may"),), pipeline="p"),
        "part of sacct": file(bench, "part.psv", listing(both[1])),
    }


def snakemake(bench):
    jobs = []
    for number, name in enumerate(("align", "sort"), 1):
        row = f"{number}.2345\t0:00:01\t100.50\t200.00\t1\t1\t3.00\t0.25\t50.00\t0.50\n"
        (read,) = jobs_in(file(bench, f"flow/benchmarks/{name}.tsv", HEADER + row))
        jobs.append(command(number, name, number + 0.2))
        jobs.append(Job(jobs[-1].id, name, name, "completed", {}, quality=int(Quality.PARTIAL), likeness=read.likeness))
    return {
        "benchmarks": Entry(bench.folder / "flow/benchmarks"),
        **wrapped(Labels("flow-1"), "id-2", 400, *jobs, command(3, "unbenchmarked", 5)),
    }


def cwl(bench):
    ids = [f"{number}" * 8 + "-1111-4111-8111-111111111111" for number in range(3)]
    kinds = ["wfprov:WorkflowRun", "wfprov:ProcessRun", "wfprov:ProcessRun"]

    def moments(seconds):
        times = (f"2024-10-17T14:0{number}:{seconds}+00:00" for number in range(3))
        return {f"_:{i}": {"prov:activity": f"id:{i}", "prov:time": at} for i, at in zip(ids, times, strict=True)}

    document = {
        "prefix": {"cwlprov": "https://w3id.org/cwl/prov#"},
        "activity": {
            f"id:{i}": {"prov:type": k, "prov:label": f"main/s{i[0]}"} for i, k in zip(ids, kinds, strict=True)
        },
        "wasStartedBy": moments(10),
        "wasEndedBy": moments(30),
    }
    jobs = [command(number, f"s{number}", 19.5, fingerprint=ids[number]) for number in (1, 2)]
    return {
        "provenance": file(bench, "primary.cwlprov.json", json.dumps(document)),
        **wrapped(Labels("cwl-1"), "id-3", 300, *jobs),
    }
