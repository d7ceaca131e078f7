"""The views of one figure: means as bars, the exact figures, and one point per run."""

from grafana_foundation_sdk.builders.dashboard import Panel

from datapilot.report.sections import Figure, Section
from grafana.generator import panels
from grafana.generator.figures import run_values
from grafana.generator.panels import UNITS, About, properties
from grafana.generator.promql import RUN, among, count, joined, labelled, mean, rewritten, standard_error
from grafana.generator.tables import Column, table
from grafana.generator.variables import CHOSEN, FILTERED, with_site

BY_PROVIDER = "pipeline, samples, compute, $by"
BY_PIPELINE = "pipeline, samples"
ERROR = "Standard error"
SEPARATOR = "\N{NO-BREAK SPACE}/\N{NO-BREAK SPACE}"
"""No label can hold a no-break space, so two providers never get one name."""
_EXACT_UNITS = {"seconds": "s", "bytes": "bytes", "count": "count"}
_STATISTICS = "The standard error is the sample standard deviation over the root of n. A single run has none."


def named_by_provider(values: str) -> str:
    """Add the label `provider`: the compute label, and the storage label if runs are grouped by it."""
    both = joined(values, "provider", SEPARATOR, "compute", "$by")
    return rewritten(both, "provider", "provider", f"(.*){SEPARATOR}")


def per_sample_count(panel: Panel) -> Panel:
    return panel.repeat("samples").repeat_direction("h").max_per_row(6)


class Views:
    """The panels of one figure, for the pipeline of the row that holds them."""

    def __init__(self, section: Section, figure: Figure) -> None:
        self._section, self._figure = section, figure
        self._values = among(run_values(FILTERED, section, figure), CHOSEN)
        # Files belong to the pipeline, wherever it ran.
        self._pooled = section.source in ("file_sizes", "file_counts")
        self._by = BY_PIPELINE if self._pooled else BY_PROVIDER
        self._size_name = f"{figure.size_line} size".capitalize()

    def panels(self) -> list[Panel]:
        return [per_sample_count(self._bars()), self._exact(), per_sample_count(self._points())]

    def _about(self, view: str, reading: str, when_empty: str = "") -> About:
        return About(
            f"{self._figure.title}: {view}",
            f"{self._figure.meaning} {self._section.run_value}\n\n{reading}",
            when_empty or "No chosen run has this figure at this sample count. The table says more.",
        )

    def _named(self, statistic: str) -> str:
        return labelled(statistic, provider="All providers") if self._pooled else named_by_provider(statistic)

    def _sizes(self, role: str) -> str:
        return among(FILTERED.file_size(role), self._values)

    def _bars(self) -> Panel:
        means = rewritten(self._named(mean(self._values, self._by)), "series", "provider", "(.*)")
        errors = self._named(standard_error(self._values, self._by))
        layers = [labelled(means, layer="1"), labelled(errors, series=ERROR, layer="3")]
        reading = f"The bar is the mean over runs, and its grey cap is one standard error. {_STATISTICS}"
        if self._figure.difference:
            reading += " The cap of a negative mean starts at zero."
        if role := self._figure.size_line:
            size = mean(self._sizes(role), BY_PIPELINE)
            layers.append(labelled(size, provider=self._size_name, series=self._size_name, layer="2"))
            reading += f" A bar of its own gives the mean {role} size: what one transfer would move."
        about = self._about("mean + SE, $samples samples", reading)
        bars = panels.stacked_bars(about, UNITS[self._figure.unit], " or ".join(layers), "provider")
        if role:
            bars.override_by_name(self._size_name, properties({"color": panels.fixed_colour("text")}))
        return bars.override_by_name(ERROR, properties({"color": panels.fixed_colour("#8e8e8e")}))

    def _exact(self) -> Panel:
        unit, plain = UNITS[self._figure.unit], _EXACT_UNITS[self._figure.unit]

        def statistic(expression: str) -> str:
            return f"sum by (samples, provider) ({self._named(expression)})"

        means = statistic(mean(self._values, self._by))
        errors = statistic(standard_error(self._values, self._by))
        columns = [
            Column("Runs (n)", statistic(count(self._values, self._by))),
            Column("Mean", means, unit, 2),
            Column(ERROR, errors, unit, 2),
            Column(f"Mean ({plain})", means, "locale"),
            Column(f"{ERROR} ({plain})", errors, "locale"),
        ]
        about = self._about("exact figures", f"Over the n runs that have it. {_STATISTICS}", self._section.when_empty)
        return table(about, ("samples", "provider"), columns, height=7)

    def _points(self) -> Panel:
        starts = FILTERED.fact("start_timestamp_seconds")

        def keyed(values: str) -> str:
            return joined(values, "run_key", SEPARATOR, "site", "instance", "run")

        layers = [named_by_provider(among(self._values, starts))]
        reading = (
            "One point per run, at its start. Drag to zoom, or use Fit time to runs above. Click a point to open"
            " its run. A run with no start time counts in the means but has no point."
        )
        if role := self._figure.size_line:
            layers.append(labelled(among(self._sizes(role), starts), provider=self._size_name))
            reading += f" The dashed line is the run's {role} size: what one transfer would move."
        times = f"max by (run_key, run, instance, site) ({keyed(f'{starts} * 1000 and on ({RUN}) {self._values}')})"
        custom = {"drawStyle": "points", "showPoints": "always", "pointSize": 8, "axisSoftMin": 0}
        points = (
            panels.panel(
                "timeseries",
                self._about("each run, $samples samples", reading),
                UNITS[self._figure.unit],
                height=8,
                color=panels.COLOUR_BY_NAME,
                custom=custom,
                links=[panels.run_link()],
            )
            .targets([*panels.instant(keyed(" or ".join(layers)), with_site(times))])
            .transformations(
                [
                    panels.sort_by("provider"),
                    panels.matrix("run_key", "provider", "Value #A", only="A"),
                    panels.transformation(
                        "organize", excludeByName={"Time": True}, renameByName={"run_key\\provider": "run_key"}
                    ),
                    panels.transformation("joinByField", byField="run_key", mode="inner"),
                    panels.convert("Value #B", "time"),
                    panels.sort_by("Value #B"),
                ]
            )
            .options({"legend": panels.LEGEND, "tooltip": panels.TOOLTIP})
            # On an axis of twenty years, a month of runs would be one column of points.
            .time_from("${hours_of_runs}h")
            .hide_time_override(True)
            .override_by_field_type("string", properties({"unit": "string"}))
            .override_by_regexp(
                "^(run_key.*|instance|site)$",
                properties({"custom.hideFrom": {"tooltip": True, "legend": True, "viz": False}}),
            )
        )
        if role:
            line = {
                "color": panels.fixed_colour("text"),
                "custom.drawStyle": "line",
                "custom.lineStyle": {"fill": "dash", "dash": [10, 10]},
                "custom.spanNulls": True,
                "custom.pointSize": 3,
            }
            points.override_by_name(self._size_name, properties(line))
        return points
