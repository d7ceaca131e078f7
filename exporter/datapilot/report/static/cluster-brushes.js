// The ranges that the reader keeps on the axes of the parallel coordinates.
"use strict";

const LEAST_DRAG_PIXELS = 3;
const KEY_STEP = 0.05;

/** The least and greatest value that each brushed feature keeps. The address has them as TITLE_LOW_HIGH. */
function brushesInAddress() {
  const brushes = new Map();
  for (const text of address.all("range")) {
    const [, title, ...ends] = /^(.*)_([^_]*)_([^_]*)$/s.exec(text) ?? [];
    const feature = features.find((one) => one.title === title);
    const range = ends.map((end, index) => (end ? Number(end) : index ? Infinity : -Infinity));
    if (feature && range[0] <= range[1]) brushes.set(feature, range);
  }
  return brushes;
}

function brushesAsParameters(brushes) {
  const end = (value) => (Number.isFinite(value) ? value : "");
  return { range: [...brushes].map(([{ title }, range]) => [title, ...range.map(end)].join("_")), "jobs.from": null };
}

function rangeText(feature, [low, high]) {
  return `${feature.title} from ${figure(Math.max(low, feature.least), feature)} to ${figure(Math.min(high, feature.most), feature)}`;
}

/** An axis on which a drag or the keys set `brushes` for its feature. `onChange` hears whether the change is over. */
function brushableAxis(feature, left, brushes, onChange) {
  const labels = [el("b.low"), el("b.high")];
  const brush = el("i.brush", labels);
  const element = el(
    "div.axis",
    { data: { feature: feature.title }, style: { left, top: `${AXIS_TOP}px`, height: `${AXIS_HEIGHT}px` } },
    el("span.most", figure(feature.most, feature)),
    el("span.least", figure(feature.least, feature)),
    brush,
  );
  const places = () => brushes.get(feature)?.map(placer(feature)) ?? [0, 1];

  function show() {
    const [range, [low, high]] = [brushes.get(feature), places()];
    brush.hidden = !range;
    Object.assign(brush.style, { top: `${100 * (1 - high)}%`, height: `${100 * (high - low)}%` });
    labels.forEach(
      (label, end) => (label.textContent = Number.isFinite(range?.[end]) ? figure(range[end], feature) : ""),
    );
    element.ariaLabel = range ? rangeText(feature, range) : feature.title;
  }

  function setPlaces(low, high, isOver) {
    // Many jobs lie exactly at an end, where a drag cannot quite begin.
    const slack = LEAST_DRAG_PIXELS / AXIS_HEIGHT;
    const range = [
      low < slack ? -Infinity : valueAt(feature, low),
      high > 1 - slack ? Infinity : valueAt(feature, high),
    ];
    if (high - low < slack) brushes.delete(feature);
    else brushes.set(feature, range);
    onChange(isOver);
  }

  const placeAt = ({ clientY }) =>
    Math.min(Math.max(1 - (clientY - element.getBoundingClientRect().top) / AXIS_HEIGHT, 0), 1);
  let from = null;
  const follow = (event, isOver) => {
    if (from !== null) setPlaces(...extent([from, placeAt(event)]), isOver);
    if (isOver) from = null;
  };
  element.onpointerdown = (event) => {
    from = placeAt(event);
    element.setPointerCapture(event.pointerId);
  };
  element.onpointermove = (event) => follow(event, false);
  element.onpointerup = (event) => follow(event, true);
  element.onpointercancel = () => (from = null);
  Object.assign(element, {
    tabIndex: 0,
    role: "group",
    ariaDescription: "Up and Down move the lower end, and with Shift the upper. Escape lets go.",
  });
  element.onkeydown = (event) => {
    if (event.key === "Escape") return setPlaces(0, 0, true);
    const step = { ArrowUp: KEY_STEP, ArrowDown: -KEY_STEP }[event.key];
    if (!step) return;
    event.preventDefault();
    const [low, high] = places();
    const moved = event.shiftKey ? [low, Math.min(high + step, 1)] : [Math.max(low + step, 0), high];
    if (moved[1] - moved[0] >= KEY_STEP / 2) setPlaces(...moved, true);
  };
  return { element, show };
}
