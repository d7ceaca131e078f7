// The hierarchy as a dendrogram, with its colours and its search.
"use strict";

// Viridis, less its palest end.
const RAMP = [
  [68, 1, 84],
  [59, 82, 139],
  [33, 145, 140],
  [94, 201, 98],
  [240, 220, 30],
];
const PIXELS_PER_LEAF = 17;
const LEGEND_ENTRIES = 8;
const LABEL_LENGTH = 22;

function rampColour(place) {
  const at = Math.min(place * (RAMP.length - 1), RAMP.length - 1.001);
  const [from, to] = RAMP.slice(Math.floor(at));
  return `rgb(${from.map((part, index) => Math.round(part + (to[index] - part) * (at % 1)))})`;
}

/** A colouring is {of(cluster) → {colour, text}, legend}. */
function byFeature(index) {
  const feature = features[index];
  const [least, most] = extent(clusters.map(({ medians }) => medians[index]).filter((median) => median !== null));
  const place = placer({ ...feature, least, most });
  const ramp = el("i.ramp", { style: { background: `linear-gradient(90deg, ${RAMP.map((rgb) => `rgb(${rgb})`)})` } });
  return {
    of: ({ medians: { [index]: median } }) => ({
      colour: median === null ? OTHER_COLOUR : rampColour(place(median) || 0),
      text: `${feature.title}: median ${figure(median, feature)}`,
    }),
    legend: [el("span", el("span.muted", "Median"), figure(least, feature), ramp, figure(most, feature))],
  };
}

function byCategory(category) {
  const commonest = clusters.map((cluster) => mixOf(category, cluster)[0]);
  const leads = ({ id, size }) => commonest[id][1] / size >= dominantShare;
  const used = [...new Set(clusters.filter(leads).map(({ id }) => commonest[id][0]))].sort((a, b) => a - b);
  const entry = (colour, text) => el("span", swatch({ colour, shape: "circle" }), text);
  return {
    of: (cluster) => {
      const [code, count] = commonest[cluster.id];
      return {
        colour: leads(cluster) ? valueColour(category, code) : OTHER_COLOUR,
        text: `${category.title}: ${percent(count / cluster.size)} ${category.values[code]}`,
      };
    },
    legend: [
      ...used
        .slice(0, LEGEND_ENTRIES)
        .map((code) => entry(valueColour(category, code), labelOf(category, category.values[code]))),
      used.length > LEGEND_ENTRIES && el("span.muted", `${used.length - LEGEND_ENTRIES} more`),
      !clusters.every(leads) && entry(OTHER_COLOUR, "mixed"),
    ].filter(Boolean),
  };
}

function colouringFor(key) {
  const [kind, index] = key.split(":");
  if (kind === "category") return byCategory(categories[index]);
  return kind === "feature" ? byFeature(Number(index)) : { of: () => ({ colour: PALETTE[0] }), legend: [] };
}

/** How many jobs of each cluster have every word in one of their categories. Null with no words. */
function searchClusters(text) {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  if (!words.length) return null;
  const tests = words.map((word) =>
    categories.map((category) => [codesOf(category), category.values.map((v) => v.toLowerCase().includes(word))]),
  );
  const found = clusters.map(() => 0);
  for (let row = 0; row < everyone.size; row++) {
    if (tests.every((columns) => columns.some(([codes, hits]) => hits[codes[row]]))) found[finestOf[row]]++;
  }
  for (const { id, parent } of clusters.toReversed()) if (id) found[parent] += found[id];
  return found;
}

const leaves = clusters.filter((cluster) => !cluster.children.length);
const positions = (() => {
  // Heights go by rank: on a true scale, the first splits would crowd at the top.
  const levels = clusters.flatMap(({ splits_at }) => splits_at ?? []).sort((a, b) => a - b);
  const placed = [];
  leaves.forEach(({ id }, x) => (placed[id] = { x, y: 0 }));
  for (const { id, children, splits_at } of clusters.toReversed()) {
    if (!children.length) continue;
    const x = (placed[children[0].id].x + placed[children.at(-1).id].x) / 2;
    placed[id] = { x, y: 0.12 + (0.88 * (levels.lastIndexOf(splits_at) + 1)) / levels.length };
  }
  return placed;
})();

function pathTo(cluster) {
  return cluster ? [...pathTo(clusters[cluster.parent]), cluster] : [];
}

function branchLines(children, line) {
  const corners = children.flatMap(({ id, parent }) => {
    const [from, to] = [positions[parent], positions[id]];
    return [from, { x: to.x, y: from.y }, to, { x: null, y: null }];
  });
  return { x: corners.map(({ x }) => x), y: corners.map(({ y }) => y), mode: "lines", line, hoverinfo: "skip" };
}

function leafLabel(leaf) {
  const name = dominantName(leaf) || (leaf.application ? "mixed" : "");
  const cut = name.length > LABEL_LENGTH ? `${name.slice(0, LABEL_LENGTH - 1)}…` : name;
  return plotText(leaf.id ? [cut, leaf.id].filter(Boolean).join(" · ") : "All jobs");
}

function treeChart({ selected, colouring, found, onSelect }) {
  const styles = clusters.map(colouring.of);
  const largest = Math.min(38, Math.max(24, 900 / leaves.length));
  const nodes = {
    x: positions.map(({ x }) => x),
    y: positions.map(({ y }) => y),
    mode: "markers",
    cliponaxis: false,
    marker: {
      size: clusters.map(({ size }) => 9 + (largest - 9) * Math.sqrt(size / everyone.size)),
      color: styles.map(({ colour }) => colour),
      opacity: clusters.map(({ id }) => (!found || found[id] ? 1 : 0.15)),
      line: {
        color: clusters.map((cluster) => (cluster === selected ? INK : "#fff")),
        width: clusters.map((cluster) => (cluster === selected ? 2.5 : 1)),
      },
    },
    hoverinfo: "text",
    hovertext: clusters.map((cluster) =>
      tooltip(
        `${clusterName(cluster)}: ${counted(cluster.size, "job")}`,
        styles[cluster.id].text,
        found && `${counted(found[cluster.id], "job")} found`,
        cluster.marks.slice(0, 3).map(([index, deviation]) => `${deviation > 0 ? "▲" : "▼"} ${features[index].title}`),
      ),
    ),
  };
  const chart = plot(Math.min(180 + 40 * leaves.length, 440), "The hierarchy of clusters", () => ({
    traces: [
      branchLines(clusters.slice(1), { color: AXIS, width: 1.2 }),
      branchLines(pathTo(selected).slice(1), { color: INK, width: 2 }),
      nodes,
    ],
    layout: {
      margin: { l: 10, r: 10, t: 14, b: 24 },
      xaxis: axis({
        range: [-0.9, leaves.length - 0.1],
        tickvals: leaves.map((_, x) => x),
        ticktext: leaves.map(leafLabel),
        autotickangles: [0, -60],
        automargin: true,
        ticklabelstandoff: 8,
        ticklabeloverflow: "allow",
        showgrid: false,
        zeroline: false,
        showline: false,
        linecolor: "#fff",
      }),
      yaxis: { visible: false, range: leaves.length > 1 ? [-0.06, 1.08] : [-1, 1] },
    },
    on: {
      plotly_click: ({ points }) => setTimeout(onSelect, 0, clusters[points[0].pointIndex]),
      plotly_hover: () => chart.classList.add("pointing"),
      plotly_unhover: () => chart.classList.remove("pointing"),
    },
  }));
  chart.style.minWidth = `${leaves.length * PIXELS_PER_LEAF}px`;
  return chart;
}
