"""An explanation as JSON. docs/reference/formats.md lists the keys."""

import heapq
from typing import Any, NamedTuple

from datapilot.analysis.explanation.findings import Explanation
from datapilot.analysis.explanation.progress import Progress
from datapilot.analysis.explanation.sentences import answers
from datapilot.model.records import PROGRESS_KEYS
from datapilot.model.units import iso_time

MOST_LISTED = 1000


def progress_row(progress: Progress | None) -> dict[str, Any]:
    """Every key of PROGRESS_KEYS, with None for what is unknown."""
    _, ratio, *ends = progress or Progress(0)
    return dict(zip(PROGRESS_KEYS, (ratio, *map(iso_time, ends)), strict=True))


def _fields(record: "NamedTuple | None") -> dict[str, Any] | None:
    return None if record is None else record._asdict()


def document(found: Explanation) -> dict[str, Any]:
    run, failures, chain = found.run, found.failures, found.chain
    longest = sorted(heapq.nlargest(MOST_LISTED, range(len(chain)), key=lambda place: chain[place].seconds))
    of_a_step = ("step", "cpus", "memory_bytes", "peak_resident_memory_bytes")
    earlier_runs = found.progress.earlier_runs if found.progress else 0
    return {
        **run.labels._asdict(),
        "status": run.status,
        "jobs_by_status": run.jobs_by_status,
        "caveats": run.caveats,
        "answers": [answer._asdict() for answer in answers(found)],
        "failure": failures._asdict()
        | {
            "first": _fields(failures.first),
            "gathering": _fields(failures.gathering),
            "by_reason": run.failed_by_reason,
            "run_exit_code": found.exit_code,
        },
        "waste": {key: value for key, value in found.waste._asdict().items() if key not in of_a_step}
        | {"currency": found.currency or None, "steps": list(map(_fields, found.waste_by_step[:MOST_LISTED]))},
        "wall_time": {
            "wall_seconds": run.wall_seconds,
            "split": _fields(found.split),
            "untimed_jobs": found.untimed_jobs,
            "chain_jobs": len(chain),
            "chain": [_fields(chain[place]) for place in longest],
            "steps": list(map(_fields, found.activities)),
            "straggler_jobs": len(found.stragglers),
            "stragglers": list(map(_fields, found.stragglers[:MOST_LISTED])),
            "gathering": _fields(found.slow_node),
        },
        "progress": progress_row(found.progress) | {"earlier_runs": earlier_runs} if run.status == "running" else None,
    }
