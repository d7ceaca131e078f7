// The first view: a bar for each group's mean, a whisker for its standard error, and the figures beside them.
"use strict";

const BAR_ROW_HEIGHT = 28;
const BAR_AXIS_HEIGHT = 24;

/** One pipeline's cells. They share their rows and their scale, so that sample counts can be compared. */
function meanCells(chart, facets) {
  const means = facets.flatMap((facet) => facet.means);
  const series = [...new Set(means.map((mean) => mean.series))].sort((a, b) => a.position - b.position);
  const [low, high] = extent([
    0,
    ...means.flatMap(({ mean, error }) => [mean - error, mean + error]),
    ...facets.map((facet) => facet.size ?? 0),
  ]);
  const scale = scaleFor(Math.max(high, -low) || 1, chart.unit);
  const margin = (high - low) * 0.03;
  const range = high === low ? [0, 1] : [low && low - margin, high + margin].map((end) => end / scale.size);
  const cells = facets.map((facet) => facet.means.length && meanCell(chart, facet, series, scale, range));
  // Equal room for the figures leaves equal room for the bars, or one scale would have several lengths.
  const lines = cells.filter(Boolean).flatMap((cell) => [...cell.querySelectorAll(".figures div")]);
  const longest = extent(lines.map((line) => line.textContent.length))[1];
  for (const cell of cells.filter(Boolean)) cell.style.setProperty("--characters", longest);
  return { names: seriesNames(series), cells };
}

function seriesNames(series) {
  return el("div.names", series.map(({ label }) => el("div", { title: label }, label)));
}

function meanCell(chart, facet, series, scale, range) {
  const figureScale = scaleFor(extent(facet.means.map(({ mean }) => Math.abs(mean)))[1] || 1, chart.unit);
  const figures = series.map((one) => {
    const found = facet.means.find((mean) => mean.series === one);
    if (!found) return el("div.muted", { title: "No run has this figure" }, MISSING);
    return el(
      "div",
      { data: { series: one.label } },
      el("span", meanWithError(found.mean, found.error, chart.unit, figureScale)),
      el("small", `n=${found.runs}`),
      chart.counts_jobs && el("small", `${readable(Math.round(found.mean * found.runs), "count")} in all`),
    );
  });
  const height = series.length * BAR_ROW_HEIGHT + BAR_AXIS_HEIGHT;
  const bars = plot(height, `${chart.title}: mean and standard error`, () => ({
    traces: [barTrace(facet.means, series, scale)],
    layout: {
      margin: { l: 12, r: 14, t: 0, b: BAR_AXIS_HEIGHT },
      xaxis: figureAxis(scale, { range, fixedrange: true, nticks: 4, tickangle: 0 }),
      yaxis: { range: [series.length - 0.5, -0.5], visible: false, fixedrange: true },
      shapes: sizeLine(facet, scale, "x"),
    },
  }));
  return el("div.bars", seriesNames(series), bars, el("div.figures", figures));
}

function barTrace(means, series, scale) {
  return {
    type: "bar",
    orientation: "h",
    width: 0.6,
    x: means.map(({ mean }) => mean / scale.size),
    y: means.map((mean) => series.indexOf(mean.series)),
    marker: { color: means.map((mean) => mean.series.colour), opacity: 0.85 },
    // Plotly takes null for zero, and would draw a single run as free of error.
    error_x: {
      type: "data",
      array: means.map(({ error }) => (error === null ? NaN : error / scale.size)),
      color: INK,
      thickness: 1.3,
      width: 4,
    },
    hoverinfo: "skip",
  };
}

/** The input or output size, across the figure's axis. */
function sizeLine(facet, scale, along) {
  if (facet.size == null) return [];
  const across = along === "x" ? "y" : "x";
  const at = facet.size / scale.size;
  const ends = { [`${along}0`]: at, [`${along}1`]: at, [`${across}0`]: 0, [`${across}1`]: 1 };
  return [{ type: "line", [`${across}ref`]: "paper", ...ends, line: { color: INK, width: 1.3, dash: "3px,3px" } }];
}
