"""What a table or a crate states about a run beside its jobs. People edit these files, so all is checked."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from datapilot.errors import InputError, excerpt
from datapilot.model.records import JOB_STATUSES, Daemon, Job, Launch, Run
from datapilot.wire import codec


class Stated(NamedTuple):
    """The content of `Launch.table`."""

    runs_in_file: int = 1
    typed: bool = False
    """Its jobs do not come from a ledger, so they have no ids of their own."""
    jobs: int | None = None
    """How many jobs the whole run has."""
    launch: str | None = None
    run_id: str | None = None
    exit_code: int | None = None
    first_job: str | None = None
    """The id of one job, by which a run table finds its run after a rename."""
    same_jobs_as: Sequence[str] = ()
    """The names of runs that share jobs with this one."""
    totals: Mapping[str, float] | None = None
    """Only in a run table, which has these in place of jobs."""
    jobs_by_status: Mapping[str, int] = {}
    retried_jobs: Mapping[str, int] = {}
    rclone: Mapping[str, float] = {}
    files: Mapping[str, int] = {}
    """By column of the run table, such as input_bytes."""
    caveats: Sequence[str] = ()


_text, _count = codec.CHECKS[Job]["id"], codec.CHECKS[Job]["sequence"]


def _texts(value: object) -> list[str]:
    if not isinstance(value, list):
        raise ValueError("must be a list")
    return list(map(_text, value))


def _counts(is_key: codec.Check) -> codec.Check:
    def check(value: object) -> dict[str, int]:
        if not isinstance(value, dict) or not all(map(is_key, value)):
            raise ValueError("must be an object of counts")
        return {key: _count(count) for key, count in value.items()}

    return check


_CHECKS: dict[str, codec.Check] = {
    **dict.fromkeys(("runs_in_file", "jobs"), _count),
    **dict.fromkeys(("launch", "run_id", "first_job"), _text),
    **dict.fromkeys(("same_jobs_as", "caveats"), _texts),
    "typed": bool,
    "exit_code": codec.CHECKS[Run]["exit_code"],
    "totals": codec.CHECKS[Job]["measures"],
    "rclone": codec.CHECKS[Daemon]["measures"],
    "jobs_by_status": _counts(JOB_STATUSES.__contains__),
    "retried_jobs": _counts(lambda key: key.isdecimal() and len(key) < 8),
    "files": _counts(bool),
}


def checked(launch: Launch) -> tuple[Launch, Stated]:
    """Hold what the file's JSON cells gave to the rules for live records."""
    fields: dict[str, Any] = {}
    for name, value in (launch.table or {}).items():
        # A later version may state more.
        if name in _CHECKS and value is not None:
            try:
                fields[name] = _CHECKS[name](value)
            except ValueError as error:
                raise InputError(launch.source, f"the run {excerpt(launch.labels.run)}: {name} {error}") from None
    jobs = []
    for job in launch.jobs:
        # Its reader has checked the figures, which are most of the work.
        plain: dict[str, Any] = {name: value for name, value in job._asdict().items() if value is not None}
        try:
            jobs.append(codec.record_from(Job, plain | {"measures": {}})._replace(measures=job.measures))
        except ValueError as error:
            raise InputError(launch.source, f"the job {excerpt(job.name)}: {error}") from None
    return launch._replace(jobs=jobs), Stated(**fields)
