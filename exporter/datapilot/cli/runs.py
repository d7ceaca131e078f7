"""datapilot runs"""

import time
from collections.abc import Iterable
from typing import Any

import click

from datapilot.analysis.energy import configured_estimator
from datapilot.analysis.explanation.document import progress_row
from datapilot.analysis.explanation.progress import Forecaster, Progress
from datapilot.analysis.explanation.sentences import brief_progress
from datapilot.analysis.wording import distinct_names
from datapilot.cli import options, output
from datapilot.cli.output import Column
from datapilot.errors import DatapilotError
from datapilot.identity.attempts import link_attempts
from datapilot.model.labels import RUN_LABELS, UNKNOWN
from datapilot.model.measures import BY_COLUMN, DAEMON_MEASURES, EFFICIENCY, OCCASIONAL, RUN_TOTALS
from datapilot.model.records import OPEN_JOB_STATUSES, PROGRESS_KEYS, RUN_STATUSES
from datapilot.model.tags import checked_note, prefixed
from datapilot.model.units import counted, readable
from datapilot.store import jobs, overlaps, runs, selection, steps, tables
from datapilot.store.settle import settle, settled
from datapilot.store.summary import CAVEATS, RunSummary, summary_of

SLOWEST_STEPS = 10
RUNS_IN_TABLE = 1000


def _measure(column: str) -> Column:
    return Column(column, BY_COLUMN[column].title, BY_COLUMN[column].unit)


RUN_COLUMNS = (
    *(Column(name, name.capitalize()) for name in (*RUN_LABELS, "status", "compared")),
    Column("started", "Started (UTC)"),
    Column("jobs", "Jobs", "count"),
    Column("wall_seconds", "Wall", "seconds"),
    _measure("work_seconds"),
)
USAGE_COLUMNS = tuple(
    map(_measure, ("work_seconds", "cpu_seconds", "peak_resident_memory_bytes", "read_bytes", "written_bytes"))
)
JOB_COLUMNS = (
    *(Column(name, name.replace("_", " ").capitalize()) for name in ("job", "attempt", "status", "exit_code", "node")),
    Column("failure_reason", "Reason"),
    *USAGE_COLUMNS,
)


@click.group("runs")
def command() -> None:
    """Look after the runs in the ledger."""


@command.command("list")
@options.label_filters
@click.option("--status", type=click.Choice(RUN_STATUSES), help="Only runs with this status.")
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"Only the newest runs.  [default: {RUNS_IN_TABLE:,} in a table, and all in other formats]",
)
@options.table_format
@options.place
def list_runs(
    filters: dict[str, str], status: str | None, limit: int | None, table_format: str, place: options.Place
) -> None:
    """List the runs, oldest first."""
    filters = filters | ({"status": status} if status else {})
    with place.ledger() as ledger, settled(ledger) as db:
        ids = selection.newest(db, filters, limit or (RUNS_IN_TABLE if table_format == "table" else -1))
        if not ids and table_format == "table":
            hint = "Add some with `datapilot import` or `datapilot job`."
            output.say("No run matches." if filters else f"No runs in {place.data_dir} yet. {hint}")
            return
        forecaster, estimator, now = Forecaster(), configured_estimator(), time.time()
        rows: Iterable[dict[str, Any]] = (
            _listed_row(estimator.run(run), forecaster.progress_of(db, run, now))
            for run in selection.one_by_one(db, ids[::-1])
        )
        columns: tuple[Column, ...] = RUN_COLUMNS
        if table_format == "table":
            rows = list(rows)
            columns += (Column("progress", "Progress (UTC)"),) if any(row["progress"] for row in rows) else ()
        output.print_rows(rows, (*tables.RUN_KEYS, *PROGRESS_KEYS), columns, table_format)
        if (total := selection.count(db, filters)) > len(ids):
            output.say(f"These are the newest {len(ids):,} of {total:,} runs. Filter them, or raise --limit.")


def _listed_row(run: RunSummary, progress: Progress | None) -> dict[str, Any]:
    row = tables.run_row(run) | (progress_row(progress) if progress else {})
    return row | {"started": _minute(row["started_at"]), "progress": brief_progress(progress)}


def _minute(iso_time: str | None) -> str | None:
    return iso_time and iso_time[:16].replace("T", " ")


@command.command("show")
@click.argument("name", metavar="RUN")
@click.option("--jobs", "with_jobs", is_flag=True, help="List every job. CSV and TSV always do.")
@options.table_format
@options.place
def show(name: str, with_jobs: bool, table_format: str, place: options.Place) -> None:
    """Show one run: its totals, slowest steps and failures."""
    with place.ledger() as ledger, settled(ledger) as db:
        run = summary_of(db, runs.id_of(db, name))
        all_jobs = jobs.of_run(db, run.id)
        by_step = steps.with_jobs(steps.of_run(db, run.id), [j for j in all_jobs if j.status in OPEN_JOB_STATUSES])
    attempts = sorted(link_attempts(all_jobs), key=lambda a: a.job.submitted_at or a.job.started_at or 0)
    estimator = configured_estimator()
    run, attempts = estimator.run(run), estimator.attempts(run, attempts)
    job_rows = [tables.job_row(run.labels, attempt) for attempt in attempts]
    if table_format == "json":
        daemons = [{**d._asdict(), **d.measures} for d in run.daemons]
        for daemon in daemons:
            del daemon["measures"]
        output.print_json({**tables.run_row(run), "job_details": job_rows, "daemons": daemons})
    elif table_format != "table":
        output.print_rows(job_rows, tables.JOB_KEYS, JOB_COLUMNS, table_format)
    else:
        _describe(run)
        _print_steps(by_step)
        if listed := [row for row in job_rows if with_jobs or row["status"] in ("failed", "lost")]:
            click.echo("\nJobs" if with_jobs else "\nFailed jobs")
            output.print_table(listed, JOB_COLUMNS)


def _describe(run: RunSummary) -> None:
    row = tables.run_row(run)
    facts: dict[str, Any] = {name.capitalize(): row[name] for name in (*RUN_LABELS, "status")}
    facts |= {f"Tag {key}": value for key, value in run.tags.items()} | ({"Note": run.note} if run.note else {})
    facts |= {
        "In the means": "yes" if run.compared else "no",
        "Started": row["started_at"],
        "Ended": row["ended_at"],
    }
    facts["Wall time"] = readable(run.wall_seconds, "seconds")
    facts["Jobs"] = ", ".join(f"{count:,} {status}" for status, count in run.jobs_by_status.items())
    for attempts, count in run.retried_jobs.items():
        facts[f"Took {attempts} attempts"] = counted(count, "job")
    shown = [m for m in RUN_TOTALS if m not in OCCASIONAL or m.column in run.totals]
    facts |= {m.title: readable(run.totals.get(m.column), m.unit) for m in shown}
    facts |= {m.title: readable(run.efficiency[m.column], m.unit) for m in EFFICIENCY if m.column in run.efficiency}
    for role, found in run.files.items():
        facts[f"{role.capitalize()} files"] = f"{readable(found.files, 'count')}, {readable(found.size_bytes, 'bytes')}"
    if run.daemons:
        facts["Rclone daemons"] = len(run.daemons)
        facts |= {f"Rclone {m.title.lower()}": readable(run.rclone.get(m.column), m.unit) for m in DAEMON_MEASURES}
        facts |= {f"Rclone {title}": f"{ratio:.2f} times" for title, ratio in run.amplification().items()}
    width = max(map(len, facts))
    for title, value in facts.items():
        click.echo(f"{title:<{width}}  {value or '-'}")
    for caveat in run.caveats:
        click.echo(f"\nNote: {CAVEATS[caveat]}")


def _print_steps(totals: list[steps.StepTotals]) -> None:
    if totals:
        slowest = sorted(totals, key=lambda step: -step.measures.get("work_seconds", 0))[:SLOWEST_STEPS]
        names = distinct_names(step.step for step in totals)
        click.echo("\nSlowest steps")
        output.print_table(
            ({"step": names[step.step], "jobs": step.jobs, **step.measures} for step in slowest),
            (Column("step", "Step"), Column("jobs", "Jobs", "count"), *USAGE_COLUMNS),
        )


def _remarks(tag: tuple[str, ...], note: str | None, exclude: bool, include: bool) -> dict[str, str]:
    if exclude and include:
        raise click.UsageError("Give --exclude or --include, not both.")
    edits = prefixed(options.checked_tags(tag, may_be_blank=True))
    if exclude or include:
        edits["excluded"] = "yes" if exclude else ""
    try:
        return edits if note is None else edits | {"note": checked_note(note)}
    except ValueError as error:
        raise click.UsageError(str(error)) from None


@command.command("label")
@click.argument("names", metavar="RUN...", nargs=-1, required=True)
@options.bundle(
    "labels",
    options.checked_labels,
    {name: click.option(f"--{name}", help=text) for name, text in options.LABEL_HELP.items()},
)
@click.option(
    "--status",
    type=click.Choice(["succeeded", "failed", "auto"]),
    help="State the outcome, as for a trace that was cut short. With auto, the records decide again.",
)
@options.bundle(
    "remarks",
    _remarks,
    {
        "tag": options.tag_option("Set a tag, or with KEY= take it off. May be repeated."),
        "note": click.option("--note", metavar="TEXT", help="Keep a remark with the run. An empty one takes it off."),
        "exclude": click.option(
            "--exclude", is_flag=True, help="Take it out of the means. It does not count as failed."
        ),
        "include": click.option("--include", is_flag=True, help="Undo --exclude."),
    },
)
@options.place
def label(
    names: tuple[str, ...], labels: dict[str, str], status: str | None, remarks: dict[str, str], place: options.Place
) -> None:
    """Change the labels, tags or note of runs, or take them out of the means. --run renames one."""
    if not (labels or remarks or status):
        raise click.UsageError("Give a label to change, such as --storage nfs.")
    if labels.get("run") == UNKNOWN:
        raise click.UsageError("--run needs a name.")
    if "run" in labels and len(names) > 1:
        raise click.UsageError("--run renames one run at a time.")
    with place.ledger() as ledger, ledger.writing() as db:
        found = [runs.id_of(db, name) for name in names]
        outcome = {"status": "" if status == "auto" else status} if status else {}
        for run in found:
            runs.edit(db, run, {**labels, **remarks, **outcome})
        settle(db)
        sharing = {other for run in found for other in overlaps.of_run(db, run)} if remarks.get("excluded") else ()
        for other in (summary_of(db, run) for run in sorted(sharing)):
            if other.compared:
                output.say(f"{other.labels.run} holds some of the same jobs, and counts in the means.")
    output.say(f"Labelled {counted(len(names), 'run')}.")


@command.command("delete")
@click.argument("names", metavar="RUN...", nargs=-1, required=True)
@click.option("--force", is_flag=True, help="Delete a run although it is running.")
@options.place
def delete(names: tuple[str, ...], force: bool, place: options.Place) -> None:
    """Delete runs, with their jobs, for good."""
    with place.ledger() as ledger, ledger.writing() as db:
        found = {runs.id_of(db, name): name for name in names}
        for run, name in found.items():
            if not force and summary_of(db, run).status == "running":
                raise DatapilotError(f"{name} is running, and its next record would bring it back. Use --force.")
            runs.delete(db, run)
        settle(db)
    output.say(f"Deleted {counted(len(found), 'run')}.")
