"""The home dashboard: what is running and how far it is, what failed, and where to run."""

from grafana_foundation_sdk.builders.dashboard import Panel
from grafana_foundation_sdk.models import dashboard as models

from datapilot.metrics.comparison_series import PREFIX
from datapilot.model.labels import GROUP_LABELS
from grafana.generator import layout, notices, variables, where
from grafana.generator.notices import count_of
from grafana.generator.panels import About, Number, properties
from grafana.generator.promql import (
    COMPARED,
    EXPORTER,
    RUN,
    Scope,
    among,
    call,
    either,
    joined,
    lines,
    with_job_name,
    without,
)
from grafana.generator.scrape import LATEST, SCRAPED
from grafana.generator.tables import Column, moment, or_else, run_table, table
from grafana.generator.variables import Facet

ROWS_SHOWN = 50
_RUNNING = LATEST.of_run("info", 'status="running"')
_BROKEN = LATEST.of_run("info", 'status=~"failed|lost"')
_ENDS = LATEST.of_run("end_timestamp_seconds")
_FAILURE_TIMES = LATEST.select("datapilot_job_failure_timestamp_seconds")
_SAME_JOB = f"on ({RUN}, job, exported_job, attempt)"
_FAILURES = lines(
    _FAILURE_TIMES,
    f"* {_SAME_JOB} group_left (reason) {LATEST.select('datapilot_job_failure_info')}",
    f"or {_SAME_JOB} {_FAILURE_TIMES}",
)


def wall_time_so_far(scope: Scope) -> str:
    running = among(scope.of_run("start_timestamp_seconds"), _RUNNING)
    return either(scope.of_run("wall_seconds"), f"scalar(max(timestamp({SCRAPED}))) - {call('', running)}")


def _jobs(statuses: str) -> str:
    return LATEST.total("datapilot_run_jobs", f'status=~"{statuses}"', by=RUN)


def _latest(values: str) -> str:
    """A running run has no end, so it always stays."""
    return without(values, f"{_ENDS} < $latest_from")


def _strip() -> list[Panel]:
    figures = [
        Number("Running", count_of(_RUNNING), colour="blue"),
        Number("Jobs running", count_of(among(_jobs("running"), _RUNNING), "sum"), colour="blue"),
        Number("Jobs waiting", count_of(among(_jobs("pending"), _RUNNING), "sum")),
        Number("Failed or lost", count_of(_BROKEN), colour="red"),
        Number("Compared", count_of(LATEST.of_run("info", COMPARED))),
        Number("All runs", count_of(LATEST.select("datapilot_exporter_runs"), "sum")),
    ]
    about = About("Runs", "Compared runs succeeded, with no job counted twice. A lost run's wrapper fell silent.")
    return notices.strip(about, figures)


def _end(title: str, name: str) -> Column:
    seconds = LATEST.total(f"datapilot_run_{name}_end_timestamp_seconds", by=RUN)
    return Column(title, f"1000 * {seconds}", "time:MM-DD HH:mm", 110)


def _running_and_latest() -> Panel:
    columns = [
        Column(None, _latest(LATEST.total("datapilot_run_info", by=f"{RUN}, status"))),
        Column("Wall time", _latest(call(f"max by ({RUN})", wall_time_so_far(LATEST))), "s"),
        Column("Jobs done", _latest(_jobs("completed|cached")), width=86),
        Column("Running", _latest(_jobs("running")), width=74),
        Column("Waiting", _latest(_jobs("pending")), width=70),
        Column("Failed", _latest(_jobs("failed|lost")), width=60),
        Column(None, _latest(LATEST.total("datapilot_run_start_timestamp_seconds", by=RUN))),
        Column(None, call(f"group by ({RUN})", _RUNNING)),
        Column("Progress", LATEST.total("datapilot_run_progress_ratio", by=RUN), "percentunit", 78, 0),
        *(
            _end(title, name)
            for title, name in (("Expected end", "expected"), ("Earliest", "earliest"), ("Latest", "latest"))
        ),
    ]
    about = About(
        "Running now, then the latest",
        f"Every running run with its time so far, and the {ROWS_SHOWN} that ended last. An engine reports a job once it"
        " is submitted, so a run may have more to come than are waiting. Progress and the end are estimated from"
        " earlier runs like it.",
    )
    return run_table(about, ("status",), columns, height=6, order=(-8, -7))


def _failed_runs() -> Panel:
    rows = or_else(call(f"group by ({RUN}, status)", _BROKEN), "run", "No run has failed.")
    columns = [
        moment("Ended", call(f"max by ({RUN})", among(_ENDS, _BROKEN))),
        Column("Failed jobs", among(_jobs("failed|lost"), _BROKEN), width=92),
        Column(None, rows),
        Column(None, LATEST.total("datapilot_run_explanation_info", 'question="Why it failed"', by=f"{RUN}, answer")),
    ]
    about = About("Failed runs", "Runs that failed or were lost, the latest first, and why.")
    built = run_table(about, ("status", "answer"), columns, height=5, order=(-1,))
    return built.override_by_name("answer", properties({"displayName": "Why"}))


def _best_places() -> Panel:
    first = f"{where.figure('rank', where.WALL, keeping='verdict', scope=LATEST)} == 1"

    def of_the_first(name: str, keeping: str = "") -> str:
        return lines(where.figure(name, keeping=keeping, scope=LATEST), f"and on ({where.ROW}) {first}")

    columns = [
        Column(None, joined(first, "quickest", " / ", "compute", "storage")),
        Column("Wall time", of_the_first("wall_mean_seconds"), "s"),
        Column(None, of_the_first("caveat_info", "caveat")),
    ]
    about = About(
        "Where to run",
        f"The lowest mean wall time for each pipeline and sample count. {where.CAVEAT_MEANING}",
        "It needs a run that succeeded.",
    )
    labels = ("pipeline", "samples", "quickest", "verdict", "caveat")
    built = table(about, labels, columns, height=8, width=14, order=("pipeline", "samples"))
    return where.with_verdicts(built)


def _failed_jobs() -> Panel:
    labels = ("job", "attempt", "status", "handling", "reason", "exit_code", "node")
    when = or_else(
        call(f"max by ({RUN}, {', '.join(labels)})", with_job_name(_FAILURES)), "job", "None in the last day."
    )
    about = About(
        "Failed jobs",
        "Each run's latest failed or lost jobs of the last day, and whether they were retried, ignored or final.",
    )
    columns = [
        moment("When", call(f"max by ({RUN}, {', '.join(labels)})", with_job_name(_FAILURES))),
        Column(None, when),
    ]
    return run_table(about, labels, columns, height=7, order=(-1,))


def _latest_runs() -> Panel:
    columns = [
        moment("Started", _latest(LATEST.total("datapilot_run_start_timestamp_seconds"))),
        Column("Wall time", _latest(LATEST.total("datapilot_run_wall_seconds")), "s"),
        Column("Of which uploads", _latest(LATEST.total("datapilot_run_upload_seconds")), "s"),
        Column("Work", _latest(LATEST.job_total("work_seconds")), "s"),
        Column(None, _latest(LATEST.of_run("info"))),
    ]
    about = About("Latest runs", f"The {ROWS_SHOWN} that ended last, and any without an end. Work is a sum over jobs.")
    return run_table(about, (*GROUP_LABELS, "status"), columns, height=12, order=(-1,))


def dashboard() -> models.Dashboard:
    workload = f"{EXPORTER}, pipeline, samples"
    ranked = LATEST.select(f"{PREFIX}rank", where.WALL)
    # The one with most places to choose between, and of those the one that ran last.
    weight = f"count by ({workload}) ({ranked}) * 1e10 + max by ({workload}) ({_ENDS})"
    widest = Facet("widest", f"topk(1, {weight})", per_exporter=True)
    own = [
        variables.number(
            "latest_from", "When the latest runs begin.", f"floor(min(topk({ROWS_SHOWN}, {_ENDS}))) or vector(0)"
        ),
        widest.variable(),
        variables.time_scale("scale", LATEST.select(f"{PREFIX}wall_mean_seconds", widest.matcher)),
    ]
    frame = layout.frame("home", "What runs now, what failed, and where to run.", own).refresh("1m")
    chart = where.wall_time_bars(widest, "$scale", width=10, height=8)
    shown = [*_strip(), _running_and_latest(), _failed_runs(), _best_places(), chart, _failed_jobs(), _latest_runs()]
    return layout.filled(frame, shown, [])
