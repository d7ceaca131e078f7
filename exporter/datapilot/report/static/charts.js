// What all charts share: colours, Plotly's settings, and drawing only what is in view.
"use strict";

// Okabe and Ito's colours, which people with any common colour blindness tell apart, then a grey.
const PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#555b66"];
// Seven shapes and eight colours pair up in 56 ways before one repeats.
const SHAPES = ["circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "x"];
const INK = "#1d2430";
const MUTED = "#606b7b";
const GRID = "#eceef2";
const AXIS = "#c5cbd4";
// Plotly's tools appear in the top margin, where they cover no point.
const TOOLS_HEIGHT = 28;
const REFERENCE_LINE = { color: INK, width: 1.3, dash: "3px,2px" };

function styleOf(number) {
  return { colour: PALETTE[number % PALETTE.length], shape: SHAPES[number % SHAPES.length] };
}

function swatch({ colour, shape }) {
  return el(`i.swatch.${shape}`, { style: { background: colour } });
}

/** Entries are {colour, shape, text}, as a saved chart takes them too. */
function legendOf(entries) {
  return entries.map(({ colour, shape = "square", text }) => el("span", colour && swatch({ colour, shape }), text));
}

/** The colour at a place from 0 to 1 along a list of [red, green, blue]. */
function rampColour(ramp, place) {
  const at = Math.min(Math.max(place, 0) * (ramp.length - 1), ramp.length - 1.001);
  const [from, to] = ramp.slice(Math.floor(at));
  return `rgb(${from.map((part, index) => Math.round(part + (to[index] - part) * (at % 1)))})`;
}

/** Plotly reads tags, entities and %{fields} in its strings. Pass every user's text through this. */
function plotText(text) {
  return String(text).replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** A tooltip: a bold first line, then the other lines that are not empty. */
function tooltip(title, ...lines) {
  return [`<b>${plotText(title)}</b>`, ...lines.flat().filter(Boolean).map(plotText)].join("<br>");
}

function axis(settings) {
  return { gridcolor: GRID, zerolinecolor: AXIS, linecolor: AXIS, tickfont: { size: 11 }, ...settings };
}

function figureAxis(scale, settings) {
  const ticks = { ticksuffix: scale.suffix, labelalias: { [`0${scale.suffix}`]: "0" }, ticklabelstandoff: 3 };
  return axis({ ...ticks, exponentformat: "none", separatethousands: true, nticks: 5, ...settings });
}

/** A unit for these values, and a range in it that holds them and zero, with a share to spare. */
function rangeFromZero(values, unit, spare) {
  const [low, high] = extent([0, ...values]);
  const scale = scaleFor(Math.max(high, -low) || 1, unit);
  const margin = (high - low) * spare;
  return { scale, range: high === low ? [0, 1] : [low && low - margin, high + margin].map((end) => end / scale.size) };
}

const waitingToDraw = new Map();
const drawn = new Map();

const viewWatcher = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && drawNow(entry.target)),
  { rootMargin: "150px" },
);
const widthWatcher = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const drawnWidth = Number(target.querySelector(".main-svg")?.getAttribute("width"));
    if (target.clientWidth && Math.abs(target.clientWidth - drawnWidth) > 1) Plotly.Plots.resize(target);
  }
});

function drawNow(element) {
  if (!window.Plotly) return addEventListener("DOMContentLoaded", () => drawNow(element));
  const draw = waitingToDraw.get(element);
  waitingToDraw.delete(element);
  viewWatcher.unobserve(element);
  draw?.();
}

function whenInView(element, draw) {
  waitingToDraw.set(element, draw);
  viewWatcher.observe(element);
}

/** The watcher comes a frame later, in which the page would blink. */
function drawWhatIsInView() {
  const isInView = ({ top, bottom }) => bottom > 0 && top < innerHeight;
  [...waitingToDraw.keys()].filter((element) => isInView(element.getBoundingClientRect())).forEach(drawNow);
}

addEventListener("beforeprint", () => [...waitingToDraw.keys()].forEach(drawNow));

/**
 * An element of this height, drawn when it comes into view. `describe` returns {traces, layout}, and may add
 * `on`, Plotly's event handlers by name; `zoom`, as `keepZoom` takes it; and `onPaper`, changes to a saved layout.
 */
function plot(height, label, describe) {
  const element = el("div.plot", { role: "img", ariaLabel: label, style: { height: `${height}px` } });
  whenInView(element, () => {
    const { traces, layout, zoom, on = {}, onPaper } = describe();
    const shared = {
      font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: MUTED },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      showlegend: false,
      hovermode: "closest",
      // On a touch screen, a drag must scroll the page until a tool is chosen.
      dragmode: zoom && matchMedia("(hover: hover)").matches ? "zoom" : false,
      hoverlabel: { bgcolor: "#fff", bordercolor: AXIS, font: { color: INK, size: 12 }, align: "left" },
      modebar: { bgcolor: "rgba(0,0,0,0)", color: "#8b94a3", activecolor: INK },
    };
    const config = {
      displaylogo: false,
      showTips: false,
      doubleClick: "reset",
      displayModeBar: Boolean(zoom) && "hover",
      modeBarButtons: [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "resetScale2d"]],
    };
    if (zoom) layout.margin = { ...layout.margin, t: TOOLS_HEIGHT };
    Plotly.newPlot(element, traces, { ...shared, ...layout }, config);
    for (const [event, handler] of Object.entries(on)) element.on(event, handler);
    if (zoom) keepZoom(element, zoom);
    drawn.set(element, onPaper);
    widthWatcher.observe(element);
  });
  return element;
}

/** A chart as it is now, zoom included, for `paperOf`. */
function plotPanel(element, { heading, width, height = parseFloat(element.style.height) }) {
  async function draw() {
    drawNow(element);
    const layout = { ...structuredClone(element.layout), font: { family: PAPER_FONT, size: 12, color: INK } };
    const figure = { data: element.data, layout: { ...layout, ...drawn.get(element)?.(layout) } };
    const text = await Plotly.toImage(figure, { format: "svg", width, height, imageDataOnly: true });
    return new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
  }
  return { heading, width, height, draw };
}

/** Replace an element's content, and free the charts that were in it. */
function replaceContent(container, ...children) {
  for (const element of [...waitingToDraw.keys(), ...drawn.keys()]) {
    if (element === container || !container.contains(element)) continue;
    waitingToDraw.delete(element);
    viewWatcher.unobserve(element);
    widthWatcher.unobserve(element);
    if (drawn.delete(element)) Plotly.purge(element);
  }
  container.replaceChildren(...children.flat().filter(Boolean));
}
