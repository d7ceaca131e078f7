// Single jobs: linked parallel coordinates above their table.
// Plotly's own parallel coordinates need WebGL and eval, which the page's security policy forbids.
"use strict";

const MAX_LINES = 1500;
const AXIS_TOP = 50;
const AXIS_HEIGHT = 196;
const CHART_HEIGHT = 270;
const LEAST_AXIS_GAP = 96;

function categoryColumn(category, rowOf = (row) => row) {
  const code = (item) => codesOf(category)[rowOf(item)];
  const value = (item) => category.values[code(item)];
  const show = (item) => {
    const link = category.links?.[code(item)];
    return link ? el("a", { href: link }, value(item)) : labelOf(category, code(item));
  };
  return { title: category.title, value, show };
}

function clusterColumn(clusterOf, onOpen) {
  const show = (item) => button("link", () => onOpen(clusterOf(item)), clusterOf(item).id || "none");
  return { title: "Cluster", numeric: true, value: (item) => clusterOf(item).id, show };
}

/** On the exporter, a job's name leads to the job on its run's page. */
function nameColumn(rowOf = (row) => row) {
  const show = (item) => {
    const row = rowOf(item);
    const [, job, attempt] = /^(.*?)(?:, attempt (\w+))?$/s.exec(names[row]);
    const href = isLive && runCategory && jobLink(runCategory.links[codesOf(runCategory)[row]], job, attempt ?? 1);
    return el(href ? "a" : "span", { data: { row }, ...(href && { href }) }, jobName(row));
  };
  return { title: "Job", value: (item) => names[rowOf(item)], show };
}

function originColumns() {
  if (!origins) return [];
  const line = (row) => (origins.unpackedLines ??= new Uint32Array(unpacked(origins.lines)))[row] || null;
  return [
    { title: "Source file", hidden: true, value: (row) => origins.values[codesOf(origins)[row]] },
    { title: "Line", hidden: true, value: line },
  ];
}

function recordColumns(shown, onOpen) {
  const figures = shown.map((feature) => ({
    title: feature.title,
    numeric: true,
    value: (row) => exactValue(feature, row),
    show: (row) => figure(valuesOf(feature)[row], feature),
  }));
  return [
    nameColumn(),
    ...originColumns(),
    clusterColumn((row) => clusters[finestOf[row]], onOpen),
    ...categories.toSorted((a, b) => Boolean(b.links) - Boolean(a.links)).map((category) => categoryColumn(category)),
    ...figures,
  ];
}

function recordsTable(columns, rows, onPoint) {
  const table = dataTable(columns, rows, { pageSize: 10, noun: "job" });
  const point = ({ target }) => onPoint(target.closest("tr")?.querySelector("[data-row]")?.dataset.row);
  for (const event of ["mouseover", "focusin"]) table.addEventListener(event, point);
  table.onmouseleave = () => onPoint(undefined);
  return table;
}

function lineOpacity(rows) {
  return Math.min(Math.max(3 / Math.sqrt(rows.length), 0.1), 1);
}

/** A job's line across the axes, as an SVG path. An unknown value leaves a gap in it. */
function courseOf(shown, row, width) {
  const places = shown.map((feature) => placesOf(feature)[row]);
  const point = (place, index) => {
    if (Number.isNaN(place)) return "";
    const [x, y] = [
      Math.round((width * (index + 0.5)) / shown.length),
      Math.round(2 * (AXIS_TOP + AXIS_HEIGHT * (1 - place))) / 2,
    ];
    return (places[index - 1] >= 0 ? `L${x} ${y}` : `M${x - 4} ${y}H${x}`) + (places[index + 1] >= 0 ? "" : "h4");
  };
  return places.map(point).join("");
}

function evenSample(rows, count) {
  return rows.length <= count
    ? rows
    : Array.from({ length: count }, (_, n) => rows[Math.floor((n * rows.length) / count)]);
}

/** Returns the element, `draw(layers)` and `point(row)`. A layer is {rows, colour}. */
function parallelChart(title, shown, brushes, onChange, saving) {
  const [lines, pointed] = [el("canvas"), el("canvas")];
  const leftOf = (index) => `${(100 * (index + 0.5)) / shown.length}%`;
  const axes = shown.map((feature, index) => brushableAxis(feature, leftOf(index), brushes, onChange));
  const area = el(
    "div.parallel",
    { role: "group", ariaLabel: `${title} of each job`, style: { "min-width": `${shown.length * LEAST_AXIS_GAP}px` } },
    lines,
    pointed,
    shown.map(({ title }, index) => [
      el("div.axis-title", { title, style: { left: leftOf(index) } }, title),
      axes[index].element,
    ]),
  );

  function paint(canvas, layers, lineWidth) {
    const width = area.clientWidth;
    // The processor draws thousands of thin lines at least as fast, and needs no graphics card.
    const context = canvas.getContext("2d", { willReadFrequently: true });
    [canvas.width, canvas.height] = [width * devicePixelRatio, CHART_HEIGHT * devicePixelRatio];
    context.scale(devicePixelRatio, devicePixelRatio);
    for (const { rows, colour } of layers) {
      const globalAlpha = lineOpacity(rows);
      Object.assign(context, { strokeStyle: colour, lineWidth, globalAlpha });
      const repeats = new Map();
      for (const row of rows) {
        const course = courseOf(shown, row, width);
        repeats.set(course, (repeats.get(course) ?? 0) + 1);
        // Hundreds of strokes in one place would only turn its edges jagged.
        if (repeats.get(course) * globalAlpha <= 2) context.stroke(new Path2D(course));
      }
    }
  }

  return {
    element: el("div.card.chart", el("figcaption", el("h4", title), saving), el("div.scroller", area)),
    draw(layers) {
      for (const axis of axes) axis.show();
      paint(lines, layers, 1 / Math.max(devicePixelRatio, 1));
    },
    point: (row) => paint(pointed, row === undefined ? [] : [{ rows: [Number(row)], colour: INK }], 2),
  };
}

/** The jobs of these {cluster, colour} groups. Returns the elements, and `draw` for once they are in the page. */
function recordsView(groups, controls, onOpen) {
  // A job of two nested clusters is listed once, with the smaller.
  const owner = new Int8Array(everyone.size).fill(-1);
  const largestFirst = groups.toSorted((a, b) => b.cluster.size - a.cluster.size);
  largestFirst.forEach(({ cluster: { start, size } }, index) => owner.fill(index, start, start + size));
  const all = [];
  owner.forEach((index, row) => index >= 0 && all.push(row));

  const brushes = brushesInAddress();
  const chosen = groups.map(({ cluster }) => cluster);
  const shown = chosen.length > 1 ? differingFirst(chosen) : markedFirst(chosen);
  const kinds = groupBy(shown, ({ kind }) => (kind === "ratios" ? "Shares and ratios" : "Amounts"));
  const columns = recordColumns(shown, onOpen);
  let frame, kept, layers;
  const onChange = (isOver) => {
    cancelAnimationFrame(frame);
    if (!isOver) return (frame = requestAnimationFrame(() => draw(false)));
    address.set(brushesAsParameters(brushes));
    draw(true);
  };
  const onPaper = (title) => ({
    title: `${title} of each job`,
    note: `${status.textContent}. ${ranges.textContent}`,
    legend: [
      ...groupsLegend(groups),
      ...(brushes.size ? [{ colour: AXIS, shape: "circle", text: "Before narrowing" }] : []),
    ],
    panels: [[parallelPanel(kinds.get(title), layers, brushes)]],
    ...{ columns, rows: kept },
  });
  const chartOf = (title) =>
    parallelChart(
      title,
      kinds.get(title),
      brushes,
      onChange,
      saveButtons(() => onPaper(title)),
    );
  const charts = [...kinds.keys()].sort().map(chartOf);
  const status = el("span.muted.kept", { role: "status" });
  const ranges = el("p.hint.ranges");
  const tableHolder = el("div");
  const clear = button("chip", () => page.choose({ range: null }), "Clear ranges");

  function draw(withTable) {
    const tests = [...brushes].map(([feature, range]) => [
      valuesOf(feature),
      ...range.map((end) => (feature.isRounded ? Math.fround(end) : end)),
    ]);
    kept = all.filter((row) => tests.every(([values, low, high]) => values[row] >= low && values[row] <= high));
    const own = largestFirst.map(({ colour }, index) => ({
      colour,
      rows: evenSample(
        kept.filter((row) => owner[row] === index),
        Math.floor(MAX_LINES / groups.length),
      ),
    }));
    layers = [...(brushes.size ? [{ rows: evenSample(all, MAX_LINES / 5), colour: AXIS }] : []), ...own];
    for (const chart of charts) chart.draw(layers);
    const lineCount = own.reduce((sum, { rows }) => sum + rows.length, 0);
    const sampled =
      lineCount < kept.length ? `; ${withDecimals(lineCount, 0)} are drawn, and all are in the table` : "";
    status.textContent = `${brushes.size ? `${withDecimals(kept.length, 0)} of ` : ""}${counted(all.length, "job")}${sampled}`;
    ranges.textContent = brushes.size ? `Only ${[...brushes].map((brush) => rangeText(...brush)).join(", and ")}.` : "";
    clear.hidden = !brushes.size;
    const point = (row) => charts.forEach((chart) => chart.point(row));
    if (withTable) tableHolder.replaceChildren(recordsTable(columns, kept, point));
  }

  const key = el("div.legend", legendOf(groupsLegend(groups)));
  const bar = el("div.controls", { style: { "min-height": "32px" } }, controls, status, clear, key);
  return { elements: [bar, ...charts.map(({ element }) => element), ranges, tableHolder], draw };
}
