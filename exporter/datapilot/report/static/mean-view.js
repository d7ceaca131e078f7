// The first view: a bar for each group's mean, a whisker for its standard error, and the figures beside them.
"use strict";

const BAR_AXIS_HEIGHT = 24;
// Of a saved panel, beside its longest name.
const BAR_PAPER_WIDTH = 440;
// Where room is short, a row's figures go above its bar. Thickness and offset are shares of the row.
const BAR_ROWS = {
  beside: { height: 28, thickness: 0.6, offset: 0 },
  above: { height: 40, thickness: 0.28, offset: 0.25 },
};

/** One pipeline's cells, which share their rows. */
function meanCells(chart, facets) {
  const present = new Set(facets.flatMap((facet) => facet.means.map((mean) => mean.series)));
  const series = [...present].sort((a, b) => a.position - b.position);
  const placing = facets.length > 2 || matchMedia("(max-width: 720px)").matches ? "above" : "beside";
  return {
    names: seriesNames(series, placing),
    cells: facets.map((facet) => facet.means.length && meanCell(chart, facet, series, placing)),
  };
}

function seriesNames(series, placing) {
  const style = { "--bar-row": `${BAR_ROWS[placing].height}px` };
  return el(
    `div.names.${placing}`,
    { style },
    series.map(({ label }) => el("div", { title: label }, label)),
  );
}

function meanCell(chart, facet, series, placing) {
  const row = BAR_ROWS[placing];
  const ends = facet.means.flatMap(({ mean, error }) => [mean - error, mean + error]);
  const { scale, range } = rangeFromZero([...ends, facet.size ?? 0], chart.unit, 0.03);
  const bars = plot(series.length * row.height + BAR_AXIS_HEIGHT, `${chart.title}: mean and standard error`, () => ({
    traces: [barTrace(facet.means, series, scale, row)],
    layout: {
      margin: { l: 12, r: 14, t: 0, b: BAR_AXIS_HEIGHT },
      xaxis: figureAxis(scale, { range, fixedrange: true, nticks: 4, tickangle: 0, showgrid: placing === "beside" }),
      yaxis: { range: [series.length - 0.5, -0.5], visible: false, fixedrange: true },
      shapes: sizeLines(facet, series, scale, placing),
    },
    onPaper: (layout) => labelledBars(layout, chart, facet.means, series, row),
  }));
  return el(
    `div.bars.${placing}`,
    { style: { "--bar-row": `${row.height}px` } },
    seriesNames(series, placing),
    bars,
    el("div.figures", figureLines(chart, facet.means, series)),
  );
}

/** On the page, names and figures are text beside the chart. A saved one has to hold them itself. */
function labelledBars(layout, chart, means, series, row) {
  const label = (text, one, side) => ({
    ...{ text: plotText(text), y: series.indexOf(one) + row.offset, showarrow: false },
    ...{ xref: "paper", x: side, xanchor: side ? "left" : "right", xshift: side ? 8 : -8 },
  });
  const scale = sharedScale(chart, means);
  const figures = ({ mean, error, runs }) => `${meanWithError(mean, error, chart.unit, scale)}, n=${runs}`;
  return {
    margin: { ...layout.margin, l: extent(series.map((one) => textWidth(one.label)))[1] + 16, r: 180 },
    xaxis: { ...layout.xaxis, showgrid: true },
    annotations: [
      ...series.map((one) => label(one.label, one, 0)),
      ...means.map((mean) => label(figures(mean), mean.series, 1)),
    ],
  };
}

function sharedScale(chart, means) {
  return scaleFor(extent(means.map(({ mean }) => Math.abs(mean)))[1] || 1, chart.unit);
}

function figureLines(chart, means, series) {
  const scale = sharedScale(chart, means);
  return series.map((one) => {
    const found = means.find((mean) => mean.series === one);
    if (!found) return el("div.muted", { title: "No run has this figure" }, MISSING);
    return el(
      "div",
      { data: { series: one.label } },
      el("span", meanWithError(found.mean, found.error, chart.unit, scale)),
      el("small", `n=${found.runs}`),
      chart.counts_jobs && el("small", `${readable(Math.round(found.mean * found.runs), "count")} in all`),
    );
  });
}

function barTrace(means, series, scale, row) {
  return {
    type: "bar",
    orientation: "h",
    width: row.thickness,
    x: means.map(({ mean }) => mean / scale.size),
    y: means.map((mean) => series.indexOf(mean.series) + row.offset),
    marker: { color: means.map((mean) => mean.series.colour), opacity: 0.85 },
    // Plotly takes null for zero, and would draw a single run as free of error.
    error_x: {
      type: "data",
      array: means.map(({ error }) => (error === null ? NaN : error / scale.size)),
      color: INK,
      thickness: 1.3,
      width: 3.5,
    },
    hoverinfo: "skip",
  };
}

/** The input or output size, across the bars but not across the figures above them. */
function sizeLines(facet, series, scale, placing) {
  if (facet.size == null) return [];
  const at = facet.size / scale.size;
  const pieces = placing === "beside" ? [[-0.5, series.length - 0.5]] : series.map((_, row) => [row + 0.06, row + 0.5]);
  return pieces.map(([y0, y1]) => ({ type: "line", x0: at, x1: at, y0, y1, line: REFERENCE_LINE }));
}
