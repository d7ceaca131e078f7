"""sacct's output for made-up jobs, and the ledger's view of them."""

from datapilot.store import intake, jobs
from datapilot.store.ledger import Ledger
from tests.support.slurm import SACCT_FIELDS

T = 1_760_000_000
FIELDS = SACCT_FIELDS.split(",")


def job_rows(job_id, name="align", state="COMPLETED", submit=T, wait=10, work=60, read=5000, **cells):
    """A job and its batch step."""
    ended = state not in ("RUNNING", "PENDING")
    job = {
        "JobID": job_id,
        "JobIDRaw": job_id,
        "Cluster": "alpha",
        "JobName": name,
        "State": state,
        "ExitCode": "0:0",
        "Submit": submit,
        "Start": submit + wait,
        "End": submit + wait + work if ended else "Unknown",
        "ElapsedRaw": work,
        "NodeList": "n1",
        "AllocTRES": "cpu=2,mem=1G,node=1",
        "TotalCPU": "00:30.500",
        **cells,
    }
    usage = {"TRESUsageInTot": f"cpu=00:00:30,fs/disk={read},mem=2M,vmem=8M", "TRESUsageOutTot": "fs/disk=700"}
    ids = {"JobID": f"{job_id}.batch", "JobIDRaw": f"{job['JobIDRaw']}.batch", "JobName": "batch"}
    return [job, job | usage | ids | {"Comment": "", "WorkDir": "", "Submit": job["Start"]}]


def allocation_of(task):
    """The job in which Nextflow ran a task."""
    folder = f"/work/{task['hash']}{'0' * 24}"
    return job_rows(900 + task["task_id"], "nf-ALIGN", submit=task["submit"] // 1000, WorkDir=folder)


def listing(*jobs_rows, fields=FIELDS, separator="|"):
    rows = [fields, *([row.get(field, "") for field in fields] for rows in jobs_rows for row in rows)]
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def stored(place):
    """Each run's jobs, in order of their start."""
    with Ledger(place / "data") as ledger:
        intake.refresh(ledger, place / "data/spool")
        names = dict(ledger.db.execute("SELECT run, id FROM runs").fetchall())
        by_run = {name: jobs.of_run(ledger.db, run, timelines=True) for name, run in names.items()}
    return {name: sorted(held, key=lambda job: (job.started_at or 0, job.id)) for name, held in by_run.items()}
