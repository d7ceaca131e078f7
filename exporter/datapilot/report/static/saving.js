// Save a table as CSV, and a chart as SVG or PNG with its title and legend.
"use strict";

const PAPER_FONT = "Helvetica, Arial, sans-serif";
const PAPER_MARGIN = 16;
const PANEL_GAP = 16;
const LINE_HEIGHT = 18;
// Three dots a pixel print at about 300 dpi. Browsers refuse a larger canvas than this.
const PNG = { scale: 3, longestSide: 16_000, mostDots: 2e8 };
// Outlines in a square of 12 around the origin.
const MARKERS = {
  circle: "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0 -10 0",
  square: "M-5-5h10v10h-10z",
  diamond: "M0-6L6 0L0 6L-6 0z",
  "triangle-up": "M0-6L6 5H-6z",
  "triangle-down": "M0 6L6-5H-6z",
  cross: "M-2-6h4v4h4v4h-4v4h-4v-4h-4v-4h4z",
  x: "M0-2.8L3-5.8L5.8-3L2.8 0L5.8 3L3 5.8L0 2.8L-3 5.8L-5.8 3L-2.8 0L-5.8-3L-3-5.8z",
};

function download(title, suffix, blob) {
  const name = title
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]+/gu, "-")
    .slice(0, 80)
    .replace(/^-|-$/g, "");
  const href = URL.createObjectURL(blob);
  el("a", { href, download: `${name || "datapilot"}.${suffix}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function csvCell(value) {
  if (typeof value !== "string") return String(value ?? "");
  // A spreadsheet would run such text as a formula.
  const text = /^[-=+@\t\r']/.test(value) ? `'${value}` : value;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** Columns are those of `dataTable`. Values are saved unrounded, in seconds and bytes. */
function saveCsv(title, columns, rows) {
  const saved = columns.flatMap(({ title, unit, value, saved }) =>
    Object.entries(saved ?? { [unit && unit !== "count" ? `${title} (${unit})` : title]: value }),
  );
  const lines = [saved.map(([heading]) => heading), ...rows.map((row) => saved.map(([, value]) => value(row)))];
  download(
    title,
    "csv",
    new Blob(
      lines.map((cells) => `${cells.map(csvCell)}\n`),
      { type: "text/csv" },
    ),
  );
}

const ruler = el("canvas").getContext("2d");

function textWidth(text, size = 12, weight = 400) {
  ruler.font = `${weight} ${size}px ${PAPER_FONT}`;
  return Math.ceil(ruler.measureText(text).width);
}

function svgText(text, x, y, attributes = {}) {
  return svg("text", { x, y, "font-size": 12, fill: INK, ...attributes }, text);
}

function inRowsOf(count, panels) {
  return [...groupBy(panels.entries(), ([index]) => Math.floor(index / count)).values()].map((row) =>
    row.map(([, panel]) => panel),
  );
}

/** Items in lines no wider than `width`. Each gets its `x` and its `line`. */
function flowed(items, widthOf, width) {
  let [x, line] = [0, 0];
  return items.map((item) => {
    if (x > 0 && x + widthOf(item) > width) [x, line] = [0, line + 1];
    x += widthOf(item);
    return { item, x: x - widthOf(item), line };
  });
}

/** One drawing of a whole chart. `panels` are rows of {heading, width, height, draw}, and `draw` gives an SVG element. */
async function paperOf({ title, note = "", legend = [], panels }) {
  const entryWidth = ({ text }) => textWidth(text) + 34;
  const panelWidth = ({ heading = "", width }) => Math.max(width, textWidth(heading, 12, 700)) + PANEL_GAP;
  const rowWidths = panels.map((row) => row.reduce((sum, panel) => sum + panelWidth(panel), -PANEL_GAP));
  const width = extent([textWidth(title, 16, 700), ...rowWidths, ...legend.map(entryWidth)])[1];
  const parts = [svgText(title, 0, 16, { "font-size": 16, "font-weight": 700 })];
  let y = 20;

  const words = flowed(note.split(" ").filter(Boolean), (word) => textWidth(`${word} `), width);
  for (const line of groupBy(words, (word) => word.line).values()) {
    parts.push(svgText(line.map(({ item }) => item).join(" "), 0, (y += LINE_HEIGHT), { fill: MUTED }));
  }
  for (const line of groupBy(flowed(legend, entryWidth, width), (entry) => entry.line).values()) {
    y += LINE_HEIGHT + 4;
    for (const { item, x } of line) {
      const marker = {
        d: MARKERS[item.shape ?? "square"],
        fill: item.colour,
        transform: `translate(${x + 6} ${y - 4})`,
      };
      parts.push(svg("path", marker), svgText(item.text, x + 18, y));
    }
  }
  for (const row of panels) {
    const top = y + PANEL_GAP + (row.some(({ heading }) => heading) ? LINE_HEIGHT : 0);
    let x = 0;
    for (const panel of row) {
      if (panel.heading) parts.push(svgText(panel.heading, x, top - 6, { "font-weight": 700 }));
      parts.push(svg("g", { transform: `translate(${x} ${top})` }, await panel.draw()));
      [x, y] = [x + panelWidth(panel), Math.max(y, top + panel.height)];
    }
  }
  const size = { width: width + 2 * PAPER_MARGIN, height: y + 2 * PAPER_MARGIN };
  return svg(
    "svg",
    { ...size, viewBox: `0 0 ${size.width} ${size.height}`, "font-family": PAPER_FONT },
    svg("rect", { ...size, fill: "#fff" }),
    svg("g", { transform: `translate(${PAPER_MARGIN} ${PAPER_MARGIN})` }, ...parts),
  );
}

async function asPng(svgBlob) {
  const image = el("img", { src: URL.createObjectURL(svgBlob) });
  await image.decode();
  const { width, height } = image;
  const scale = Math.min(
    PNG.scale,
    PNG.longestSide / Math.max(width, height),
    Math.sqrt(PNG.mostDots / width / height),
  );
  const canvas = el("canvas", { width: width * scale, height: height * scale });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  URL.revokeObjectURL(image.src);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

/** `describe` gives what `paperOf` takes, and the `columns` and `rows` of the figures that are drawn. */
function saveButtons(describe) {
  async function save(format) {
    const chart = describe();
    if (format === "csv") return saveCsv(chart.title, chart.columns, chart.rows);
    const drawing = new Blob([new XMLSerializer().serializeToString(await paperOf(chart))], { type: "image/svg+xml" });
    download(chart.title, format, format === "svg" ? drawing : await asPng(drawing));
  }
  return el(
    "span.saving",
    ["svg", "png", "csv"].map((format) => saveButton(format, () => save(format))),
  );
}

function saveButton(format, onclick) {
  const name = format.toUpperCase();
  return el("button.save", { type: "button", ariaLabel: `Save as ${name}`, title: `Save as ${name}`, onclick }, name);
}
