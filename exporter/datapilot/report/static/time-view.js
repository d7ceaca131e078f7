// The second view: one point per run, at the time it started. A point leads to its run.
"use strict";

const POINTS_HEIGHT = 240;
const POINTS_PAPER_WIDTH = 440;

/** One pipeline's cells, over the same period. */
function timeCells(chart, facets) {
  const dated = facets.map((facet) => facet.points.filter(({ run }) => run.started_at !== null));
  const [first, last] = extent(dated.flat().map(({ run }) => run.started_at));
  const margin = (last - first) * 0.06 || 60;
  const cell = (facet, points) => {
    const undated = facet.points.length - points.length;
    return el(
      "div",
      points.length > 0 && pointsPlot(chart, points, facet, [first - margin, last + margin]),
      undated > 0 && el("p.hint", `Not drawn: ${counted(undated, "run")} with no start time.`),
    );
  };
  return { cells: facets.map((facet, index) => facet.points.length && cell(facet, dated[index])) };
}

function pointsPlot(chart, points, { pipeline, samples, size }, period) {
  const { scale, range } = rangeFromZero([...points.map(({ value }) => value), size ?? 0], chart.unit, 0.12);
  const [low, high] = range;
  const sizeLine = { type: "line", xref: "paper", x0: 0, x1: 1, y0: size / scale.size, y1: size / scale.size };
  const element = plot(POINTS_HEIGHT, `${chart.title}: one point per run`, () => ({
    zoom: { key: [chart.section, chart.key, pipeline, samples].join("."), xaxis: "date", yaxis: scale.size },
    traces: [...groupBy(points, (point) => point.series)].map(([series, own]) => pointTrace(chart, series, own, scale)),
    layout: {
      margin: { l: 64, r: 12, b: 38 },
      xaxis: axis({
        type: "date",
        range: period.map((end) => utcTime(end, 23)),
        nticks: 4,
        tickangle: 0,
        showline: false,
      }),
      // A point at zero needs room below it.
      yaxis: figureAxis(scale, { range: [low || -0.04 * high, high], showline: false }),
      shapes: size == null ? [] : [{ ...sizeLine, line: REFERENCE_LINE }],
    },
    on: {
      plotly_click: (event) => event.points[0].customdata && location.assign(event.points[0].customdata),
      plotly_hover: () => element.classList.add("pointing"),
      plotly_unhover: () => element.classList.remove("pointing"),
    },
  }));
  return element;
}

function pointTrace(chart, series, points, scale) {
  const runs = points.map(({ run }) => run);
  return {
    type: "scatter",
    mode: "markers",
    name: plotText(series.label),
    x: runs.map((run) => utcTime(run.started_at, 23)),
    y: points.map(({ value }) => value / scale.size),
    customdata: runs.map((run) => run.link),
    marker: {
      color: series.colour,
      size: points.length > 10 ? 7 : 9,
      opacity: 0.9,
      symbol: runs.map((run) => (run.compared ? series.shape : `${series.shape}-open`)),
      line: { color: runs.map((run) => (run.retried ? INK : "#fff")), width: runs.map(outlineWidth) },
    },
    hoverinfo: "text",
    hovertext: points.map(({ run, value }) =>
      tooltip(
        run.run,
        `${chart.title}: ${readable(value, chart.unit)}`,
        `${run.compute} / ${run.storage}`,
        utcTime(run.started_at),
        `${counted(run.jobs, "job")}, ${run.retried === null ? "retries not counted" : `${run.retried} retried`}`,
        !run.compared && `Not compared (${run.status})`,
        run.checks,
      ),
    ),
  };
}

function outlineWidth(run) {
  if (!run.compared) return 1.5;
  return run.retried ? 1.2 : 0.5;
}

function pointsAsTable(chart, points) {
  const columns = [
    ...["Run", "Pipeline", "Samples", "Compute", "Storage", "Status", "Compared"].map((title) =>
      textColumn(title, title.toLowerCase()),
    ),
    timeColumn("Started", "started_at"),
    figureColumn(chart.title, "value", chart.unit),
  ];
  return { columns, rows: points.map(({ run, value }) => ({ ...run, value })) };
}
