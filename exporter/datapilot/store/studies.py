"""What the analyses ask of the jobs."""

import json
import sqlite3
from collections.abc import Collection, Sequence
from typing import NamedTuple


class NodeUse(NamedTuple):
    """What a run's jobs held on one node. A figure that any of them lacks is None."""

    node: str | None
    instance_type: str | None
    seconds: float | None
    """From the first job's start to the last one's end."""
    core_seconds: float | None
    byte_seconds: float | None
    nodes: int | None
    """The most that one job held at once. Slurm's node is then a list."""


def _if_all_have(needed: str, figure: str) -> str:
    return f"iif(count({needed}) = count(*), {figure}, NULL)"


def node_uses(db: sqlite3.Connection, run: int) -> list[NodeUse]:
    # A job that was aborted in the queue never held a node.
    rows = db.execute(
        f"""
        SELECT node, instance_type,
            {_if_all_have("ended_at - started_at", "max(ended_at) - min(started_at)")},
            {_if_all_have("held * cpus", "total(held * cpus)")},
            {_if_all_have("held * memory_bytes", "total(held * memory_bytes)")},
            {_if_all_have("nodes", "max(max(nodes), 1)")}
        FROM (
            SELECT node, CAST(json_extract(details, '$.instance_type') AS TEXT) AS instance_type, cpus, memory_bytes,
                started_at, ended_at, coalesce(execution_seconds, ended_at - started_at) AS held,
                coalesce(nodes, iif(node GLOB '*[[,]*', NULL, 1)) AS nodes
            FROM jobs WHERE run = ? AND left_out IS NULL
                AND NOT (status = 'aborted' AND coalesce(started_at, execution_seconds, work_seconds) IS NULL)
        ) GROUP BY node, instance_type
        """,
        (run,),
    )
    return [NodeUse(*row) for row in rows]


def latest_runs(db: sqlite3.Connection, pipelines: Collection[str] | None, jobs: int) -> list[int]:
    """The runs of these pipelines, or of any, that reached the ledger last, until they hold so many finished jobs."""
    wanted = "" if pipelines is None else "WHERE pipeline IN (SELECT value FROM json_each(?))"
    values = () if pipelines is None else (json.dumps(list(pipelines)),)
    found = []
    for run, own in db.execute(f"SELECT id, succeeded_jobs FROM runs {wanted} ORDER BY id DESC", values):
        if jobs <= 0:
            break
        found.append(run)
        jobs -= own
    return found


def finished_jobs(db: sqlite3.Connection, runs: Collection[int], measures: Sequence[str]) -> list[sqlite3.Row]:
    """Completed and cached jobs, each with its run's labels, in the order in which the runs reached the ledger."""
    return db.execute(
        f"""
        SELECT jobs.run, pipeline, step, compute, storage, samples, jobs.status,
            coalesce(fingerprint, likeness) AS key, {", ".join(measures)}
        FROM runs CROSS JOIN jobs ON jobs.run = runs.id
        WHERE runs.id IN (SELECT value FROM json_each(?)) AND jobs.status IN ('completed', 'cached')
            AND left_out IS NULL AND NOT excluded
        ORDER BY runs.id, jobs.id
        """,
        (json.dumps(list(runs)),),
    ).fetchall()
