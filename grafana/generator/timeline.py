"""One run over its own time, wherever the time picker stands: when its jobs ran, and what they used."""

from collections.abc import Callable, Mapping

from grafana_foundation_sdk.builders.dashboard import Panel

from datapilot.model.measures import BY_COLUMN
from grafana.generator import panels, variables
from grafana.generator.panels import About, properties
from grafana.generator.promql import RUN, Scope, among, call, either, grouped, lines, with_job_name
from grafana.generator.scrape import LATEST, SCRAPED
from grafana.generator.tables import SHORT_NAME
from grafana.generator.variables import Variable, matching

THIS_RUN = LATEST._replace(matchers=(matching("run"), matching("instance"), matching("site", "{}|")))
FOLDED = "Prometheus holds only sums for an older run. The exporter's page for the run lists every job."
JOBS_NAMED = 20
_POINTS, _LONGEST_SECONDS = 50, 30 * 86400
_OVER_TIME = Scope(THIS_RUN.matchers)
_RUN_START = THIS_RUN.of_run("start_timestamp_seconds")


def _of_jobs(name: str) -> str:
    return THIS_RUN.select(BY_COLUMN[name].metric() if name in BY_COLUMN else f"datapilot_job_{name}")


def _in_subquery(name: str) -> str:
    """There, VictoriaMetrics would look back by one step only."""
    return f"last_over_time({_of_jobs(name).replace(LATEST.pin, f'[5m]{LATEST.pin}')})"


def _start_and_end(select: Callable[[str], str]) -> tuple[str, str]:
    """A running job has got as far as its Work says."""
    start = select("start_timestamp_seconds")
    return start, either(select("end_timestamp_seconds"), f"{start}\n+ {select('work_seconds')}")


def own_time() -> list[Variable]:
    end = f"(max({THIS_RUN.of_run('end_timestamp_seconds')}) or max(timestamp({SCRAPED})))"
    length = f"ceil(clamp({end} - max({_RUN_START}), 0, {_LONGEST_SECONDS})) + 3 or vector(60)"
    return [
        variables.number(
            "run_age",
            "Milliseconds from the run's end to that of the time range. An offset of 0 is refused.",
            f"floor(time() - {end}) * 1000 - 999 or vector(1)",
            1,
        ),
        variables.number("run_seconds", "How long the run lasted, with a margin.", length, 60),
        variables.number(
            "run_step", "Milliseconds between two points.", f"vector($run_seconds * {1000 // _POINTS})", 600
        ),
    ]


def _timeline(about: About, width: int, limit: int | None) -> Panel:
    def per_job(values: str) -> str:
        return call("max by (job, attempt)", with_job_name(values))

    start, end = _start_and_end(_of_jobs)
    took = grouped(f"{end} - {start}")
    began, queued = f"scalar({_RUN_START})", f"{start}\n- {_of_jobs('pending_seconds')}"
    # A wait from before the run began is cut off, or it would push the rest of its bar to the right.
    waited = f"{start}\n- {call('clamp_min', queued, began)}"
    submitted = call("clamp_min", either(queued, start), began)
    failed = "on (job, exported_job, attempt) " + THIS_RUN.select("datapilot_job_info", 'status=~"failed|lost|aborted"')
    parts = {
        "Since the run began": (f"{submitted} - {began}", "transparent"),
        "Waiting": (waited, panels.GREY),
        "On its node": (f"{took}\nunless {failed}", "blue"),
        "Failed": (f"{took}\nand {failed}", "red"),
    }
    queries = [*(expression for expression, _ in parts.values()), *([took] if limit else [])]
    fields = [panels.value_field(index, len(queries)) for index in range(len(queries))]
    steps = [panels.transformation("merge")]
    if limit:
        steps += [panels.sort_by(fields[-1], descending=True), panels.transformation("limit", limitField=limit)]
    steps += [panels.sort_by(fields[0]), panels.keep("job", *fields[: len(parts)])]
    built = panels.stacked_bars(
        about, "s", height=11, width=width, xField="job", barWidth=0.75 if limit else 1, xTickLabelMaxLength=30
    )
    built.targets([*panels.instant(*map(per_job, queries))]).transformations(steps)
    for field, (name, (_, colour)) in zip(fields, parts.items(), strict=False):
        # Opacity would turn a transparent fill black.
        unseen = {"custom.fillOpacity": 0, **panels.hidden_from("legend")} if colour == "transparent" else {}
        built.override_by_name(field, properties({"displayName": name, "color": panels.fixed_colour(colour), **unseen}))
    axis = {} if limit else {"custom.axisPlacement": "hidden"}
    return built.override_by_name("job", properties({"unit": "string", **SHORT_NAME, **axis}))


def timelines() -> list[Panel]:
    reading = "from its submission to its end, in the time since the run began. Cached jobs are left out."
    needs = f"It needs the start of each job. {FOLDED}"
    return [
        _timeline(
            About("Timeline of all jobs", f"One line for each job, {reading} Point at one for its name.", needs),
            10,
            None,
        ),
        _timeline(About(f"The {JOBS_NAMED} longest jobs", f"One bar for each job, {reading}", needs), 14, JOBS_NAMED),
    ]


def _while_running(column: str, *, per_second: bool = True) -> str:
    """The sum over the jobs that were on a node at each point. Inside a subquery, time() is that point's."""
    values, (start, end) = _in_subquery(column), _start_and_end(_in_subquery)
    spread = [f"/ {grouped(f'{end} - {start} > 0')}"] if per_second else []
    running = call("sum", lines(values, *spread, f"and {start} <= time()", f"and {end} > time()"))
    return lines(running, f"or 0 * {call('group', lines(values, f'and {start}'))}")


def _measured(total: Callable[[Scope], str]) -> str:
    """From the run's total, because rate() on each job would miss those that lived for one scrape."""
    earlier = _OVER_TIME._replace(pin=" offset 1m")
    return among(
        f"{grouped(lines(total(_OVER_TIME), f'- {total(earlier)}'))} / 60", earlier.of_run("info", 'status="running"')
    )


def _use(about: About, unit: str, series: Mapping[str, str]) -> Panel:
    during = {
        name: f"{grouped(values)}[${{run_seconds}}s:${{run_step}}ms] offset ${{run_age}}ms"
        for name, values in series.items()
    }
    built = panels.xy_chart(about, unit, "lines", height=8, width=8, color={"mode": "palette-classic"})
    return built.targets([*panels.named(during)])


def use() -> list[Panel]:
    def of_jobs(column: str) -> str:
        return _measured(lambda scope: scope.job_total(column, by=RUN))

    def of_rclone(column: str) -> str:
        return _measured(lambda scope: scope.rclone_total(column, RUN))

    running = _OVER_TIME.select("datapilot_job_info", 'status="running"')
    resident = lines(
        _OVER_TIME.select("datapilot_job_resident_memory_bytes"), f"and on (job, exported_job, attempt) {running}"
    )
    live = "Live figures exist where Prometheus watched the run, and cover the minute before each point."
    averaged = f"Averaged figures spread each job's total evenly over its time, so imported runs have them too. {live}"
    io = {
        "Averaged reads": _while_running("read_bytes"),
        "Averaged writes": _while_running("written_bytes"),
        "Live reads": of_jobs("read_bytes"),
        "Live writes": of_jobs("written_bytes"),
        "Rclone reads": of_rclone("read_bytes"),
        "Rclone writes": of_rclone("written_bytes"),
    }
    peaks = _while_running("peak_resident_memory_bytes", per_second=False)
    memory = {"Sum of peaks": peaks, "Live": call("sum", resident)}
    return [
        _use(
            About("CPU cores in use", averaged),
            "short",
            {"Averaged": _while_running("cpu_seconds"), "Live": of_jobs("cpu_seconds")},
        ),
        _use(
            About(
                "Memory",
                "Resident memory of the running jobs: the sum of their peaks, and live where Prometheus watched.",
            ),
            "bytes",
            memory,
        ),
        _use(About("IO per second", averaged), "binBps", io),
    ]
