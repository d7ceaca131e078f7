"""datapilot predict"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from datapilot import extras
from datapilot.analysis.prediction.history import MEMORY, WORK, Example, TooLittleHistoryError, job_examples, past_runs
from datapilot.analysis.prediction.plan_table import PlanTable, read_plans
from datapilot.cli import options, output
from datapilot.cli.output import Column
from datapilot.model.labels import GROUP_LABELS
from datapilot.model.measures import BY_COLUMN, Unit
from datapilot.model.records import Labels
from datapilot.model.units import counted, readable
from datapilot.store.summary import RunSummary

if TYPE_CHECKING:
    from datapilot.analysis.prediction.jobs import JobEstimate

MAX_WARNINGS_SAID = 10
RUN_MEASURES: dict[str, tuple[str, Unit]] = {
    "wall_seconds": ("Wall time", "seconds"),
    WORK: ("Work of all jobs", "seconds"),
    MEMORY: ("Peak memory of a job", "bytes"),
}
RUN_COLUMNS = (
    *(Column("compute", "Compute"), Column("storage", "Storage"), Column("measure", "Measure")),
    *(Column("predicted", "Predicted"), Column("low", "Low"), Column("high", "High"), Column("runs", "Runs", "count")),
    *(Column("held_out_error", "Held-out error"), Column("baseline_error", "Baseline error")),
)
ADDED_COLUMNS = (
    *(Column(f"predicted_{WORK}", "Predicted Work", "seconds"), Column("low", "Low", "seconds")),
    *(Column("high", "High", "seconds"), Column(f"predicted_{MEMORY}", "Predicted memory", "bytes")),
    *(Column("memory_low", "Low", "bytes"), Column("memory_high", "High", "bytes")),
)
SHOWN_TO_PEOPLE = (*GROUP_LABELS, "job", "step", "input_bytes", "cpus", "threads")

planned_labels = options.bundle(
    "labels",
    lambda **given: Labels(**options.checked_labels(**given)),
    {
        "pipeline": options.setting("pipeline", options.LABEL_HELP["pipeline"]),
        "samples": options.setting("samples", "How many input samples it will have."),
        "compute": options.setting("compute", "Where it will run."),
        "storage": options.setting("storage", "Where its files will be."),
    },
)


@click.command("predict")
@planned_labels
@click.option(
    "--jobs",
    "jobs_file",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Estimate each row of this job table instead of a run. The flags above fill in labels that a row lacks.",
)
@click.option(
    "--requests",
    "scheduler",
    type=click.Choice(["nextflow", "sbatch"], case_sensitive=False),
    help="Print right-sized CPU, memory and time requests for each step instead.",
)
@options.table_format
@options.place
def command(
    labels: Labels, jobs_file: Path | None, scheduler: str | None, table_format: str, place: options.Place
) -> None:
    """Estimate time and peak memory from the ledger's history, with a 90% interval."""
    if scheduler and table_format != "table":
        raise click.UsageError("--requests prints a configuration, so it takes no --format")
    extras.require("analysis", "Predicting")
    table = read_plans(jobs_file, labels) if jobs_file else None
    with place.ledger() as ledger, ledger.reading() as db:
        pipelines = {plan.pipeline for plan in table.plans} if table else {labels.pipeline}
        history = job_examples(db, pipelines) if table or scheduler else []
        runs = [] if table or scheduler else past_runs(db, labels.pipeline)
    if scheduler:
        _print_requests(history, table, labels, scheduler)
    elif table:
        _print_jobs(history, table, table_format)
    else:
        _print_run(runs, labels, table_format)


def _print_run(runs: Sequence[RunSummary], labels: Labels, table_format: str) -> None:
    from datapilot.analysis.prediction.runs import predict_run

    rows, warnings = [], []
    for where, measure, estimate, accuracy in predict_run(runs, labels):
        figures = {"predicted": estimate.value, "low": estimate.low, "high": estimate.high}
        errors = {"held_out_error": accuracy.error, "baseline_error": accuracy.baseline_error} if accuracy else {}
        row = {**where._asdict(), "measure": measure, **figures, "runs": estimate.examples, **errors}
        if table_format == "table":
            row["measure"], unit = RUN_MEASURES[measure]
            row |= {key: readable(value, unit) for key, value in figures.items()}
            row |= {key: f"{value:.1%}" for key, value in errors.items()}
        rows.append(row | {"warning": "; ".join(estimate.warnings) or None})
        warnings += [f"Warning, {where}: {warning}." for warning in estimate.warnings]
        if not accuracy:
            warnings.append(f"Warning, {where}: too little history to measure the error on held-out runs.")
    output.print_rows(rows, [*(column.key for column in RUN_COLUMNS), "warning"], RUN_COLUMNS, table_format)
    for warning in dict.fromkeys(warnings):
        output.say(warning)
    if table_format == "table":
        output.say("Nine runs in ten should fall between Low and High. The baseline guesses the median of past runs.")


def _print_jobs(history: Sequence[Example], table: PlanTable, table_format: str) -> None:
    from datapilot.analysis.prediction.jobs import MEMORY_TARGET, WORK_TARGET, accuracy_for, predict_jobs

    jobs = predict_jobs(history, table.plans)
    _refuse_if_none(jobs)
    added = [*(column.key for column in ADDED_COLUMNS), "warning"]
    rows = (row | dict(zip(added, _answers(job), strict=True)) for row, job in zip(table.rows, jobs, strict=True))
    given = [name for name in table.columns if name not in added]
    shown = [_column(name) for name in given if name in SHOWN_TO_PEOPLE]
    output.print_rows(rows, [*given, *added], [*shown, *ADDED_COLUMNS], table_format)
    _say_warnings(jobs)
    _say_missing_sizes(history, jobs)
    for target in (WORK_TARGET, MEMORY_TARGET):
        for what, accuracy in accuracy_for(history, jobs, target).items():
            output.say(
                f"{what}: {accuracy}." if accuracy else f"Warning: too little history to measure the error of {what}."
            )


def _print_requests(history: Sequence[Example], table: PlanTable | None, labels: Labels, scheduler: str) -> None:
    from datapilot.analysis.prediction import request_files, requests
    from datapilot.analysis.prediction.jobs import predict_jobs

    plans = table.plans if table else requests.plans_of_a_run(history, labels)
    jobs = predict_jobs(history, plans)
    _refuse_if_none(jobs)
    sizing = requests.right_size(history, jobs)
    click.echo((request_files.nextflow_config if scheduler == "nextflow" else request_files.sbatch_options)(sizing))
    _say_warnings(jobs)
    if table:
        _say_missing_sizes(history, jobs)
    output.say(" ".join([f"Over {counted(len(jobs), 'job')}.", *request_files.savings(sizing)]))


def _column(name: str) -> Column:
    return (
        Column(name, BY_COLUMN[name].title, BY_COLUMN[name].unit) if name in BY_COLUMN else Column(name, name.title())
    )


def _answers(job: "JobEstimate") -> list[Any]:
    """The values of ADDED_COLUMNS, and the warning."""
    work = [None] * 3 if isinstance(job.work, Exception) else [round(value, 4) for value in job.work[:3]]
    memory = [None] * 3 if isinstance(job.memory, Exception) else [round(value) for value in job.memory[:3]]
    return [*work, *memory, "; ".join(_warnings(job)) or None]


def _warnings(job: "JobEstimate") -> Sequence[str]:
    if isinstance(job.work, Exception):
        return [f"no estimate: {job.work}"]
    if isinstance(job.memory, Exception):
        return [*job.work.warnings, "no estimate of memory: too little history of it"]
    return list(dict.fromkeys((*job.work.warnings, *job.memory.warnings)))


def _say_warnings(jobs: Sequence["JobEstimate"]) -> None:
    """Each kind once, with its first case. The `warning` column has them all."""
    counts: Counter[str] = Counter()
    first: dict[str, str] = {}
    for job in jobs:
        cases = {warning.partition(":")[0]: warning for warning in _warnings(job)}
        counts.update(cases.keys())
        first = {kind: f"{job.plan.step}: {warning}" for kind, warning in cases.items()} | first
    for kind, count in sorted(counts.items(), key=lambda pair: pair[0] != "no estimate")[:MAX_WARNINGS_SAID]:
        others = f" The like holds for {counted(count - 1, 'more job')}." if count > 1 else ""
        output.say(f"Warning, {first[kind]}.{others}")


def _say_missing_sizes(history: Sequence[Example], jobs: Sequence["JobEstimate"]) -> None:
    """A size under another column's name would otherwise be passed over in silence."""
    sized = {(plan.pipeline, plan.step) for _, plan, _ in history if plan.input_bytes is not None}
    if unsized := sum(job.step in sized and job.plan.input_bytes is None for job in jobs):
        output.say(
            f"Warning: the table has no input_bytes for {counted(unsized, 'job')}, though the history has it."
            " Such a job is taken to have an input like the past ones."
        )


def _refuse_if_none(jobs: Sequence["JobEstimate"]) -> None:
    if all(job.step is None for job in jobs):
        raise TooLittleHistoryError(str(jobs[0].work))
