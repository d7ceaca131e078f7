// Figures as people read them. `readable` follows units.py, and a test holds the two together.
"use strict";

const MISSING = "–";

// From this magnitude on: [magnitude, size of the unit, its name].
const SCALES = {
  seconds: [
    [0, 0.001, "ms"],
    [1, 1, "s"],
    [120, 60, "min"],
    [7200, 3600, "h"],
  ],
  bytes: ["B", "KiB", "MiB", "GiB", "TiB", "PiB"].map((name, power) => [power && 1024 ** power, 1024 ** power, name]),
  joules: ["mWh", "Wh", "kWh", "MWh"].map((name, power) => [power && 3.6 * 1000 ** power, 3.6 * 1000 ** power, name]),
  grams: ["mg", "g", "kg", "t"].map((name, power) => [power && 1000 ** (power - 1), 1000 ** (power - 1), name]),
  count: [
    [0, 1, ""],
    [1e5, 1e3, "k"],
    [1e6, 1e6, "M"],
    [1e9, 1e9, "G"],
  ],
};

/** The unit that suits a magnitude: divide by `size`, and write `suffix` after. */
function scaleFor(magnitude, unit) {
  const [, size, name] = SCALES[unit].findLast(([from]) => Math.abs(magnitude) >= from);
  return { size, suffix: name && ` ${name}` };
}

const numberFormats = [];

function withDecimals(value, decimals) {
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  return (numberFormats[decimals] ??= new Intl.NumberFormat("en-US", digits)).format(value);
}

function readable(value, unit) {
  if (value == null) return MISSING;
  if (unit === "count") return withDecimals(value, Number.isInteger(value) ? 0 : 1);
  const { size, suffix } = scaleFor(value, unit);
  return withDecimals(value / size, suffix === " ms" || suffix === " B" ? 0 : 1) + suffix;
}

/** "112.8 ± 1.5 h", to four digits. Neighbours share a scale, unless that would round one away. */
function meanWithError(mean, error, unit, shared) {
  const { size, suffix } = mean === 0 || Math.abs(mean) >= shared.size / 10 ? shared : scaleFor(mean, unit);
  const isWhole = [mean, error].every((value) => Number.isInteger(Number((value / size).toPrecision(12))));
  const magnitude = Math.floor(Math.log10(Math.abs(mean || error) / size));
  const decimals = isWhole ? 0 : Math.min(Math.max(3 - magnitude, 0), unit === "count" ? 2 : 3);
  const shown = (value) => withDecimals(value / size, decimals);
  if (error === null) return shown(mean) + suffix;
  if (error === 0) return `${shown(mean)} ± 0${suffix}`;
  const finest = size / 10 ** decimals;
  return `${shown(mean)} ± ${error < finest / 2 ? `<${shown(finest)}` : shown(error)}${suffix}`;
}

function counted(number, noun) {
  return `${withDecimals(number, 0)} ${noun}${number === 1 ? "" : "s"}`;
}

function isoTime(seconds) {
  return seconds == null ? null : new Date(seconds * 1000).toISOString();
}

/** UTC with no zone, which is also how Plotly takes a date without shifting it. */
function utcTime(seconds, length = 19) {
  return seconds == null ? MISSING : isoTime(seconds).slice(0, length).replace("T", " ");
}
