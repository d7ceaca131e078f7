"""The dashboard of one run."""

from collections.abc import Callable

from grafana_foundation_sdk.builders.dashboard import Panel
from grafana_foundation_sdk.models import dashboard as models

from datapilot.analysis.consistency import DISK_CHECKS, PEER_CHECKS
from datapilot.metrics.explanations import MOST_RUNS
from datapilot.model.labels import GROUP_LABELS
from datapilot.model.measures import BY_COLUMN, DAEMON_MEASURES, OCCASIONAL
from grafana.generator import checks, layout, notices, panels, timeline, variables
from grafana.generator.home import wall_time_so_far
from grafana.generator.layout import Band
from grafana.generator.panels import UNITS, About, Number, properties
from grafana.generator.promql import call, either, labelled, rewritten, with_job_name
from grafana.generator.scrape import LATEST
from grafana.generator.selection import filtered_by
from grafana.generator.tables import Column, moment, replaced, table
from grafana.generator.timeline import FOLDED, THIS_RUN

_JOB_COLUMNS = (
    "work_seconds",
    "pending_seconds",
    "cpu_seconds",
    "peak_resident_memory_bytes",
    "read_bytes",
    "written_bytes",
    "gpu_seconds",
    "peak_gpu_memory_bytes",
)
_ENERGY = (
    ("Measured energy", f"{THIS_RUN.job_total('energy_joules')} / 3600", "watth"),
    ("Estimated energy", f"{THIS_RUN.total('datapilot_run_estimated_energy_joules')} / 3600", "watth"),
    ("Estimated CO2e", THIS_RUN.total("datapilot_run_co2e_grams"), "massg"),
)


def _measure_columns(values: Callable[[str], str], names: tuple[str, ...]) -> list[Column]:
    measures = map(BY_COLUMN.__getitem__, names)
    return [Column(m.title, values(m.column), UNITS[m.unit], 95, optional=m in OCCASIONAL) for m in measures]


def _strip() -> list[Panel]:
    figures = [
        Number("Wall time", call("max", wall_time_so_far(THIS_RUN)), None),
        Number("Of which uploads", THIS_RUN.of_run("upload_seconds"), None),
        Number("Work", THIS_RUN.job_total("work_seconds", by="run"), None),
        Number("CPU", THIS_RUN.job_total("cpu_seconds", by="run"), None),
    ]
    about = About(
        "$run",
        "Work and CPU are sums over jobs, every attempt included. A running run shows its time so far.",
        "Choose a run above.",
    )
    return notices.strip(about, figures)


def _explanation() -> Panel:
    about = About(
        "In short",
        "The answers of `datapilot explain`: why the run failed, what it wasted, and what bounded its wall time.",
        f"Only the {MOST_RUNS} runs that ended last have this here. `datapilot explain` has it for any run.",
    )
    running = labelled(call("group", THIS_RUN.of_run("info", 'status="running"')), "question", "Still running")
    advice = "Its answers come here once it has ended. Until then, its page on the exporter has them."
    said = either(
        call("max by (line, question, answer)", THIS_RUN.of_run("explanation_info")),
        labelled(running, "answer", advice),
    )
    built = table(about, ("question", "answer"), [Column(None, said)], height=8, width=19, order=("line",))
    return built.options({"showHeader": False, "cellHeight": "sm"}).override_by_name(
        "question", properties({"custom.width": 130})
    )


def _use_and_progress() -> Panel:
    def end(title: str, name: str) -> Number:
        return Number(title, f"1000 * {THIS_RUN.of_run(f'{name}_end_timestamp_seconds')}", "time:MM-DD HH:mm")

    figures = [
        Number("CPU efficiency", THIS_RUN.of_run("cpu_efficiency_ratio"), "percentunit"),
        Number("Memory efficiency", THIS_RUN.of_run("memory_efficiency_ratio"), "percentunit"),
        Number("Progress", THIS_RUN.of_run("progress_ratio"), "percentunit"),
        *(end("Expected end", "expected"), end("Earliest", "earliest"), end("Latest", "latest")),
    ]
    about = About(
        "Efficiency and progress",
        "Used over requested. A running run's progress and end are estimated from earlier runs like it.",
        "It needs requests, or earlier runs.",
    )
    return panels.numbers(about, figures, width=5, height=8, listed=True)


def _summary() -> Panel:
    def jobs(title: str, statuses: str) -> Column:
        return Column(title, THIS_RUN.total("datapilot_run_jobs", f'status=~"{statuses}"'), width=75)

    columns = [
        moment("Started", THIS_RUN.total("datapilot_run_start_timestamp_seconds")),
        jobs("Done", "completed|cached"),
        jobs("Running", "running"),
        jobs("Waiting", "pending"),
        jobs("Failed", "failed|lost"),
        Column("Retried", THIS_RUN.total("datapilot_run_retried_jobs"), width=75),
        *(Column(title, query, unit, 95, optional=True) for title, query, unit in _ENERGY),
        Column(None, THIS_RUN.of_run("info")),
    ]
    about = About("Labels and jobs", "Where and when it ran, and its jobs by status. Every attempt counts.")
    return table(about, (*GROUP_LABELS, "status", "compared"), columns, height=4, order=())


def _steps() -> Panel:
    about = About(
        "Slowest steps",
        "Sums over each step's jobs, and the maximum for memory. In a folded run, all steps that are not kept"
        " appear as (other).",
    )
    work, *others = _measure_columns(lambda name: THIS_RUN.job_total(name, by="step"), _JOB_COLUMNS)
    gauge = {
        "custom.cellOptions": {"type": "gauge", "mode": "basic", "valueDisplayMode": "text"},
        "color": panels.fixed_colour("blue"),
    }
    built = table(about, ("step",), [work._replace(width=260), *others], height=9, order=(-1,))
    # Two workflows can hold steps of one name.
    built.override_by_name("step", properties(replaced("^(?:.*:)?([^:]+):([^:]+)$", "$2 ($1)")))
    return built.override_by_name("Value #A", properties({**gauge, "min": 0, "fieldMinMax": True}))


def _jobs() -> Panel:
    def values(name: str) -> str:
        single = THIS_RUN.select(BY_COLUMN[name].metric(), r"attempt!~`\((all|ended)\)`")
        return call("max by (job, attempt)", with_job_name(single))

    labels = ("job", "attempt", "status", "exit_code", "node")
    rows = call(f"max by ({', '.join(labels)})", with_job_name(THIS_RUN.select("datapilot_job_info")))
    about = About("Jobs", f"One row per attempt, the longest first. {FOLDED}", FOLDED)
    return table(about, labels, [*_measure_columns(values, _JOB_COLUMNS), Column(None, rows)], height=12, order=(-1,))


def _daemons() -> Panel:
    daemon = "node, pid, started"

    def values(name: str) -> str:
        return THIS_RUN.total(BY_COLUMN[name].metric("rclone"), combine="max", by=daemon)

    rows = THIS_RUN.total("datapilot_rclone_info", combine="max", by=f"{daemon}, mount_point, shared")
    names = tuple(measure.column for measure in DAEMON_MEASURES if not measure.column.endswith("syscalls"))
    about = About(
        "Rclone daemons", "What each daemon did during the run. A folded run has one row.", "It needs an Rclone mount."
    )
    columns = [*_measure_columns(values, names), Column(None, rows)]
    return table(about, ("node", "pid", "mount_point", "shared"), columns, height=5, order=(-1,))


def _menus() -> list[variables.Variable]:
    running = LATEST.of_run("info", 'status="running"')
    latest_first = (
        f"1e10 * {running} or on (run) {LATEST.of_run('start_timestamp_seconds')} or on (run) {LATEST.of_run('info')}"
    )
    # An option needs a value even where no `site` label is set.
    sites = rewritten(filtered_by("run", "instance").of_run("info"), "site", "site", "", "(none)")
    return [
        variables.one_of("run", "Run", f"sort_desc(max by (run) ({latest_first}))"),
        variables.options("instance", "Exporter", filtered_by("run").of_run("info")),
        variables.options("site", "Site", sites),
    ]


def dashboard() -> models.Dashboard:
    frame = layout.frame(
        "run", "One run: its timeline, steps, jobs and Rclone daemons.", [*_menus(), *timeline.own_time()]
    )
    doubts = checks.findings("Checks", (*PEER_CHECKS, *DISK_CHECKS), THIS_RUN, str, 5)
    bands = [
        Band("Use over the run's time", timeline.use()),
        Band("Steps and jobs", [_steps(), _jobs()]),
        Band("Rclone", [_daemons(), checks.amplification(THIS_RUN, str, 4)]),
        Band("Worth a second look", [checks.caveats(THIS_RUN, str, 5), doubts]),
    ]
    return layout.filled(
        frame.refresh("30s"), [*_strip(), _summary(), _explanation(), _use_and_progress(), *timeline.timelines()], bands
    )
