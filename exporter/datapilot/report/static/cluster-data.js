// The jobs of the cluster page. A row is a position in every column, and a cluster is one stretch of rows.
"use strict";

const { clusters, features, categories, names, unusual, dominantShare, origins, droppedJobs } = pageData();
const everyone = clusters[0];
const application = categories.find((category) => category.isApplication);
const runCategory = categories.find((category) => category.links);
const OTHER_COLOUR = "#b9c0cb";
// The palette's grey is left to the values that have no colour of their own.
const COLOURED_VALUES = PALETTE.length - 1;
const BINS = 28;

const finestOf = new Uint32Array(everyone.size);
for (const cluster of clusters) {
  cluster.children = [];
  clusters[cluster.parent]?.children.push(cluster);
  // Children come after their parents, and paint over them.
  finestOf.fill(cluster.id, cluster.start, cluster.start + cluster.size);
}

function unpacked(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text).buffer;
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return bytes.buffer;
}

/** Columns are unpacked when first used, so that the page opens quickly. NaN is unknown. */
function valuesOf(feature) {
  const packed = () => document.getElementById(`column-${features.indexOf(feature)}`).textContent;
  return (feature.values ??= new (feature.bytes === 8 ? Float64Array : Float32Array)(unpacked(packed())));
}

/** Null where it is unknown. Single precision holds seven digits, and what it shows beyond those is noise. */
function exactValue(feature, row) {
  const value = valuesOf(feature)[row];
  if (Number.isNaN(value)) return null;
  return feature.isRounded ? Number(value.toPrecision(7)) : value;
}

function codesOf(category) {
  return (category.unpacked ??= new Uint32Array(unpacked(category.codes)));
}

/** From a value to its place between the data set's least (0) and greatest (1). */
function placer({ logOffset, least, most }) {
  const scaled = logOffset === null ? (value) => value : (value) => Math.log10(Math.max(value, 0) + logOffset);
  const [low, high] = [scaled(least), scaled(most)];
  return (value) => Math.min(Math.max((scaled(value) - low) / (high - low), 0), 1);
}

/** The reverse of `placer`. */
function exactValueAt({ logOffset, least, most }, place) {
  if (logOffset === null) return least + place * (most - least);
  const low = Math.max(least, 0) + logOffset;
  return low * ((most + logOffset) / low) ** place - logOffset;
}

/** With no more digits than a pixel of an axis tells apart. */
function valueAt(feature, place) {
  const value = exactValueAt(feature, place);
  const rounded = Array.from({ length: 14 }, (_, digits) => Number(value.toPrecision(digits + 2)));
  return rounded.find((one) => Math.abs(placer(feature)(one) - place) < 0.002) ?? value;
}

function placesOf(feature) {
  return (feature.places ??= valuesOf(feature).map(placer(feature)));
}

function histogramOf(feature, { id, start, size }) {
  feature.histograms ??= new Map();
  if (!feature.histograms.has(id)) {
    const counts = new Array(BINS).fill(0);
    const places = placesOf(feature);
    for (let row = start; row < start + size; row++) {
      if (places[row] >= 0) counts[Math.min(Math.floor(places[row] * BINS), BINS - 1)]++;
    }
    const known = counts.reduce((sum, count) => sum + count);
    feature.histograms.set(id, { shares: counts.map((count) => count / (known || 1)), known });
  }
  return feature.histograms.get(id);
}

/** [code, jobs] for each of the category's values in a cluster, most common first. */
function mixOf(category, { start, size }) {
  const counts = new Uint32Array(category.values.length);
  const codes = codesOf(category);
  for (let row = start; row < start + size; row++) counts[codes[row]]++;
  return [...counts.entries()].filter(([, count]) => count).sort((a, b) => b[1] - a[1]);
}

function valueColour({ unknown }, code) {
  if (code === unknown) return OTHER_COLOUR;
  if (code < COLOURED_VALUES) return PALETTE[code];
  // Past the palette, hues step by the golden angle, so that neighbours differ.
  return `hsl(${Math.round(code * 137.5) % 360}, 42%, ${code % 2 ? 66 : 46}%)`;
}

function percent(share) {
  if (share > 0 && share < 0.01) return share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
  // Rounding must not make a mixed cluster look like one that reached the threshold.
  if (share < dominantShare && share >= dominantShare - 0.005) return `${(Math.floor(1000 * share) / 10).toFixed(1)}%`;
  return share > 0.99 && share < 1 ? ">99%" : `${Math.round(100 * share)}%`;
}

const threeDigits = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 }).format;

function figure(value, { unit }) {
  if (value == null || Number.isNaN(value)) return MISSING;
  if (unit === "share") return percent(value);
  if (unit === "percent") return `${threeDigits(value)}%`;
  if (unit === "rate") return `${readable(value, "bytes")}/s`;
  if (unit !== "number") return readable(value, unit);
  if (Math.abs(value) >= 1e12) return value.toExponential(2);
  const { size, suffix } = scaleFor(value, "count");
  return size === 1 && Math.abs(value) >= 100 ? withDecimals(value, 0) : threeDigits(value / size) + suffix;
}

function clusterName({ id }) {
  return id ? `Cluster ${id}` : "All jobs";
}

function labelOf(category, code) {
  return (category.labels ?? category.values)[code];
}

function dominantName({ application: name, application_share: share }) {
  return share >= dominantShare ? labelOf(application, application.values.indexOf(name)) : "";
}

/** A job is often named after its step, which is then shortened in its name too. */
function jobName(row) {
  const code = application && codesOf(application)[row];
  const step = application?.values[code];
  return step && names[row].startsWith(step) ? labelOf(application, code) + names[row].slice(step.length) : names[row];
}

function briefMarks({ marks }, count) {
  return marks.slice(0, count).map(([index, deviation]) => `${deviation > 0 ? "▲" : "▼"} ${features[index].title}`);
}

/** "12 times higher", "lower": how a value stands to another. */
function comparedWith(value, usual, feature) {
  const direction = value > usual ? "higher" : "lower";
  const factor = Math.max(value / usual, usual / value);
  if (feature.logOffset === null || !(factor >= 2)) return direction;
  return factor > 1000 ? `far ${direction}` : `${Number(factor.toPrecision(2))} times ${direction}`;
}

/** The features in which these clusters are furthest from the average, then the rest. */
function markedFirst(chosen) {
  const marks = chosen.flatMap((cluster) => cluster.marks).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  return [...new Set([...marks.map(([index]) => features[index]), ...features])];
}

/** The features whose medians differ most among these clusters come first. */
function differingFirst(chosen) {
  const spread = (feature, index) => {
    const medians = chosen.map((cluster) => cluster.medians[index]).filter((median) => median !== null);
    const [low, high] = extent(medians.map(placer(feature)));
    return medians.length ? high - low : 0;
  };
  const spreads = new Map(features.map((feature, index) => [feature, spread(feature, index)]));
  return markedFirst(chosen).sort((a, b) => spreads.get(b) - spreads.get(a));
}
