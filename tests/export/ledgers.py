"""Ledgers driven in-process, and runs to fill them with."""

import json
from pathlib import Path

from click.testing import CliRunner

from datapilot.cli import datapilot
from datapilot.errors import DatapilotError
from datapilot.model.records import Daemon, FileSet, Job, Labels, Quality, Report, Run
from datapilot.store import jobs
from datapilot.store.ledger import Ledger
from datapilot.store.summary import summaries
from datapilot.wire import codec, spool

T0 = 1_760_000_000.1234567  # 2025-10-09 08:53:20 UTC
TRACE = (
    "task_id\thash\tname\tstatus\texit\tsubmit\tduration\trealtime\t%cpu\trchar\n"
    "1\tab/000001\tMAIN:ALIGN (s1)\tFAILED\t137\t1729173600123\t5000\t4000\t100.0\t1000\n"
    "2\tab/000002\tMAIN:ALIGN (s1)\tCOMPLETED\t0\t1729173606123\t12345\t11234\t150.0\t2000\n"
    "3\tab/000003\tMAIN:SORT (s1)\tCOMPLETED\t0\t1729173620123\t3000\t2000\t50.0\t4000\n"
)
RESUMED = TRACE.replace("COMPLETED", "CACHED").replace(TRACE.splitlines(keepends=True)[1], "") + (
    "4\tab/000004\tMAIN:QC\tCOMPLETED\t0\t1729260000123\t3000\t1000\t50.0\t8000\n"
)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return name


class Desk:
    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, ok=True):
        """Run `datapilot`. The result's `said` is all that the user hears beside stdout."""
        result = CliRunner().invoke(datapilot, [*map(str, arguments), "--data-dir", str(self.folder)])
        if not isinstance(result.exception, DatapilotError | SystemExit | None):
            raise result.exception
        result.said = result.stderr + str(result.exception or "")
        assert (result.exit_code == 0) == ok, result.said
        return result

    def take(self, *arguments):
        """Import, and tell what became of each run."""
        return {row["run"]: row["change"] for row in json.loads(self("import", *arguments, "--format=json").stdout)}

    def refusal(self, *arguments):
        return self(*arguments, ok=False).said

    def report(self, labels, *records, run_id=None):
        spool.write_file(str(self.folder / "spool"), codec.encode(Report(labels, r, run_id) for r in records))

    def runs(self):
        return {row["run"]: row for row in json.loads(self("runs", "list", "--format=json").stdout)}

    def summaries(self):
        with Ledger(self.folder) as ledger, ledger.reading() as db:
            return {run.labels.run: run for run in summaries(db)}

    def jobs(self, name):
        """As the ledger holds them, with times to the microsecond."""
        run = self.summaries()[name].id
        with Ledger(self.folder) as ledger, ledger.reading() as db:
            found = sorted(jobs.of_run(db, run, timelines=True))
        times = ("submitted_at", "started_at", "ended_at")
        return [
            j._replace(copied=False, **{key: round(getattr(j, key), 6) for key in times if getattr(j, key)})
            for j in found
        ]

    def contents(self):
        """All that anyone can see, down to the revision by which a scrape knows that a run has changed."""
        self.runs()
        return {name: (run, self.jobs(name)) for name, run in self.summaries().items()}

    def dump(self):
        with Ledger(self.folder) as ledger, ledger.reading() as db:
            return list(db.iterdump())


def measured(number, name, status="completed", **fields):
    figures = {"work_seconds": 10.125 * number, "pending_seconds": -0.001, "read_bytes": 2**40 + number}
    figures |= {"cpu_seconds": 0.1 * number, "cpus": 1.125, "average_resident_memory_bytes": 512.125}
    times = {"started_at": T0 + 100 * number, "ended_at": T0 + 110.125 * number}
    given = {"node": "n1", "quality": int(Quality.MEASURED), "sequence": 7, **times, **fields}
    return Job(f"boot-{number}", name, name.partition(" ")[0], status, figures, **given)


def fill(desk):
    desk.report(
        Labels("wrapped", "rnaseq", "slurm", "s3", "8"),
        Run("succeeded", T0, T0 + 1000.7654321, 0),
        measured(1, "align a", "failed", exit_code=137),
        measured(2, "align a", exit_code=0, timeline=[[1, 0.5, 100, None, 3, 4], [2, 1.5, 200, 300, 5, 6]]),
        measured(3, "qc", "failed", exit_code=1, on_failure="ignore"),
        measured(4, "sort", details={"image": "tools:1", "host": {"cores": 4, "model": 'a,"b"\té'}}),
        measured(5, "sort"),
        Daemon("d", "n1", 7, T0, T0 + 900, "sort", "/m", {"read_bytes": 5000, "transferred_bytes": 70}, owned=True),
        Daemon("e", "n2", 8, T0, T0 + 900, "sort", "/m", {"read_bytes": 600, "errors": 0}, owned=True),
        FileSet("input", T0, 4000, 2),
        FileSet("output", T0 + 1000, 0, 0),
        run_id="id-1",
    )
    # Its jobs all went well, so only its own outcome says that it failed.
    desk.report(Labels("broken", "rnaseq"), Run("failed", T0 + 86400, T0 + 90000, 3), measured(900, "x"), run_id="id-2")
    desk.take(write("first/trace.txt", TRACE), "--run=traced", "--storage=nfs")
    desk.take(write("second/trace.txt", RESUMED), "--run=resumed", "--storage=nfs")
    return desk
