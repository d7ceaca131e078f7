"""The dashboard of one run."""

from collections.abc import Callable

from grafana_foundation_sdk.builders.dashboard import Panel
from grafana_foundation_sdk.models import dashboard as models

from datapilot.model.labels import RUN_LABELS
from datapilot.model.measures import BY_COLUMN, DAEMON_MEASURES
from grafana.generator import checks, layout, notices, panels, variables
from grafana.generator.home import run_columns, with_job_name
from grafana.generator.layout import Band
from grafana.generator.panels import UNITS, About, properties
from grafana.generator.promql import RUN, Scope, among
from grafana.generator.tables import HIDDEN, Column, run_table, table
from grafana.generator.variables import LATEST, matching

_THIS_RUN = LATEST._replace(matchers=(matching("run"), matching("instance"), matching("site", "{}|")))
_OVER_TIME = Scope(_THIS_RUN.matchers)
_FOLDED = "Prometheus holds only sums for an older run. The exporter's page for the run lists everything."
_NOT_LIVE = "The run was not being measured in this time range. An imported run has totals only."
_JOB_COLUMNS = ("work_seconds", "pending_seconds", "cpu_seconds", "peak_resident_memory_bytes", "read_bytes")


def _measure_columns(values: Callable[[str], str], names: tuple[str, ...]) -> list[Column]:
    return [Column(BY_COLUMN[name].title, values(name), UNITS[BY_COLUMN[name].unit]) for name in names]


def _detail_table(about: About, labels: tuple[str, ...], columns: list[Column], by: str, height: int) -> Panel:
    built = table(about, labels, columns, height=height, highest_first=by)
    # The run's own labels stay in the rows, so that two runs could never merge into one.
    return built.override_by_regexp(f"^({RUN.replace(', ', '|')})$", properties(HIDDEN))


def _summary() -> Panel:
    runs = _THIS_RUN.runs()
    about = About("$run", "Work and CPU are sums over jobs, every attempt included.", "Choose a run above.")
    columns = [Column(None, _THIS_RUN.runs(keeping="status, compared")), *run_columns(_THIS_RUN, runs)]
    return run_table(about, columns, labels=(*RUN_LABELS, "status", "compared"), height=4)


def _steps() -> Panel:
    about = About(
        "Slowest steps",
        "Sums over each step's jobs, and the maximum for memory. In a folded run, all steps that are not kept"
        " appear as (other).",
        "The run has no measured jobs yet.",
    )
    names = (*_JOB_COLUMNS, "written_bytes")
    columns = _measure_columns(lambda name: _THIS_RUN.job_total(name, by=f"{RUN}, step"), names)
    gauge = {"custom.cellOptions": {"type": "gauge", "mode": "basic"}, "color": panels.fixed_colour("blue")}
    return (
        _detail_table(about, ("step",), columns, "Work", 9)
        .override_by_name("Value #A", properties({**gauge, "min": 0, "fieldMinMax": True}))
        .override_by_name("step", properties({"custom.minWidth": 420}))
    )


def _jobs() -> Panel:
    job = f"{RUN}, job, attempt"

    def values(name: str) -> str:
        return with_job_name(_THIS_RUN.select(BY_COLUMN[name].metric(), r"attempt!~`\((all|ended)\)`"), job)

    labels = ("job", "attempt", "status", "exit_code", "node")
    rows = with_job_name(_THIS_RUN.select("datapilot_job_info"), f"{job}, status, exit_code, node")
    columns = [Column(None, rows), *_measure_columns(values, (*_JOB_COLUMNS, "written_bytes"))]
    about = About("Jobs", f"One row per attempt, the longest first. {_FOLDED}", f"No single jobs. {_FOLDED}")
    return _detail_table(about, labels, columns, "Work", 12).override_by_name(
        "job", properties({"custom.minWidth": 420})
    )


def _daemons() -> Panel:
    labels = ("node", "pid", "started")
    daemon = ", ".join((RUN, *labels))

    def values(name: str) -> str:
        return f"max by ({daemon}) ({_THIS_RUN.select(BY_COLUMN[name].metric('rclone'))})"

    rows = f"max by ({daemon}, mount_point, shared) ({_THIS_RUN.select('datapilot_rclone_info')})"
    names = tuple(measure.column for measure in DAEMON_MEASURES if not measure.column.endswith("syscalls"))
    about = About(
        "Rclone daemons",
        f"What each daemon did during the run. Started is in Unix seconds. {_FOLDED}",
        "No Rclone daemon was measured for this run.",
    )
    columns = [Column(None, rows), *_measure_columns(values, names)]
    return _detail_table(about, (*labels, "mount_point", "shared"), columns, "All reads", 6)


def _per_second(total: Callable[[Scope, str], str], column: str) -> str:
    """From the run's total, because rate() on each job would miss those that lived for one scrape."""
    now, before = total(_OVER_TIME, column), total(_OVER_TIME._replace(pin=" offset 1m"), column)
    # The last minute of a run ends after it does.
    was_running = _OVER_TIME._replace(pin=" offset 1m").select("datapilot_run_info", 'status="running"')
    return among(f"({now} - {before}) / 60", was_running)


def _live() -> list[Panel]:
    running = _OVER_TIME.select("datapilot_job_info", 'status="running"')
    resident = _OVER_TIME.select("datapilot_job_resident_memory_bytes")
    memory = f"sum by ({RUN}) ({resident} and on ({RUN}, job, exported_job, attempt) {running})"
    io = [
        (name, _per_second(total, column))
        for name, total, column in (
            ("Job reads", Scope.job_total, "read_bytes"),
            ("Job writes", Scope.job_total, "written_bytes"),
            ("Rclone reads", Scope.rclone_total, "read_bytes"),
            ("Rclone writes", Scope.rclone_total, "written_bytes"),
        )
    ]
    minute = "over the minute before each point. Jobs that are reported only when they end count at that moment."
    cpu = [("Cores", _per_second(Scope.job_total, "cpu_seconds"))]
    return [
        panels.lines(About("CPU", f"Cores in use, {minute}", _NOT_LIVE), "short", cpu, width=8),
        panels.lines(
            About("Memory", "Resident memory, summed over the running jobs.", _NOT_LIVE),
            "bytes",
            [("Real memory", memory)],
            width=8,
        ),
        panels.lines(About("IO", f"All reads and writes per second, {minute}", _NOT_LIVE), "binBps", io, width=8),
    ]


def dashboard() -> models.Dashboard:
    named = LATEST.select("datapilot_run_info", matching("run"))
    on_instance = LATEST.select("datapilot_run_info", matching("run"), matching("instance"))
    frame = layout.frame(
        "run",
        "One run: its steps, jobs, live use and Rclone daemons.",
        [
            variables.options("run", "Run", LATEST.select("datapilot_run_info")),
            variables.options("instance", "Exporter", named),
            variables.options("site", "Site", variables.with_site(on_instance)),
        ],
    )
    runs = _THIS_RUN.runs()
    bands = [
        Band("Live use", _live()),
        Band("Jobs", [_jobs(), checks.caveats(_THIS_RUN, runs)]),
        Band("Rclone", [_daemons(), checks.amplification(_THIS_RUN, runs)]),
    ]
    top = [*notices.strip(notices.SETUP), _summary(), _steps()]
    return layout.filled(frame.time("now-6h", "now").refresh("30s"), top, bands)
