"""The section catalogue as PromQL: each run's value of each figure."""

from datapilot.report.sections import Figure, Section
from grafana.generator.promql import Scope
from grafana.generator.variables import matching

_COUNTED = {
    "job_status": Figure("jobs", "Jobs", "count", "Jobs with the statuses chosen under Status."),
    "job_attempts": Figure("retried_jobs", "Retried jobs", "count", "Jobs that took the Attempts chosen above."),
}


def figures_of(section: Section) -> tuple[Figure, ...]:
    return section.figures or (_COUNTED[section.source],)


def run_values(scope: Scope, section: Section, figure: Figure) -> str:
    if figure.difference:
        whole, part = (_total(scope, section, column) for column in figure.difference)
        return f"({whole} - {part})"
    return _total(scope, section, figure.key)


def _total(scope: Scope, section: Section, key: str) -> str:
    match section.source:
        case "jobs":
            return scope.job_total(key)
        case "kept_steps":
            return scope.job_total(key, matching("step", "(.*:)?{}"))
        case "rclone":
            return scope.rclone_total(key)
        case "file_sizes":
            return scope.file_size(key)
        case "file_counts":
            return scope.fact("files", f'role="{key}"')
        # A run without such jobs had zero of them. Leaving it out would overstate the mean.
        case "job_status":
            return f"({scope.fact(key, matching('status'))} or {scope.runs()} * 0)"
        case "job_attempts":
            counts = f"({scope.fact(key, matching('attempts'))} or {scope.runs()} * 0)"
            return f"({counts} unless {scope.with_caveat('retries_uncounted')})"
