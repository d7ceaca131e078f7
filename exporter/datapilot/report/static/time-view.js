// The second view: one point per run, at the time it started. A point leads to its run.
"use strict";

const POINTS_HEIGHT = 220;

/** One pipeline's cells, on the same axes. */
function timeCells(chart, facets) {
  const dated = facets.map((facet) => facet.points.filter(({ run }) => run.started_at !== null));
  const values = [...dated.flat().map(({ value }) => value), ...facets.map((facet) => facet.size ?? 0), 0];
  const [low, high] = extent(values);
  const scale = scaleFor(Math.max(high, -low) || 1, chart.unit);
  const [first, last] = extent(dated.flat().map(({ run }) => run.started_at));
  const [below, beside] = [(high - low || 1) * 0.06, (last - first) * 0.06 || 60];
  const axes = () => ({
    xaxis: axis({ type: "date", range: [utcTime(first - beside, 23), utcTime(last + beside, 23)], nticks: 4 }),
    yaxis: figureAxis(scale, { range: [low - below, (high === low ? 1 : high) + 2 * below].map((end) => end / scale.size) }),
  });
  const cell = (facet, points) => {
    const undated = facet.points.length - points.length;
    return el(
      "div",
      points.length > 0 && pointsPlot(chart, facet, points, scale, axes),
      undated > 0 && el("p.hint", `Not drawn: ${counted(undated, "run")} with no start time.`),
    );
  };
  return { cells: facets.map((facet, index) => facet.points.length && cell(facet, dated[index])) };
}

function pointsPlot(chart, facet, points, scale, axes) {
  const element = plot(POINTS_HEIGHT, `${chart.title}: one point per run`, () => ({
    zoomable: true,
    traces: [...groupBy(points, (point) => point.series)].map(([series, own]) => pointTrace(chart, series, own, scale)),
    layout: { margin: { l: 64, r: 12, t: 6, b: 38 }, ...axes(), shapes: sizeLine(facet, scale, "y") },
    on: {
      plotly_click: (event) => location.assign(event.points[0].customdata),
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
  return run.retried || !run.compared ? 1.5 : 0.5;
}
