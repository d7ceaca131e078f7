"""What the engines' tests share."""

import shutil

from datapilot.cli.options import Place
from datapilot.store import jobs, runs
from tests.support.site import Site

MIB = 2**20
IMAGE = "localhost/workload:1"


def jobs_of(site, run):
    """A run's jobs as the ledger holds them, in order of their start."""
    with Place(site.data_dir, site.spool_dir).ledger() as ledger, ledger.reading() as db:
        return sorted(jobs.of_run(db, runs.id_of(db, run), timelines=True), key=lambda job: job.started_at or 0)


def in_both_orders(site, folder, path):
    """The site once it has imported the path, and another that imports it before it gets the site's records."""
    other = Site(folder / "other")
    other("import", path)
    shutil.copytree(site.spool_dir, other.spool_dir, dirs_exist_ok=True)
    site.runs()
    site("import", path)
    return site, other
