"""The summary of a job that `seff` prints (contribs/seff in Slurm). Many may be pasted together, with other text."""

import re

from datapilot.model.records import Launch
from datapilot.readers.slurm import sacct
from datapilot.tables import values
from datapilot.tables.delimited import Row, check_row_count, column_name
from datapilot.tables.source import ReadOptions, Source

FORMAT = "seff summary"
SHORTFALL = (
    "seff gives no job names, times of day or IO, and its memory is sampled and rounded. For several tasks it may be"
    " an estimate. Import sacct's listing too, and its jobs join these."
)
_FIGURES = ("elapsed", "totalcpu", "nnodes", "ncpus", "reqmem", "maxrss")
_FIELDS = ("jobid", "jobidraw", "cluster", "state", "exitcode", *_FIGURES)
_LINE = re.compile(r"^[> \t\"']{0,20}([A-Za-z][A-Za-z -]{2,24}):[ \t]*(\S.{0,200})", re.MULTILINE)
_PASTED_SPACE = "\N{NO-BREAK SPACE}"
_NO_TASK = 2**32 - 2


def recognises(source: Source) -> bool:
    if "id:" not in source.head.lower():
        return False
    keys = {column_name(key) for key, _ in _LINE.findall(source.head.replace(_PASTED_SPACE, " "))}
    return {"job_id", "state"} <= keys and not keys.isdisjoint(("cores", "cores_per_node", "cpu_utilized"))


def read(source: Source, options: ReadOptions) -> list[Launch]:
    summaries: list[tuple[int, dict[str, str]]] = []
    for number, line in enumerate(source.text.replace(_PASTED_SPACE, " ").split("\n"), 1):
        if found := _LINE.match(line):
            key, value = column_name(found[1]), found[2].rstrip(" \t\"',;")
            if key == "job_id":
                check_row_count(source, len(summaries) + 1, number)
                summaries.append((number, {}))
            if summaries:
                summaries[-1][1].setdefault(key, value)
    rows: list[Row] = []
    for number, said in summaries:
        # A job's own output may print its id in the same way.
        if said.keys().isdisjoint(("cluster", "state")):
            continue
        try:
            rows += ((number, [row.get(name, "") for name in _FIELDS]) for row in _as_sacct_rows(said))
        except ValueError as error:
            raise source.error(f"the summary of this job {error}", number) from None
    return sacct.extract_launches(source, FORMAT, _FIELDS, rows, SHORTFALL)


def _as_sacct_rows(said: dict[str, str]) -> list[dict[str, str]]:
    """The job's row, and one for a step that holds its usage."""
    state = re.fullmatch(r"(.*?)(?: \(exit code (\d+)\))?", said.get("state", ""))
    assert state
    needed = ("state",) if state[1].upper() == "PENDING" else ("state", "job_wall_clock_time", "memory_efficiency")
    if lacking := [key for key in needed if key not in said]:
        raise ValueError(f"has no line for {lacking[0].replace('_', ' ')}; it may have been cut short")
    task = re.fullmatch(r"\d+_(\d{1,10})", said.get("array_job_id", ""))
    job = {
        "jobid": task[0] if task and int(task[1]) < _NO_TASK else said["job_id"],
        "jobidraw": said["job_id"],
        "cluster": said.get("cluster", ""),
        "state": state[1],
        "exitcode": state[2] or "",
        "elapsed": said.get("job_wall_clock_time", ""),
        "totalcpu": said.get("cpu_utilized", ""),
        "nnodes": said.get("nodes", "1"),
        "ncpus": _cpus(said),
        "reqmem": _size(said.get("memory_efficiency", "").partition(" of ")[2]),
    }
    return [job, job | {"jobid": f"{job['jobid']}.batch", "maxrss": _size(said.get("memory_utilized", ""))}]


def _cpus(said: dict[str, str]) -> str:
    """Cores per node are rounded down, but core-walltime is exact."""
    reserved = re.search(r" of (\S+) core", said.get("cpu_efficiency", ""))
    try:
        if reserved and (wall := values.span_seconds(said.get("job_wall_clock_time", "0s"))):
            return str(round(values.span_seconds(reserved[1]) / wall))
        per_node = said.get("cores_per_node") or said.get("cores", "0")
        return str(values.integer(said.get("nodes", "1")) * values.integer(per_node))
    except ValueError as error:
        raise ValueError(f"has a time or a count of cores that {error}") from None


def _size(text: str) -> str:
    """seff calls both a missing size and one below a megabyte EB."""
    size = text.partition("(")[0].strip()
    return "" if size.endswith("EB") else size
