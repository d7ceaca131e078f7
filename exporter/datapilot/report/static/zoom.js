// A chart's zoom, in the address and by keyboard.
"use strict";

// By key: how far the view moves across and up, as a share of itself, and by what its size is multiplied.
const ZOOM_KEYS = {
  ArrowLeft: [-0.2, 0, 1],
  ArrowRight: [0.2, 0, 1],
  ArrowUp: [0, 0.2, 1],
  ArrowDown: [0, -0.2, 1],
  "+": [0, 0, 0.5],
  "=": [0, 0, 0.5],
  "-": [0, 0, 2],
};

/**
 * `key` names the chart in the address. `xaxis` and `yaxis` are the size of each zoomable axis's unit, or "date".
 * The address holds seconds and bytes, so it stays right when new figures change the unit.
 */
function keepZoom(element, { key, ...units }) {
  const axes = Object.keys(units);
  const toBase = (name, end) => (units[name] === "date" ? secondsOf(end) : Number((end * units[name]).toPrecision(9)));
  const fromBase = (name, end) => (units[name] === "date" ? utcTime(end, 23) : end / units[name]);
  const shown = () => axes.flatMap((name) => element.layout[name].range.map((end) => toBase(name, end)));
  const show = (ends) => {
    const ranges = axes.map((name, n) => [
      `${name}.range`,
      ends.slice(2 * n, 2 * n + 2).map((end) => fromBase(name, end)),
    ]);
    return Plotly.relayout(element, Object.fromEntries(ranges));
  };
  const whole = shown();
  const asked = address.get(`zoom.${key}`)?.split("_").map(Number);
  const isUsable = (end, n) => Math.abs(end) < (units[axes[n >> 1]] === "date" ? 1e11 : Infinity);
  let last = String(whole);
  if (asked?.length === whole.length && asked.every(isUsable)) {
    show(asked);
    last = String(shown());
  }

  let isRepeat = false;
  element.on("plotly_relayout", () => {
    if (!element.isConnected || String(shown()) === last) return;
    last = String(shown());
    address.set({ [`zoom.${key}`]: last === String(whole) ? null : shown().join("_") }, { minor: isRepeat });
    isRepeat = false;
  });
  Object.assign(element, {
    tabIndex: 0,
    role: "group",
    ariaDescription: "Plus and minus zoom, arrows pan, and 0 resets.",
  });
  element.onkeydown = (event) => {
    const step = ZOOM_KEYS[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(step || event.key === "0")) return;
    // A chart that only zooms across leaves these keys to scroll the page.
    if (step?.[1] && axes.length === 1) return;
    event.preventDefault();
    isRepeat = event.repeat;
    if (!step) return show(whole);
    const ends = shown();
    const moved = (_, n) => {
      const [low, high] = ends.slice(2 * n);
      return [-0.5, 0.5].map((side) => (low + high) / 2 + (high - low) * (step[n] + side * step[2]));
    };
    show(axes.flatMap(moved));
  };
}

/** Plotly writes a date with as few parts as it needs, and with no zone. */
function secondsOf(date) {
  const [year, month = 1, day = 1, hours = 0, minutes = 0, seconds = 0] = date.split(/[- :]/).map(Number);
  return Number((Date.UTC(year, month - 1, day, hours, minutes) / 1000 + seconds).toFixed(3));
}
