// The page of `datapilot correlate`: features across, and steps or inputs down.
"use strict";

const MAX_MAP_ROWS = 150;
const PAPER_CELL = { width: 46, height: 22 };
// The colours of -1, 0 and 1.
const DIVERGING = [
  [74, 159, 208],
  [244, 245, 247],
  [238, 138, 60],
];

function coefficientText(value, decimals) {
  return value == null ? "" : withDecimals(value, decimals).replace(/^-(?=0\.0*$)/, "");
}

function heatColour(value) {
  return value == null ? "#fff" : rampColour(DIVERGING, (value + 1) / 2);
}

/** Jobs that stand for their inputs are named like "STEP (sample)". Where all begin alike, the sample is enough. */
function inputNamer(inputs) {
  const parts = new Map(inputs.map((input) => [input, /^(\S+) \((.+)\)$/.exec(input)]));
  const beginnings = new Set([...parts.values()].map((found) => found?.[1]));
  return (input) => (beginnings.size === 1 && parts.get(input)?.[2]) || input;
}

function heatPanel(rows, features, coefficient) {
  const left = extent(rows.map(({ label }) => textWidth(label)))[1] + 10;
  const slanted = Math.ceil(extent(features.map(({ title }) => textWidth(title)))[1] * Math.SQRT1_2) + 12;
  const [across, down] = [(column) => left + column * PAPER_CELL.width, (row) => slanted + row * PAPER_CELL.height];
  const heading = ({ title }, column) =>
    svgText(title, 0, 0, { transform: `translate(${across(column + 0.5)} ${slanted - 6}) rotate(-45)` });
  const line = ({ label, cells }, row) => [
    svgText(label, left - 8, down(row) + 15, { "text-anchor": "end" }),
    ...cells.flatMap((cell, column) => [
      svg("rect", {
        x: across(column),
        y: down(row),
        ...PAPER_CELL,
        fill: heatColour(cell?.[coefficient]),
        stroke: "#fff",
      }),
      svgText(coefficientText(cell?.[coefficient], 2), across(column + 0.5), down(row) + 15, {
        "text-anchor": "middle",
      }),
    ]),
  ];
  const draw = () => svg("g", {}, ...features.map(heading), ...rows.flatMap(line));
  return { width: across(features.length) + slanted, height: down(rows.length), draw };
}

/** A table, so that its headings stay in view. Of too many values of `rowKey`, those with the most jobs are drawn. */
function heatMap(title, found, rowKey, nameOf, data) {
  const coefficient = address.oneOf("coefficient", ["pearson", "spearman"]);
  const varied = new Set(found.filter(({ pearson }) => pearson !== null).map(({ feature }) => feature));
  const features = data.features.filter(({ key }) => varied.has(key));
  if (!features.length) return el("p.muted", "No feature varies among enough jobs.");
  const all = [...groupBy(found, (one) => one[rowKey])].map(([key, own]) => {
    const jobs = extent(own.map(({ n }) => n))[1];
    const cells = features.map((column) => own.find(({ feature }) => feature === column.key));
    return { key, jobs, cells, label: `${nameOf(key)}  n=${readable(jobs, "count")}` };
  });
  const rows = all.sort((a, b) => b.jobs - a.jobs).slice(0, MAX_MAP_ROWS);
  rows.sort((a, b) => naturalOrder(a.label, b.label));

  const cell = (one) => {
    const both = one && `Pearson ${coefficientText(one.pearson, 3)}, Spearman ${coefficientText(one.spearman, 3)}`;
    const title = one?.pearson == null ? "" : `${both}, of ${counted(one.n, "job")}`;
    return el(
      "td",
      { title, style: { background: heatColour(one?.[coefficient]) } },
      coefficientText(one?.[coefficient], 2),
    );
  };
  const line = ({ key, jobs, cells }) =>
    el(
      "tr",
      el("th", { scope: "row", title: key }, nameOf(key), el("small", `n=${readable(jobs, "count")}`)),
      cells.map(cell),
    );
  const head = el(
    "tr",
    el("td"),
    features.map((feature) => el("th", { scope: "col" }, feature.title)),
  );
  const saving = saveButtons(() => ({
    title,
    note: `${coefficient === "pearson" ? "Pearson" : "Spearman"}'s correlation with ${data.target}.`,
    legend: [-1, -0.5, 0, 0.5, 1].map((value) => ({ colour: heatColour(value), text: String(value) })),
    panels: [[heatPanel(rows, features, coefficient)]],
    ...{ columns: figureColumns(data), rows: found },
  }));
  const table = el("table", el("thead", head), el("tbody", rows.map(line)));
  const frame = scroller(title, table);
  new ResizeObserver(() => frame.classList.toggle("too-wide", table.offsetWidth > frame.offsetWidth)).observe(frame);
  const omitted = `Only the ${MAX_MAP_ROWS} ${rowKey}s with the most jobs are drawn. The table has all ${all.length}.`;
  return [el("figcaption", el("h4", title), saving), frame, all.length > MAX_MAP_ROWS && el("p.hint", omitted)];
}

function figureColumns({ features, steps }) {
  const [titles, names] = [new Map(features.map(({ key, title }) => [key, title])), new Map(steps)];
  const coefficient = (title, key) => ({
    title,
    numeric: true,
    value: (row) => row[key],
    show: (row) => coefficientText(row[key], 3),
  });
  return [
    { title: "Step", value: ({ step }) => step, show: ({ step }) => names.get(step) },
    { title: "Input", value: ({ input }) => input ?? "(all)" },
    { title: "Feature", value: ({ feature }) => titles.get(feature) },
    ...[coefficient("Pearson", "pearson"), coefficient("Spearman", "spearman"), figureColumn("Jobs", "n", "count")],
  ];
}

function showWithin(within, names, data) {
  const step = address.oneOf("step", [...within.keys()]);
  const picker = document.getElementById("step");
  picker.append(
    ...[...within.keys()].map((value) => el("option", { value, selected: value === step }, names.get(value))),
  );
  picker.onchange = () => page.choose({ step: picker.value });
  const nameOf = inputNamer(within.get(step).map(({ input }) => input));
  const map = heatMap(`Within each input of ${names.get(step)}`, within.get(step), "input", nameOf, data);
  replaceContent(document.getElementById("within-map"), map);
}

function showCorrelations(data) {
  const [found, names] = [unpackedRows(data), new Map(data.steps)];
  const overall = found.filter(({ input }) => input === null);
  const within = groupBy(found.slice(overall.length), ({ step }) => step);
  bindSwitches(main);
  const map = heatMap(`What goes with ${data.target}`, overall, "step", (step) => names.get(step), data);
  replaceContent(document.getElementById("overall-map"), map);
  if (within.size) showWithin(within, names, data);
  document.getElementById("figures").append(dataTable(figureColumns(data), found, { noun: "correlation" }));
}

page.start(showCorrelations);
