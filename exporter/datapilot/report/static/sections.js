// Lay out one section: a card for each figure, with pipelines in rows and sample counts in columns.
"use strict";

// With more facets than this, a section shows one figure at a time.
const MAX_FACETS_SIDE_BY_SIDE = 4;
// With more sample counts than this, pipelines seldom share them, and aligned columns would be mostly gaps.
const MAX_ALIGNED_COLUMNS = 5;
const ALL_PROVIDERS = { label: "All providers", position: 0, colour: "#8793a5" };

/** The report's data as the switches and the legend select it. It looks figures up, and computes none. */
class ReportSelection {
  constructor(data, choices, howToRead) {
    Object.assign(this, { data, choices, howToRead });
    this.series = data.series[choices.by].map(({ label, style }, position) => {
      return { label, position, ...styleOf(style), shown: !choices.hidden.includes(label) };
    });
  }

  means(chart) {
    const pooled = chart.means.pipeline;
    return (pooled ?? chart.means[this.choices.by])[this.choices.runs]
      .map(([facet, series, runs, mean, error]) => {
        return { facet, series: pooled ? ALL_PROVIDERS : this.series[series], runs, mean, error };
      })
      .filter(({ series }) => pooled || series.shown)
      .sort((a, b) => a.facet - b.facet || a.series.position - b.series.position);
  }

  points(chart) {
    return this.data.runs
      .map((run, index) => ({ run, value: chart.values[index], series: this.series[run.series[this.choices.by]] }))
      .filter(
        ({ run, value, series }) => value !== null && series.shown && (run.compared || this.choices.runs === "all"),
      );
  }

  /** What the current view draws: means or points. */
  marks(chart) {
    return this.choices.view === "means" ? this.means(chart) : this.points(chart);
  }

  facets(chart) {
    const sizes = this.data.charts.find(({ section, key }) => section === "file_sizes" && key === chart.size_line);
    const sizeOf = new Map(sizes && this.means(sizes).map(({ facet, mean }) => [facet, mean]));
    const means = groupBy(this.means(chart), (mean) => mean.facet);
    const points = groupBy(this.points(chart), (point) => point.run.facet);
    return this.data.facets.map((facet, index) => {
      return { ...facet, means: means.get(index) ?? [], points: points.get(index) ?? [], size: sizeOf.get(index) };
    });
  }
}

function isMeasured(chart) {
  return chart.values.some((value) => value !== null);
}

function drawSection(section, selection) {
  const own = selection.data.charts.filter((chart) => chart.section === section.id);
  const steps = [...new Set(own.map((chart) => chart.step))];
  const step = address.oneOf(`${section.id}.step`, steps);
  const charts = own.filter((chart) => chart.step === step);
  const filled = charts.filter((chart) => selection.marks(chart).length);
  const current = filled.find((chart) => chart.key === address.get(`${section.id}.figure`)) ?? filled[0];
  const oneAtATime = selection.data.facets.length > MAX_FACETS_SIDE_BY_SIDE;
  const pick = (what, value) => page.choose({ [`${section.id}.${what}`]: value });
  const tab = (chart) => {
    const onclick = () => pick("figure", chart.key);
    return el("button", { type: "button", ariaPressed: chart === current, onclick }, chart.title);
  };
  const cards = (oneAtATime && current ? [current] : filled).map((chart) => figureCard(chart, selection));
  // Cards sit side by side only where names, bars and figures all have room.
  const longestName = extent(selection.series.map(({ label }) => label.length))[1];
  const style = { "--columns": selection.data.samples.length, "--longest-name": longestName };
  replaceContent(
    section.querySelector(".body"),
    steps.length > 1 && stepPicker(steps, step, pick),
    oneAtATime && filled.length > 1 && el("div.tabs", filled.map(tab)),
    cards.length > 0 && el("div.cards", { style }, cards),
    whatIsMissing(section, charts, filled),
    filled.length > 0 && exactFigures(section, filled, selection),
  );
  document.querySelector(`nav a[href="#${section.id}"]`).classList.toggle("muted", !own.some(isMeasured));
}

function stepPicker(steps, step, pick) {
  const options = steps.map((name) => el("option", { value: name, selected: name === step }, name));
  return el("label.picker", "Step", el("select", { onchange: (event) => pick("step", event.target.value) }, options));
}

function whatIsMissing(section, charts, filled) {
  const why = section.querySelector(".why-empty").cloneNode(true).childNodes;
  if (!charts.some(isMeasured)) return el("p.empty", [...why]);
  const deselected = "Only runs that are hidden or not compared have";
  if (!filled.length) return el("p.empty", `${deselected} these figures. Choose all runs above, or use the legend.`);
  const titles = (some) => some.map((chart) => chart.title).join(", ");
  const unmeasured = charts.filter((chart) => !isMeasured(chart));
  const hidden = charts.filter((chart) => isMeasured(chart) && !filled.includes(chart));
  // The other sections' reasons say that nothing at all was measured.
  const reason = section.dataset.source === "jobs" ? [...why] : [];
  return [
    unmeasured.length > 0 && el("p.hint", `Not measured: ${titles(unmeasured)}. `, reason),
    hidden.length > 0 && el("p.hint", `${deselected}: ${titles(hidden)}.`),
  ];
}

function figureCard(chart, selection) {
  const { data, choices } = selection;
  const rows = [...groupBy(selection.facets(chart), (facet) => facet.pipeline)]
    .filter(([, facets]) => facets.some((facet) => (choices.view === "means" ? facet.means : facet.points).length))
    .map(([pipeline, facets]) => pipelineRow(chart, pipeline, inColumns(facets, data.samples), choices.view));
  const saving = saveButtons(() => figureOnPaper(chart, selection, rows));
  return el(
    "figure.card",
    { id: `${chart.section}-${chart.key}`, data: { figure: chart.key } },
    el("figcaption", el("h4", chart.title, chart.step && el("code", chart.step)), saving, el("p", chart.meaning)),
    el("div", rows),
  );
}

function figureOnPaper(chart, selection, rows) {
  const isMeans = selection.choices.view === "means";
  const marks = selection.marks(chart);
  const series = [...new Set(marks.map((mark) => mark.series))].sort((a, b) => a.position - b.position);
  const width = isMeans ? BAR_PAPER_WIDTH + extent(series.map(({ label }) => textWidth(label)))[1] : POINTS_PAPER_WIDTH;
  const panel = (element) => plotPanel(element, { heading: element.closest(".facet").dataset.title, width });
  const section = document.getElementById(chart.section);
  const sizeLine =
    section.querySelector(".size-key") && chart.size_line && `The dashed line is the ${chart.size_line} size.`;
  const notes = [
    chart.meaning,
    section.querySelector(".lead").textContent,
    selection.howToRead,
    sizeLine,
    selection.data.coverage,
  ];
  return {
    title: [section.querySelector("h3").textContent, chart.step, chart.title].filter(Boolean).join(": "),
    note: notes.filter(Boolean).join(" "),
    legend: series.map(({ colour, shape, label }) => ({ colour, shape: isMeans ? "square" : shape, text: label })),
    panels: rows.flatMap((row) => inRowsOf(isMeans ? 2 : 3, [...row.querySelectorAll(".plot")].map(panel))),
    ...(isMeans ? meansAsTable([chart], selection) : pointsAsTable(chart, marks)),
  };
}

function inColumns(facets, samples) {
  if (samples.length > MAX_ALIGNED_COLUMNS) return facets;
  return samples.map((count) => facets.find((facet) => facet.samples === count) ?? { means: [], points: [] });
}

function pipelineRow(chart, pipeline, facets, view) {
  const { names, cells } = (view === "means" ? meanCells : timeCells)(chart, facets);
  const title = pipeline === "unknown" ? "pipeline unknown" : pipeline;
  const facetOf = (cell, index) => {
    const { samples, size } = facets[index];
    if (samples === undefined) return el("div.facet.gap");
    const count = samples === "unknown" ? "samples unknown" : counted(Number(samples), "sample");
    const heading = el(
      "h6",
      !names && el("b", title),
      count,
      cell && size != null ? el("span.size-key", `${chart.size_line} ${readable(size, "bytes")}`) : null,
    );
    const data = { samples, title: `${title}, ${count}` };
    return el("div.facet", { data }, heading, cell || el("p.hint", "No run has this figure."));
  };
  const head = names && el("div.row-head", el("h5", { title }, title), names);
  return el(`div.pipeline.${view}`, { data: { pipeline } }, head, cells.map(facetOf));
}

/** Unrounded and in base units. */
function meansAsTable(charts, selection) {
  const exact = (title, key) => ({ title, numeric: true, value: (row) => row[key] });
  const columns = [
    ...[textColumn("Figure", "title"), textColumn("Pipeline", "pipeline"), textColumn("Samples", "samples")],
    ...[textColumn("Provider", "label"), exact("n", "runs"), exact("Mean", "mean"), exact("Standard error", "error")],
    textColumn("Unit", "unit"),
  ];
  const rowsOf = ({ title, unit }, means) =>
    means.map((mean) => ({ title, unit, label: mean.series.label, ...selection.data.facets[mean.facet], ...mean }));
  return { columns, rows: charts.flatMap((chart) => rowsOf(chart, selection.means(chart))) };
}

function exactFigures(section, charts, selection) {
  const details = el("details.exact", { id: `exact-${section.id}` }, el("summary", "Exact figures"));
  details.fill = () => {
    const { columns, rows } = meansAsTable(charts, selection);
    details.append(dataTable(columns, rows, { name: section.id }));
  };
  return details;
}
