"""The menus that choose runs on the three dashboards of the report, and the runs that they choose."""

from datapilot.metrics.series import ALL_ATTEMPTS
from datapilot.model.labels import GROUP_LABELS
from datapilot.store.steps import OTHER_STEPS
from grafana.generator import variables
from grafana.generator.promql import Scope, among, call, either, labelled, rewritten, without
from grafana.generator.scrape import LATEST
from grafana.generator.variables import Facet, Variable, matching

SWITCH = 'compared=~"$compared"'
OUT_OF_RANGE = f"abs({LATEST.of_run('start_timestamp_seconds')} * 2000 - $__from - $__to) > $__to - $__from"
"""Further from the range's middle than its ends are. This reads the series once; a run with no start is never out."""


def filtered_by(*labels: str) -> Scope:
    return LATEST._replace(matchers=tuple(map(matching, labels)))


FILTERED = filtered_by(*GROUP_LABELS)


def within(facet: Facet) -> Scope:
    # Last, because it is empty where there is no facet, and only a trailing comma is allowed.
    return LATEST._replace(matchers=(matching("compute"), matching("storage"), facet.matcher))


def in_range(values: str) -> str:
    return without(values, OUT_OF_RANGE)


def chosen(values: str) -> str:
    """Of the runs that the means take."""
    return in_range(among(values, LATEST.of_run("info", SWITCH)))


def menus() -> list[Variable]:
    def runs(*labels: str) -> str:
        return filtered_by(*labels).of_run("info", SWITCH)

    return [
        variables.choice(
            "compared",
            "Runs",
            "Compared runs are those that succeeded, with no job counted twice.",
            {"Compared": "true", "All runs": "true|false"},
        ),
        # No series has a label called `nothing`, so grouping by it changes nothing.
        variables.choice(
            "by", "Group by", "Which runs share a mean.", {"Compute and storage": "storage", "Compute": "nothing"}
        ),
        variables.any_of("pipeline", "Pipeline", runs()),
        variables.any_of("compute", "Compute", runs("pipeline")),
        variables.any_of("storage", "Storage", runs("pipeline")),
        variables.any_of("samples", "Samples", runs("pipeline", "compute", "storage")),
    ]


def step_menu() -> Variable:
    """Steps whose sums are known for every run: folding has merged any other into one."""

    def short_names(series: str) -> str:
        return call("group by (name)", rewritten(series, "name", "step", "(?:.*:)?(.*)"))

    def steps(metric: str, *matchers: str) -> str:
        return filtered_by("pipeline").total(metric, *matchers, combine="group", by="pipeline, step")

    folded = steps("datapilot_job_work_seconds", f'attempt="{ALL_ATTEMPTS}"')
    kept = steps("datapilot_job_work_seconds", f'attempt="{ALL_ATTEMPTS}"', f'step!="{OTHER_STEPS}"')
    single = steps("datapilot_job_info")
    merged_away = short_names(f"{single} and on (pipeline) {folded}")
    # Grafana starts on the first option, so STAR's step is counted twice.
    star = labelled(short_names(steps("datapilot_job_work_seconds", 'step=~"(.*:)?STAR_ALIGN[^:]*"')), "again", "1")
    found = call("count by (name)", either(short_names(kept), short_names(single), star))
    whole = rewritten(f"{found} unless ({merged_away} unless {short_names(kept)})", "step", "name", "(.*)")
    return variables.one_of("step", "Step", call("sort_desc", call("sum by (step)", whole)))
