"""The comparison in the shape that the page's scripts read: facets and series by number, not by name."""

from collections.abc import Sequence
from typing import Any

from datapilot.model.labels import UNKNOWN
from datapilot.report.model import Chart, Comparison, Group, Grouping
from datapilot.store.summary import RunSummary

SeriesKey = tuple[str | None, str | None]
GROUPINGS: tuple[Grouping, ...] = ("compute", "storage")


def series_label(compute: str | None, storage: str | None) -> str:
    return f"{compute}" if storage is None else f"{compute} / {storage}"


def _series_key(run: RunSummary, by: Grouping) -> SeriesKey:
    return Group.of(run.labels, by)[2:]


def _series(shown: Sequence[RunSummary], providers: Sequence[tuple[str, str]], by: Grouping) -> dict[SeriesKey, int]:
    """Each shown combination's style. Styles go by arrival in the ledger, so filters and new runs change none."""
    arrivals = dict.fromkeys((compute, storage if by == "storage" else None) for compute, storage in providers)
    styles: dict[SeriesKey, int] = {key: style for style, key in enumerate(arrivals)}
    return {key: styles[key] for key in sorted({_series_key(run, by) for run in shown})}


def _sample_order(samples: str) -> tuple[bool, int]:
    return (True, 0) if samples == UNKNOWN else (False, int(samples))


class ChartData:
    """`providers` are all of the ledger's, of which the comparison may hold only some."""

    def __init__(self, comparison: Comparison, providers: Sequence[tuple[str, str]]) -> None:
        self._comparison = comparison
        facets = {(run.labels.pipeline, run.labels.samples) for run in comparison.runs}
        in_order = sorted(facets, key=lambda facet: (facet[0], _sample_order(facet[1])))
        self._facets = {facet: number for number, facet in enumerate(in_order)}
        self._styles = {by: _series(comparison.runs, providers, by) for by in GROUPINGS}
        self._series = {by: {key: n for n, key in enumerate(styles)} for by, styles in self._styles.items()}

    def place_of(self, run: RunSummary) -> dict[str, Any]:
        return {
            "facet": self._facets[run.labels.pipeline, run.labels.samples],
            "series": {by: self._series[by][_series_key(run, by)] for by in GROUPINGS},
        }

    def document(self) -> dict[str, Any]:
        return {
            "samples": sorted({samples for _, samples in self._facets}, key=_sample_order),
            "facets": [{"pipeline": pipeline, "samples": samples} for pipeline, samples in self._facets],
            "series": {
                by: [{"label": series_label(*key), "style": style} for key, style in styles.items()]
                for by, styles in self._styles.items()
            },
            "charts": [self._chart(chart) for chart in self._comparison.charts],
        }

    def _chart(self, chart: Chart) -> dict[str, Any]:
        groupings: tuple[Grouping, ...] = ("pipeline",) if chart.by_pipeline else GROUPINGS
        return {
            "section": chart.section.key,
            "step": chart.step,
            **{name: getattr(chart.figure, name) for name in ("key", "title", "unit", "meaning", "size_line")},
            "counts_jobs": not chart.section.figures,
            "values": chart.values,
            "means": {
                by: {"compared": self._means(chart, by, all_runs=False), "all": self._means(chart, by, all_runs=True)}
                for by in groupings
            },
        }

    def _means(self, chart: Chart, by: Grouping, *, all_runs: bool) -> list[tuple[Any, ...]]:
        """Rows of facet, series, runs, mean and standard error."""
        return [
            (self._facets[group[:2]], 0 if by == "pipeline" else self._series[by][group[2:]], *mean)
            for group, mean in self._comparison.means(chart, by, all_runs=all_runs).items()
        ]
