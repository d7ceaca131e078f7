"""Dashboard variables, and the selections of runs that they make."""

from grafana_foundation_sdk.builders import dashboard as builders
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.common import DataSourceRef

from datapilot.metrics.series import ALL_ATTEMPTS
from datapilot.model.labels import GROUP_LABELS
from datapilot.store.steps import OTHER_STEPS
from grafana.generator.promql import RUN, Scope, among, rewritten

Variable = Builder[models.VariableModel]

DATASOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
SCRAPE_CLOCK = "datapilot_exporter_scrape_timestamp_seconds"
YEAR_2100 = 4102444800
HAS_BACKTICK = '".*`.*"'
NO_SITE = "(none)"


def matching(label: str, template: str = "{}") -> str:
    """Match a label against the variable of the same name.

    Grafana's default escaping leaves double quotes alone. In a raw string only a backtick is
    special, and `options` offers no value that holds one.
    """
    return f"{label}=~`{template.format(f'${{{label}:regex}}')}`"


LATEST = Scope(pin=" @ $asof")
"""Every run at the latest scrape, wherever the time picker stands."""
FILTERED = LATEST._replace(matchers=tuple(map(matching, GROUP_LABELS)))
_SWITCH = 'compared=~"$compared"'
_START = FILTERED.select("datapilot_run_start_timestamp_seconds")
OUT_OF_RANGE = f"(abs({_START} - (${{__from}} + ${{__to}}) / 2000) > (${{__to}} - ${{__from}}) / 2000)"
"""By the distance from the range's middle, which reads the series once. A run with no start is never out."""


def in_range(*matchers: str, keeping: str = "") -> str:
    return f"({FILTERED.runs(*matchers, keeping=keeping)} unless on ({RUN}) {OUT_OF_RANGE})"


CHOSEN = in_range(_SWITCH)
"""The runs that the means take."""


def with_site(values: str) -> str:
    """Links and options need a value even where no `site` label is set."""
    return rewritten(values, "site", "site", "", NO_SITE)


def _query(name: str, expression: str, pattern: str) -> builders.QueryVariable:
    return (
        builders.QueryVariable(name)
        .datasource(DATASOURCE)
        .query(f"query_result({expression})")
        .regex(pattern)
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .allow_custom_value(False)
    )


def _number(name: str, expression: str) -> Variable:
    variable = _query(name, expression, r"/\} (\d+) /").hide(models.VariableHide.HIDE_VARIABLE)
    # In a bookmark, the value would pin the page to an old scrape.
    variable.build().skip_url_sync = True
    return variable


def _one_of(label: str, title: str, expression: str) -> builders.QueryVariable:
    return _query(label, expression, rf'/^\{{{label}="([^`]*)"\}} /').label(title)


def options(label: str, title: str, series: str) -> builders.QueryVariable:
    """One of the values that these series have for the label."""
    numeric = label in ("samples", "attempts")
    order = models.VariableSort.NUMERICAL_ASC if numeric else models.VariableSort.NATURAL_ASC
    return _one_of(label, title, f"group by ({label}) ({series})").sort(order)


def any_of(label: str, title: str, series: str) -> Variable:
    everything = models.VariableOption(text="All", value="$__all")
    return options(label, title, series).multi(True).include_all(True).all_value(".*").current(everything)


def _choice(name: str, title: str, meaning: str, choices: dict[str, str]) -> Variable:
    listed = [models.VariableOption(text=text, value=value) for text, value in choices.items()]
    return (
        builders.CustomVariable(name)
        .label(title)
        .description(meaning)
        .values(", ".join(f"{text} : {value}" for text, value in choices.items()))
        .options(listed)
        .current(listed[0])
        .allow_custom_value(False)
    )


def common() -> list[Variable]:
    # The exporter's clock finds the day of the latest scrape, and Prometheus' own then finds the second.
    clock = f"ceil(max(last_over_time({SCRAPE_CLOCK}[100y] @ {YEAR_2100}))) + 86400 or vector({YEAR_2100})"
    sampled = f"max(max_over_time(timestamp({SCRAPE_CLOCK})[2d:1m] @ $search_until))"
    return [
        builders.DatasourceVariable("datasource").label("Data source").type("prometheus"),
        _number("search_until", clock),
        _number("asof", f"ceil({sampled}) or vector($search_until - 86400)"),
    ]


def comparison() -> list[Variable]:
    starts = among(_START, FILTERED.runs(_SWITCH))
    margin = f"((max({starts}) - min({starts})) / 20 + 60)"
    of_pipelines = LATEST._replace(matchers=(matching("pipeline"),))
    placed = LATEST._replace(matchers=tuple(map(matching, ("pipeline", "compute", "storage"))))
    return [
        _choice(
            "compared",
            "Runs",
            "Compared runs are those that succeeded, with no job counted twice.",
            {"Compared": "true", "All runs": "true|false"},
        ),
        # No series has a label called `nothing`, so grouping by it changes nothing.
        _choice("by", "Group by", "Which runs share a mean.", {"Compute and storage": "storage", "Compute": "nothing"}),
        any_of("pipeline", "Pipeline", LATEST.runs(_SWITCH)),
        any_of("compute", "Compute", of_pipelines.runs(_SWITCH)),
        any_of("storage", "Storage", of_pipelines.runs(_SWITCH)),
        any_of("samples", "Samples", placed.runs(_SWITCH)),
        _number("first_run", f"floor(min({starts}) - {margin}) * 1000 or vector(${{__from}})"),
        _number("last_run", f"ceil(max({starts}) + {margin}) * 1000 or vector(${{__to}})"),
        _number("hours_of_runs", _hours_of_runs(f"{starts} unless on ({RUN}) {OUT_OF_RANGE}")),
    ]


def _hours_of_runs(starts: str) -> str:
    """How far back the points reach. Empty unless the range is longer and ends now: Grafana then ignores it."""
    # A day to spare, since a panel counts back from the moment at which it is scrolled into view.
    hours = f"ceil((time() - min({starts})) * 1.05 / 3600 + 24)"
    return f"{hours} < (${{__to}} - ${{__from}}) / 3600000 and abs(vector(time() - $asof)) < 600"


def kept_step() -> Variable:
    """Steps whose sums are known for every run: folding has merged any other into one."""

    def short_names(series: str) -> str:
        # The copy keeps two steps of one short name apart until they are grouped.
        steps = rewritten(f"group by (step) ({series})", "whole_name", "step", "(.*)")
        return f"group by (step) ({rewritten(steps, 'step', 'step', '.*:(.*)')})"

    def folded(*matchers: str) -> str:
        return FILTERED.select("datapilot_job_work_seconds", f'attempt="{ALL_ATTEMPTS}"', *matchers)

    single = f"group by (pipeline, step) ({FILTERED.select('datapilot_job_info')})"
    merged_away = short_names(f"{single} and on (pipeline) {folded()}")
    kept = short_names(folded(f'step!="{OTHER_STEPS}"'))
    whole = f"({kept} or {short_names(single)} unless {merged_away})"
    star = short_names(FILTERED.select("datapilot_job_work_seconds", 'step=~"(.*:)?STAR_ALIGN[^:]*"'))
    # Grafana starts on the first option.
    return _one_of("step", "Step", f"sort_desc(({star} * 2 and {whole}) or {whole})")
