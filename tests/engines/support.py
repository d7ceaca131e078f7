"""What the engines' tests share."""

from datapilot.cli.options import Place
from datapilot.store import jobs, runs

MIB = 2**20
IMAGE = "localhost/workload:1"


def jobs_of(site, run):
    """A run's jobs as the ledger holds them, in order of their start."""
    with Place(site.data_dir, site.spool_dir).ledger() as ledger, ledger.reading() as db:
        return sorted(jobs.of_run(db, runs.id_of(db, run), timelines=True), key=lambda job: job.started_at or 0)
