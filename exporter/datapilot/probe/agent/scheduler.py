"""Ask Slurm: `scontrol listpids` for the node's processes, and `squeue` for its jobs."""

import contextlib
import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Collection

from datapilot.errors import DatapilotError
from datapilot.model.slurm import STATUSES, Allocation, shell_exit_code
from datapilot.readers.slurm.sacct_text import tres_in

TIMEOUT_SECONDS = 20
QUEUE_FIELDS = (
    *("JobID", "ArrayJobID", "ArrayTaskID", "State", "exit_code", "RestartCnt", "SubmitTime", "StartTime", "EndTime"),
    *("TimeUsed", "NodeList", "tres-alloc", "Cluster", "Name", "WorkDir", "Comment"),
)
_STEP_SOCKET = re.compile(r".+_(\d+)\.\d+(?:\.\d+)?")


def _ask(*command: str) -> subprocess.CompletedProcess[str]:
    # SQUEUE_* and SLURM_CLUSTERS would change what is listed.
    plain = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCONTROL_", "SLURM_CLUSTERS"))}
    try:
        return subprocess.run(
            command,
            env=plain | {"SLURM_TIME_FORMAT": "%s"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=TIMEOUT_SECONDS,
            check=False,
            # Ctrl-C is for the agent, which still wants this answer.
            start_new_session=True,
        )
    except OSError as error:
        raise DatapilotError(f"cannot run {command[0]}: {error.strerror}; the agent needs Slurm's commands") from None
    except subprocess.TimeoutExpired:
        raise DatapilotError(f"{command[0]} did not answer in {TIMEOUT_SECONDS} s") from None


def _answer(*command: str) -> str:
    if (result := _ask(*command)).returncode:
        raise DatapilotError(f"{command[0]} failed: {' '.join((result.stderr or result.stdout).split())[:300]}")
    return result.stdout


def parse_pids(listing: str) -> dict[str, set[int]]:
    """By job number. The extern step has a row with PID -1."""
    pids = defaultdict(set)
    for pid, job, *_ in (fields for fields in map(str.split, listing.splitlines()) if len(fields) > 1):
        if pid.isdecimal() and int(pid) > 0:
            pids[job].add(int(pid))
    return dict(pids)


def parse_queue(listing: str, mark: str) -> list[Allocation]:
    """Every field ends with `mark`, which no name or comment can foresee."""
    cells = listing.split(mark)
    rows = (cells[start : start + len(QUEUE_FIELDS)] for start in range(0, len(cells) - 1, len(QUEUE_FIELDS)))
    found = []
    for row in rows:
        # One job that makes no sense, as in a state of some later Slurm, must not hide the others.
        with contextlib.suppress(ValueError):
            found.append(_allocation(dict(zip(QUEUE_FIELDS, map(str.strip, row), strict=True))))
    return found


def _allocation(row: dict[str, str]) -> Allocation:
    if row["State"] not in STATUSES:
        raise ValueError("unknown state")
    submitted, started, ended = (
        float(row[name]) if row[name].isdecimal() else None for name in ("SubmitTime", "StartTime", "EndTime")
    )
    days, _, clock = row["TimeUsed"].rpartition("-")
    used = sum(int(part) * 60**power for power, part in enumerate(reversed(clock.split(":")))) if ":" in clock else None
    tres, wait_status = tres_in(row["tres-alloc"]), int(row["exit_code"])
    return Allocation(
        job=row["JobID"],
        array_task=f"{row['ArrayJobID']}_{row['ArrayTaskID']}" if row["ArrayTaskID"].isdecimal() else None,
        name=row["Name"],
        state=row["State"],
        cluster=row["Cluster"],
        exit_code=shell_exit_code(wait_status >> 8 & 0xFF, wait_status & 0x7F),
        submitted_at=submitted,
        started_at=started,
        ended_at=ended,
        elapsed_seconds=None if used is None else used + int(days or 0) * 86400,
        nodes=row["NodeList"],
        node_count=int(tres.get("node", 1)),
        cpus=tres.get("cpu"),
        memory_bytes=tres.get("mem"),
        attempt=int(row["RestartCnt"]) + 1,
        comment=row["Comment"],
        folder=row["WorkDir"],
    )


class Scheduler:
    """Slurm as one node sees it. Methods raise DatapilotError where it does not answer."""

    def __init__(self) -> None:
        self.node = os.environ.get("SLURMD_NODENAME") or next(iter(_answer("scontrol", "show", "aliases").split()), "")
        if not self.node:
            raise DatapilotError("Slurm does not know this host as a node; start the agent on a compute node")
        folder = re.search(r"^SlurmdSpoolDir\s*= (.*)$", _answer("scontrol", "show", "config"), re.MULTILINE)
        host = os.uname().nodename.partition(".")[0]
        self._spool = folder[1].replace("%n", self.node).replace("%h", host) if folder else ""
        try:
            os.listdir(self._spool)
        except OSError as error:
            cause = f"cannot read slurmd's folder {self._spool}: {error.strerror}"
            raise DatapilotError(
                f"{cause}; `scontrol listpids` needs it, so start the agent on a compute node"
            ) from None

    def steps(self) -> dict[str, str]:
        """The job of each running step, by its socket. This shows for free when `listpids` is worth its cost."""
        try:
            return {name: found[1] for name in os.listdir(self._spool) if (found := _STEP_SOCKET.fullmatch(name))}
        except OSError as error:
            raise DatapilotError(f"cannot read slurmd's folder {self._spool}: {error.strerror}") from None

    def pids(self, job: str | None = None) -> dict[str, set[int]]:
        # It fails where a step has just ended, and still lists the others.
        return parse_pids(_ask("scontrol", "listpids", *([job] if job else [])).stdout)

    def jobs(self, watched: Collection[str]) -> list[Allocation]:
        """The node's jobs, with those that ended in the last minutes, and any watched one that has left it."""
        found = self._queue(f"--nodelist={self.node}")
        if not set(watched) <= (listed := {job.job for job in found}):
            # A requeued job has no node. Asking by id would be an error for one that Slurm has forgotten.
            found += [job for job in self._queue() if job.job in watched and job.job not in listed]
        return found

    def _queue(self, *selection: str) -> list[Allocation]:
        mark = f"|{os.urandom(6).hex()}|"
        layout = ",".join(f"{field}:{mark}" for field in QUEUE_FIELDS)
        whose = [f"--user={os.geteuid()}"] if os.geteuid() else []
        listing = _answer("squeue", "--noheader", "--all", "--states=all", *whose, *selection, f"--Format={layout}")
        return parse_queue(listing, mark)
