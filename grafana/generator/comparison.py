"""One section of the report: bars and points of a chosen figure, then its exact values, then the means of all."""

from grafana_foundation_sdk.builders.dashboard import Panel

from datapilot.model.labels import GROUP_LABELS
from datapilot.report.sections import Section
from grafana.generator import charts, variables
from grafana.generator.figures import WALL_TIME, figures_of, is_about_files, metric_of, run_values
from grafana.generator.panels import UNITS, About
from grafana.generator.promql import RUN, Scope, among, count, grouped, labelled, lines, mean, rewritten, standard_error
from grafana.generator.scrape import LATEST
from grafana.generator.selection import FILTERED, chosen, within
from grafana.generator.tables import Column, table
from grafana.generator.variables import Facet, Variable

_STATISTICS = "The standard error is the sample standard deviation over the root of n. A single run has none."
_MENU_TITLES = {
    "time": "Time",
    "io": "IO",
    "rclone_io": "Rclone IO",
    "kept_step_time": "Step time",
    "io_operations": "Calls",
    "rclone_operations": "Rclone calls",
    "memory": "Memory",
    "context_switches": "Switches",
}
"""Any other section's menu is called as the section is."""
_NEEDS = {
    "rclone": "It needs a run on an Rclone mount, under `datapilot run`.",
    **dict.fromkeys(("file_sizes", "file_counts"), "It needs `datapilot run` with --inputs and --outputs."),
}


class Comparison:
    """The variables and panels of a section."""

    def __init__(self, section: Section) -> None:
        self.section, self._figures = section, figures_of(section)
        first, self._of_files = self._figures[0], is_about_files(section)
        self._has_menu = len(self._figures) > 1 and not self._of_files
        self._metric = f"${section.key}" if self._has_menu else metric_of(section, first)
        self._title = f"${{{section.key}:text}}" if self._has_menu else first.title
        if self._of_files:
            self._title = "File sizes" if section.source == "file_sizes" else "File counts"
        self._unit = UNITS[first.unit]
        self._by = "role" if self._of_files else "compute, $by"
        # Room for a dozen providers, or for three roles.
        self._height = 6 if self._of_files else 9
        self._scale = f"${section.key}_scale" if first.unit == "seconds" else "1"
        self._size_role = f"{section.key}_role" if any(figure.size_line for figure in self._figures) else None
        # A figure that counts jobs is zero where it has no series, which would make no chart worth having.
        present = FILTERED.select(self._metric) if section.source == "job_attempts" else self._totals(FILTERED)
        self.facet = Facet(f"{section.key}_facet", chosen(present))

    def _totals(self, scope: Scope) -> str:
        return run_values(scope, self.section, self._metric)

    def values(self, scope: Scope) -> str:
        """The chosen figure of each chosen run."""
        return chosen(self._totals(scope))

    def variables(self) -> list[Variable]:
        section, found = self.section, [self.facet.all()]
        if self._has_menu:
            metrics = {figure.title: metric_of(section, figure) for figure in self._figures}
            title = _MENU_TITLES.get(section.key, section.title)
            found.insert(0, variables.choice(section.key, title, f"What the charts of {section.title} show.", metrics))
        if self._scale != "1":
            found.append(variables.time_scale(self._scale[1:], self._totals(FILTERED)))
        if self._size_role:
            role = labelled("vector(1)", self._size_role, self._metric)
            for name in ("input", "output"):
                beside = "|".join(metric_of(section, one) for one in self._figures if one.size_line == name)
                role = rewritten(role, self._size_role, self._size_role, beside, name)
            found.append(variables.hidden_text(self._size_role, "The files whose size stands beside the figure.", role))
        return found

    def panels(self) -> list[Panel]:
        drawn = [charts.repeated(chart, self.facet) for chart in (self._bars(), self._points())]
        return [*drawn, self._exact(), *([self._overview()] if self._has_menu else [])]

    def _about(self, title: str, reading: str) -> About:
        meanings = "\n".join(f"- **{figure.title}**: {figure.meaning}" for figure in self._figures)
        text = (reading, self.section.run_value, meanings, f"Where the query finds nothing: {self.section.when_empty}")
        return About(title, "\n\n".join(text), _NEEDS.get(self.section.source, "The description says what it needs."))

    def _coloured(self, values: str) -> str:
        return values if self._of_files else charts.coloured(values)

    def _sizes(self) -> str:
        """Of the runs that have the figure."""
        sizes = LATEST.total("datapilot_run_file_size_bytes", f'role="${self._size_role}"', by=f"{RUN}, role")
        return among(sizes, grouped(self.values(within(self.facet))))

    def _bars(self) -> Panel:
        values = self.values(within(self.facet))
        means = self._coloured(mean(values, self._by))
        reading = f"Each bar is the mean over runs, and its grey cap is one standard error. {_STATISTICS}"
        if any(figure.difference for figure in self._figures):
            reading += " The cap of a negative mean starts at zero."
        if self._size_role:
            means = lines(means, f"or {mean(self._sizes(), 'role')}")
            reading += " A bar of its own gives the mean input or output size: what one transfer would move."
        about = self._about(f"{self._title} + SE: {self.facet.title}", reading)
        return charts.bars(
            about, self._unit, means, standard_error(values, self._by), scale=self._scale, height=self._height
        )

    def _points(self) -> Panel:
        scope = within(self.facet)
        kept = f"{RUN}, {self._by}"
        values = self._coloured(mean(self.values(scope), kept))
        reading = (
            "One point per run, at its start. Drag to zoom, and double-click to go back. Click a point to open its"
            " run. A run with no start time counts in the means but has no point."
        )
        if self._size_role:
            values = lines(values, f"or {self._sizes()}")
            reading += " The dashed line is the run's input or output size: what one transfer would move."
        starts = f"1000 * {scope.total('datapilot_run_start_timestamp_seconds', by=RUN)}"
        about = self._about(f"{self._title} per run: {self.facet.title}", reading)
        return charts.points(about, self._unit, values, starts, scale=self._scale, height=self._height)

    def _table(self, about: About, columns: list[Column]) -> Panel:
        labels = ("role",) if self._of_files else GROUP_LABELS[1:3]
        return table(about, ("pipeline", "samples", *labels), columns, height=7)

    def _exact(self) -> Panel:
        values, by = self.values(FILTERED), f"pipeline, samples, {self._by}"
        columns = [
            Column("Runs (n)", count(values, by)),
            Column("Mean", mean(values, by), self._unit, 130, 2),
            Column(charts.ERROR, standard_error(values, by), self._unit, 130, 2),
        ]
        reading = f"Over the n runs that have the figure. {_STATISTICS}"
        if self.section is WALL_TIME:
            waits = chosen(run_values(FILTERED, WALL_TIME, "datapilot_run_upload_seconds"))
            columns.append(Column("Of which uploads", mean(waits, by), self._unit, 140, 2))
            reading += " Uploads is the mean wait for Rclone after the command ended, in the runs that measured it."
        return self._table(self._about(f"{self._title}: exact figures", reading), columns)

    def _overview(self) -> Panel:
        def means(metric: str) -> str:
            return mean(chosen(run_values(FILTERED, self.section, metric)), f"pipeline, samples, {self._by}")

        columns = [Column(one.title, means(metric_of(self.section, one)), self._unit, 100) for one in self._figures]
        reading = "Each figure's mean over the runs that have it. The section's menu, above, draws any of them."
        return self._table(self._about(f"{self.section.title}: all means", reading), columns)
