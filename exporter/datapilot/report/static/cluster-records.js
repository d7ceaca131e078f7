// Single jobs: linked parallel coordinates above their table.
// Plotly's own parallel coordinates need WebGL and eval, which the page's security policy forbids.
"use strict";

const MAX_LINES = 1500;
const AXIS_TOP = 50;
const AXIS_HEIGHT = 196;
const CHART_HEIGHT = 270;
const LEAST_AXIS_GAP = 96;
const LEAST_DRAG_PIXELS = 3;

function categoryColumn(category, rowOf = (row) => row) {
  const code = (item) => codesOf(category)[rowOf(item)];
  const value = (item) => category.values[code(item)];
  const link = (item) => el("a", { href: category.links[code(item)] }, value(item));
  return { title: category.title, value, show: category.links ? link : (item) => labelOf(category, value(item)) };
}

function clusterColumn(clusterOf, onOpen) {
  const show = (item) => button("link", () => onOpen(clusterOf(item)), clusterOf(item).id || "none");
  return { title: "Cluster", numeric: true, value: (item) => clusterOf(item).id, show };
}

function nameColumn(rowOf = (row) => row) {
  return { title: "Job", value: (item) => names[rowOf(item)], show: (item) => shortName(names[rowOf(item)]) };
}

function recordsTable(rows, shown, onOpen, onPoint) {
  const figures = shown.map((feature) => ({
    title: feature.title,
    numeric: true,
    // Single precision holds seven digits.
    value: (row) => (Number.isNaN(valuesOf(feature)[row]) ? null : Number(valuesOf(feature)[row].toPrecision(7))),
    show: (row) => figure(valuesOf(feature)[row], feature),
  }));
  const name = nameColumn();
  const columns = [
    { ...name, show: (row) => el("span", { data: { row } }, name.show(row)) },
    clusterColumn((row) => clusters[finestOf[row]], onOpen),
    ...categories.toSorted((a, b) => Boolean(b.links) - Boolean(a.links)).map((category) => categoryColumn(category)),
    ...figures,
  ];
  const table = dataTable(columns, rows, { pageSize: 10, noun: "job" });
  table.onmouseover = ({ target }) => onPoint(target.closest("tr")?.querySelector("[data-row]")?.dataset.row);
  table.onmouseleave = () => onPoint(undefined);
  return table;
}

/** An axis on which a drag sets `brushes` for its feature. `onChange` hears whether the drag is over. */
function brushableAxis(feature, left, brushes, onChange) {
  const brush = el("i.brush", { hidden: true });
  const element = el(
    "div.axis",
    { data: { feature: feature.title }, style: { left, top: `${AXIS_TOP}px`, height: `${AXIS_HEIGHT}px` } },
    el("span.most", figure(feature.most, feature)),
    el("span.least", figure(feature.least, feature)),
    brush,
  );
  const placeAt = ({ clientY }) =>
    Math.min(Math.max(1 - (clientY - element.getBoundingClientRect().top) / AXIS_HEIGHT, 0), 1);
  let from = null;
  const follow = (event, isOver) => {
    if (from === null) return;
    const [low, high] = extent([from, placeAt(event)]);
    brush.hidden = (high - low) * AXIS_HEIGHT < LEAST_DRAG_PIXELS;
    // Many jobs lie exactly at an end, where a drag cannot quite begin.
    const slack = LEAST_DRAG_PIXELS / AXIS_HEIGHT;
    if (brush.hidden) brushes.delete(feature);
    else brushes.set(feature, [low < slack ? 0 : low, high > 1 - slack ? 1 : high]);
    Object.assign(brush.style, { top: `${100 * (1 - high)}%`, height: `${100 * (high - low)}%` });
    if (isOver) from = null;
    onChange(isOver);
  };
  element.onpointerdown = (event) => {
    from = placeAt(event);
    element.setPointerCapture(event.pointerId);
  };
  element.onpointermove = (event) => follow(event, false);
  element.onpointerup = (event) => follow(event, true);
  element.onpointercancel = () => (from = null);
  return element;
}

function evenSample(rows, count) {
  return rows.length <= count ? rows : Array.from({ length: count }, (_, n) => rows[Math.floor((n * rows.length) / count)]);
}

/** Returns the element, `draw(layers)` and `point(row)`. A layer is {rows, colour}. */
function parallelChart(title, shown, brushes, onChange) {
  const [lines, pointed] = [el("canvas"), el("canvas")];
  const across = (index) => (index + 0.5) / shown.length;
  const area = el(
    "div.parallel",
    { role: "img", ariaLabel: `${title} of each job`, style: { "min-width": `${shown.length * LEAST_AXIS_GAP}px` } },
    lines,
    pointed,
    shown.map((feature, index) => {
      const left = `${100 * across(index)}%`;
      const heading = el("div.axis-title", { title: feature.title, style: { left } }, feature.title);
      return [heading, brushableAxis(feature, left, brushes, onChange)];
    }),
  );

  function paint(canvas, layers, lineWidth) {
    const width = area.clientWidth;
    // The processor draws thousands of thin lines at least as fast, and needs no graphics card.
    const context = canvas.getContext("2d", { willReadFrequently: true });
    [canvas.width, canvas.height] = [width * devicePixelRatio, CHART_HEIGHT * devicePixelRatio];
    context.scale(devicePixelRatio, devicePixelRatio);
    const columns = shown.map(placesOf);
    for (const { rows, colour } of layers) {
      const globalAlpha = Math.min(Math.max(3 / Math.sqrt(rows.length), 0.1), 1);
      Object.assign(context, { strokeStyle: colour, lineWidth, globalAlpha });
      const repeats = new Map();
      for (const row of rows) {
        // Hundreds of strokes in one place would only turn its edges jagged.
        const course = columns.map((places) => Math.round(AXIS_HEIGHT * places[row])).join();
        repeats.set(course, (repeats.get(course) ?? 0) + 1);
        if (repeats.get(course) * globalAlpha > 2) continue;
        context.beginPath();
        columns.forEach((places, index) => {
          // An unknown value leaves a gap in the line.
          if (Number.isNaN(places[row])) return;
          const [x, y] = [width * across(index), AXIS_TOP + AXIS_HEIGHT * (1 - places[row])];
          if (columns[index - 1]?.[row] >= 0) context.lineTo(x, y);
          else context.moveTo(x - 4, y);
          if (!(columns[index + 1]?.[row] >= 0)) context.lineTo(x + 4, y);
        });
        context.stroke();
      }
    }
  }

  return {
    element: el("div.card.chart", el("h4", title), el("div.scroller", area)),
    draw: (layers) => paint(lines, layers, 1 / Math.max(devicePixelRatio, 1)),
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

  const brushes = new Map();
  const chosen = groups.map(({ cluster }) => cluster);
  const shown = chosen.length > 1 ? differingFirst(chosen) : markedFirst(chosen);
  const kinds = groupBy(shown, ({ kind }) => (kind === "ratios" ? "Shares and ratios" : "Amounts"));
  let frame;
  const onChange = (isOver) => {
    cancelAnimationFrame(frame);
    if (isOver) draw(true);
    else frame = requestAnimationFrame(() => draw(false));
  };
  const charts = [...kinds.keys()].sort().map((title) => parallelChart(title, kinds.get(title), brushes, onChange));
  const status = el("span.muted.kept", { role: "status" });
  const tableHolder = el("div");
  const clear = button("chip", clearBrushes, "Clear ranges");

  function clearBrushes() {
    brushes.clear();
    for (const { element } of charts) element.querySelectorAll(".brush").forEach((brush) => (brush.hidden = true));
    draw(true);
  }

  function draw(withTable) {
    const ranges = [...brushes].map(([feature, range]) => [placesOf(feature), ...range]);
    const kept = all.filter((row) => ranges.every(([places, low, high]) => places[row] >= low && places[row] <= high));
    const layers = largestFirst.map(({ colour }, index) => ({
      colour,
      rows: evenSample(
        kept.filter((row) => owner[row] === index),
        Math.floor(MAX_LINES / groups.length),
      ),
    }));
    const backdrop = brushes.size ? [{ rows: evenSample(all, MAX_LINES / 5), colour: AXIS }] : [];
    for (const chart of charts) chart.draw([...backdrop, ...layers]);
    const lineCount = layers.reduce((sum, { rows }) => sum + rows.length, 0);
    const sampled = lineCount < kept.length ? `; ${withDecimals(lineCount, 0)} are drawn, and all are in the table` : "";
    status.textContent = `${brushes.size ? `${withDecimals(kept.length, 0)} of ` : ""}${counted(all.length, "job")}${sampled}`;
    clear.hidden = !brushes.size;
    const point = (row) => charts.forEach((chart) => chart.point(row));
    if (withTable) tableHolder.replaceChildren(recordsTable(kept, shown, onOpen, point));
  }

  const key = groups.map(({ cluster, colour }) => el("span", swatch({ colour, shape: "circle" }), clusterName(cluster)));
  const bar = el("div.controls", { style: { "min-height": "32px" } }, controls, status, clear, el("div.legend", key));
  return { elements: [bar, ...charts.map(({ element }) => element), tableHolder], draw };
}
