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
const REFERENCE_LINE = { color: INK, width: 1.3, dash: "3px,2px" };

function styleOf(number) {
  return { colour: PALETTE[number % PALETTE.length], shape: SHAPES[number % SHAPES.length] };
}

function swatch({ colour, shape }) {
  return el(`i.swatch.${shape}`, { style: { background: colour } });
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
const drawn = new Set();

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

addEventListener("beforeprint", () => [...waitingToDraw.keys()].forEach(drawNow));

/**
 * An element of this height, drawn when it comes into view. `describe` returns {traces, layout}, and may
 * add `zoomable` and `on`, Plotly's event handlers by name.
 */
function plot(height, label, describe) {
  const element = el("div.plot", { role: "img", ariaLabel: label, style: { height: `${height}px` } });
  waitingToDraw.set(element, () => {
    const { traces, layout, zoomable = false, on = {} } = describe();
    const shared = {
      font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: MUTED },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      showlegend: false,
      hovermode: "closest",
      // On a touch screen, a drag must scroll the page until a tool is chosen.
      dragmode: zoomable && matchMedia("(hover: hover)").matches ? "zoom" : false,
      hoverlabel: { bgcolor: "#fff", bordercolor: AXIS, font: { color: INK, size: 12 }, align: "left" },
      modebar: { bgcolor: "rgba(255,255,255,0.9)", color: "#8b94a3", activecolor: INK },
    };
    const config = {
      displaylogo: false,
      showTips: false,
      doubleClick: "reset",
      displayModeBar: zoomable && "hover",
      modeBarButtons: [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "resetScale2d"]],
    };
    Plotly.newPlot(element, traces, { ...shared, ...layout }, config);
    for (const [event, handler] of Object.entries(on)) element.on(event, handler);
    drawn.add(element);
    widthWatcher.observe(element);
  });
  viewWatcher.observe(element);
  return element;
}

/** Replace an element's content, and free the charts that were in it. */
function replaceContent(container, ...children) {
  for (const element of container.querySelectorAll(".plot")) {
    waitingToDraw.delete(element);
    viewWatcher.unobserve(element);
    widthWatcher.unobserve(element);
    if (drawn.delete(element)) Plotly.purge(element);
  }
  container.replaceChildren(...children.flat().filter(Boolean));
}
