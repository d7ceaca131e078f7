"""The table of `snakemake --slurm-efficiency-report` (efficiency_report.py in snakemake-executor-plugin-slurm).

It is sacct's listing of one launch, without states and batch steps. From release 1.7 it lacks the jobs' own rows too.
"""

from datapilot.model.labels import UNKNOWN
from datapilot.model.records import Job, Labels, Launch
from datapilot.model.slurm import snakemake_run
from datapilot.readers.slurm import sacct
from datapilot.readers.slurm.sacct_rows import names_of
from datapilot.tables import values
from datapilot.tables.delimited import Row, Table, checked_header, find_header, read_table
from datapilot.tables.source import ReadOptions, Source

FORMAT = "Snakemake efficiency table"
SHORTFALL = (
    "The table has no outcomes, so every job counts as completed, and memory is that of a step's largest task."
    " Import sacct's listing too: its jobs join these, with their states and times of day."
)
_COPIED = ("jobid", "jobname", "elapsed", "totalcpu", "nnodes", "ncpus", "maxrss", "reqmem")
_FIELDS = (*_COPIED, "comment", "state")


def _score(names: list[str]) -> int:
    plain = set(names_of(names))
    return len(plain.intersection(_COPIED)) if {"jobid", "elapsedsec", "maxrssmb"} <= plain else 0


def recognises(source: Source) -> bool:
    return "rss" in source.head.lower() and find_header(source.head, _score) is not None


def read(source: Source, options: ReadOptions) -> list[Launch]:
    header = checked_header(source, _score, (*_COPIED, "rulename"))
    table, _ = read_table(source, header).without_added_rows()
    table = Table(table.path, names_of(header.names), table.rows)
    launch = source.path.name.removeprefix("efficiency_report_").partition(".")[0]
    jobs: dict[str, list[tuple[int, dict[str, str]]]] = {}
    records = table.records({"requestedmemmb": values.number}, (*_COPIED, "rulename"))
    for (line, _), record in zip(table.rows, records, strict=True):
        row = dict.fromkeys(_COPIED, "") | record | {"comment": record.get("rulename", ""), "state": "COMPLETED"}
        row["reqmem"] = row["reqmem"] or f"{record.get('requestedmemmb', 0):.4f}M"
        # Only the table of steps has MainJobID. A spreadsheet turns the step 61.0 into 61 or 61,0.
        row["jobid"] = row["jobid"].replace(",", ".")
        if "mainjobid" in table.names and "." not in row["jobid"]:
            row["jobid"] += ".0"
        jobs.setdefault(row["jobid"].partition(".")[0], []).append((line, row))

    rows: list[Row] = []
    for job_id, own in jobs.items():
        own.sort(key=lambda entry: "." in entry[1]["jobid"])
        line, first = own[0]
        if "." in first["jobid"]:
            # Several steps may have run side by side, so only a lone one tells the job's time.
            job = {"jobid": job_id, "totalcpu": "", "jobname": launch if snakemake_run(launch) else ""}
            own.insert(0, (line, first | job | ({"elapsed": ""} if len(own) > 1 else {})))
        rows += ((line, [row[name] for name in _FIELDS]) for line, row in own)
    runs: dict[str, Launch] = {}
    listed: dict[str, list[Job]] = {}
    for one in sacct.extract_launches(source, FORMAT, _FIELDS, rows, SHORTFALL):
        # In a renamed file nothing may name the launch, but its jobs are one run all the same.
        run = f"snakemake-{next(iter(jobs))}" if one.labels.run == UNKNOWN else one.labels.run
        runs.setdefault(run, one)
        # The state above is only assumed, so neither it nor its exit code is recorded as Slurm's word.
        listed.setdefault(run, []).extend(job._replace(exit_code=None, details=None) for job in one.jobs)
    return [one._replace(jobs=listed[run], labels=Labels(run)) for run, one in runs.items()]
