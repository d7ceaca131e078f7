"""The section catalogue as PromQL: each run's value of each figure."""

from datapilot.model.measures import BY_COLUMN
from datapilot.report.sections import Figure, Section
from grafana.generator.promql import RUN_AND_GROUP, Scope, either, without
from grafana.generator.scrape import LATEST
from grafana.generator.variables import matching

WALL_TIME = Section(
    "wall",
    "main",
    "Wall Time",
    "jobs",
    "A resumed run is left out, because its wall time leaves out its cached jobs.",
    "It needs runs with a start and an end.",
    (Figure("wall_seconds", "Wall time", "seconds", "From the run's start to its end, uploads included."),),
)
_COUNTED = {
    "job_status": Figure("jobs", "Jobs", "count", "Jobs with the statuses chosen under Status."),
    "job_attempts": Figure("retried_jobs", "Retried jobs", "count", "Jobs that took the Attempts chosen above."),
}


def figures_of(section: Section) -> tuple[Figure, ...]:
    return section.figures or (_COUNTED[section.source],)


def is_about_files(section: Section) -> bool:
    """Files belong to the pipeline, wherever it ran, so these sections compare roles and pool the providers."""
    return section.source in ("file_sizes", "file_counts")


def metric_of(section: Section, figure: Figure) -> str:
    if is_about_files(section):
        return "datapilot_run_file_size_bytes" if section.source == "file_sizes" else "datapilot_run_files"
    of_rclone = section.source == "rclone"
    if figure.key in BY_COLUMN:
        return BY_COLUMN[figure.key].metric("rclone" if of_rclone else "job")
    return f"datapilot_run_{'rclone_' if of_rclone else ''}{figure.key}"


def run_values(scope: Scope, section: Section, metric: str) -> str:
    match section.source:
        case "jobs" if section is WALL_TIME:
            return without(scope.total(metric), LATEST.of_run("caveat_info", 'reason="resumed"'))
        case "jobs":
            (combine,) = {BY_COLUMN[figure.key].combine for figure in section.figures if not figure.difference}
            return scope.total(metric, combine=combine)
        case "kept_steps":
            return _narrowed(scope, matching("step", "(.*:)?{}")).total(metric)
        case "rclone":
            return scope.daemon_total(metric)
        case "file_sizes" | "file_counts":
            roles = "|".join(figure.key for figure in section.figures)
            return _narrowed(scope, f'role=~"{roles}"').total(metric, by=f"{RUN_AND_GROUP}, role")
        case "job_status":
            return _counts(scope, metric, "status")
        case "job_attempts":
            uncounted = LATEST.of_run("caveat_info", 'reason="retries_uncounted"')
            return without(_counts(scope, metric, "attempts"), uncounted)


def _narrowed(scope: Scope, matcher: str) -> Scope:
    return scope._replace(matchers=(matcher, *scope.matchers))


def _counts(scope: Scope, metric: str, label: str) -> str:
    # A run without such jobs had zero of them. Leaving it out would overstate the mean.
    return either(_narrowed(scope, matching(label)).total(metric), f"0 * {scope.total('datapilot_run_info')}")
