"""Count each Slurm job once, whichever of wrapper, agent, sacct and Nextflow tell of it, in any order.

What an agent or sacct says of a job is an *account*, and is kept as it came. The job's row is derived
from its accounts whenever one of them changes, unless wrapped commands or an engine's tasks stand for it.
"""

from datapilot.store.slurm.changes import Changes
from datapilot.store.slurm.commands import as_reported, marked
from datapilot.store.slurm.listings import beside_tasks, gather, is_listing, runs_listed, store_listing

__all__ = ["Changes", "as_reported", "beside_tasks", "gather", "is_listing", "marked", "runs_listed", "store_listing"]
