// The page of `datapilot correlate`: features across, and steps or inputs down.
"use strict";

const MAX_MAP_ROWS = 150;
const MAX_ROW_LABEL = 46;
const CELL = { height: 26, leastWidth: 44, mostWidth: 110 };
const CHARACTER_WIDTH = 8;
const DIVERGING = [
  [0, "#4a9fd0"],
  [0.5, "#f4f5f7"],
  [1, "#ee8a3c"],
];

function coefficientText(value, decimals) {
  return value == null ? "" : withDecimals(value, decimals).replace(/^-(?=0\.0*$)/, "");
}

function clipped(text) {
  return text.length > MAX_ROW_LABEL ? `${text.slice(0, 22)}…${text.slice(23 - MAX_ROW_LABEL)}` : text;
}

/** A job that stands for its input is named like "STEP (sample)". */
function withoutStep(step) {
  const prefix = `${shortName(step)} (`;
  return (input) => (input.startsWith(prefix) && input.endsWith(")") ? input.slice(prefix.length, -1) : input);
}

/** One row of cells for each value of `rowKey`. Of too many, those with the most jobs are drawn. */
function heatMap(found, rowKey, allFeatures, coefficient) {
  const varied = new Set(found.filter(({ pearson }) => pearson !== null).map(({ feature }) => feature));
  const features = allFeatures.filter(({ key }) => varied.has(key));
  if (!features.length) return el("p.muted", "No feature varies among enough jobs.");
  const jobsIn = (cells) => extent(cells.map(({ n }) => n))[1];
  const all = [...groupBy(found, (one) => one[rowKey])];
  const rows = all.sort((a, b) => jobsIn(b[1]) - jobsIn(a[1])).slice(0, MAX_MAP_ROWS);
  const nameOf = rowKey === "step" ? stepNamer(all.map(([step]) => step)) : withoutStep(found[0].step);
  rows.sort((a, b) => naturalOrder(nameOf(a[0]), nameOf(b[0])));
  const grid = rows.map(([, cells]) => features.map(({ key }) => cells.find(({ feature }) => feature === key)));
  const each = (show) => grid.map((cells) => cells.map((cell, column) => show(cell ?? {}, features[column])));
  const rowLabels = rows.map(([name, cells]) => `${clipped(nameOf(name))}  n=${readable(jobsIn(cells), "count")}`);
  const columnLabels = features.map(({ title }) => clipped(title));
  const widthOf = (labels) => extent(labels.map(({ length }) => length))[1] * CHARACTER_WIDTH;
  const slanted = widthOf(columnLabels) * 0.65;
  const margin = { l: widthOf(rowLabels) + 12, r: slanted, t: slanted + 16, b: 4 };
  const ticks = (labels) => ({
    tickvals: labels.map((_, position) => position),
    ticktext: labels.map(plotText),
    ...{ ticks: "", showgrid: false, zeroline: false, fixedrange: true, tickfont: { size: 12, color: INK } },
  });
  const hover = (cell, { title }) =>
    tooltip(
      title,
      cell.step,
      cell.input,
      `Pearson ${coefficientText(cell.pearson, 3)}, Spearman ${coefficientText(cell.spearman, 3)}`,
      counted(cell.n, "job"),
    );

  const height = margin.t + margin.b + rows.length * CELL.height;
  const chart = plot(height, `Correlations by ${rowKey}; the table below has the figures`, () => ({
    traces: [
      {
        type: "heatmap",
        z: each((cell) => cell[coefficient] ?? null),
        text: each((cell) => coefficientText(cell[coefficient], 2)),
        hovertext: each((cell, feature) => (cell.n ? hover(cell, feature) : "")),
        ...{ hoverinfo: "text", hoverongaps: false, texttemplate: "%{text}", textfont: { size: 12, color: INK } },
        ...{ zmin: -1, zmax: 1, colorscale: DIVERGING, showscale: false, xgap: 2, ygap: 2 },
      },
    ],
    layout: {
      margin,
      xaxis: axis({ ...ticks(columnLabels), side: "top", tickangle: -40, showline: false }),
      yaxis: axis({ ...ticks(rowLabels), autorange: "reversed", showline: false }),
    },
  }));
  chart.style.minWidth = `${margin.l + margin.r + features.length * CELL.leastWidth}px`;
  chart.style.maxWidth = `${margin.l + margin.r + features.length * CELL.mostWidth}px`;
  const omitted = `Only the ${MAX_MAP_ROWS} ${rowKey}s with the most jobs are drawn. The table has all ${all.length}.`;
  return [el("div.scroller", chart), all.length > MAX_MAP_ROWS && el("p.hint", omitted)];
}

function figuresTable(found, features) {
  const titles = new Map(features.map(({ key, title }) => [key, title]));
  const coefficient = (title, key) => ({
    title,
    numeric: true,
    value: (row) => row[key],
    show: (row) => coefficientText(row[key], 3),
  });
  const columns = [
    { title: "Step", value: ({ step }) => step, show: ({ step }) => shortName(step) },
    { title: "Input", value: ({ input }) => input ?? "(all)" },
    { title: "Feature", value: ({ feature }) => titles.get(feature) },
    ...[coefficient("Pearson", "pearson"), coefficient("Spearman", "spearman"), figureColumn("Jobs", "n", "count")],
  ];
  return dataTable(columns, found);
}

function showCorrelations({ features, keys, rows }) {
  const found = rows.map((row) => Object.fromEntries(keys.map((key, index) => [key, row[index]])));
  const overall = found.filter(({ input }) => input === null);
  const within = [...groupBy(found.slice(overall.length), ({ step }) => step)];
  const picker = document.getElementById("step");
  picker?.append(...within.map(([step]) => el("option", step)));

  function draw() {
    const coefficient = document.querySelector("[name=coefficient]:checked").value;
    replaceContent(document.getElementById("overall-map"), heatMap(overall, "step", features, coefficient));
    if (!picker) return;
    const [, ofStep] = within[picker.selectedIndex];
    replaceContent(document.getElementById("within-map"), heatMap(ofStep, "input", features, coefficient));
  }

  for (const control of document.querySelectorAll("[name=coefficient], #step")) control.onchange = draw;
  document.documentElement.style.setProperty("--toolbar-height", "52px");
  document.getElementById("figures").append(figuresTable(found, features));
  draw();
  followScrolling();
}

showCorrelations(pageData());
