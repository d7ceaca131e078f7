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
const LABEL_LENGTH = 22;

/** A colouring is {of(cluster) → {colour, text}, legend}. */
function byFeature(index) {
  const feature = features[index];
  const [least, most] = extent(clusters.map(({ medians }) => medians[index]).filter((median) => median !== null));
  const range = { ...feature, least, most };
  const place = placer(range);
  const entry = (at) => ({
    colour: rampColour(RAMP, at),
    shape: "circle",
    text: figure(at ? valueAt(range, at) : least, feature),
  });
  return {
    of: ({ medians: { [index]: median } }) => ({
      colour: median === null ? OTHER_COLOUR : rampColour(RAMP, place(median) || 0),
      text: `${feature.title}: median ${figure(median, feature)}`,
    }),
    legend: (least < most ? [0, 0.25, 0.5, 0.75, 1] : [0]).map(entry),
  };
}

function byCategory(category) {
  const commonest = clusters.map((cluster) => mixOf(category, cluster)[0]);
  const leads = ({ id, size }) => commonest[id][1] / size >= dominantShare;
  const used = [...new Set(clusters.filter(leads).map(({ id }) => commonest[id][0]))].sort((a, b) => a - b);
  const entry = (colour, text) => ({ colour, shape: "circle", text });
  return {
    of: (cluster) => {
      const [code, count] = commonest[cluster.id];
      return {
        colour: leads(cluster) ? valueColour(category, code) : OTHER_COLOUR,
        text: `${category.title}: ${percent(count / cluster.size)} ${category.values[code]}`,
      };
    },
    legend: [
      ...used.map((code) => entry(valueColour(category, code), labelOf(category, code))),
      ...(clusters.every(leads) ? [] : [entry(OTHER_COLOUR, "mixed")]),
    ],
  };
}

/** What the tree can be coloured by. The first is the default. */
const colourings = [
  ...categories
    .toSorted((a, b) => b.isApplication - a.isApplication)
    .map((category) => ({
      group: "Categories",
      key: category.title,
      title: category.title,
      make: () => byCategory(category),
    })),
  ...features.map(({ title }, index) => ({
    group: "Median of a feature",
    key: `median ${title}`,
    title,
    make: () => byFeature(index),
  })),
];

/**
 * The jobs that have every word in their name or in a category, by cluster: those `within` it, and those whose `own`
 * smallest cluster it is. Null with no words.
 */
function searchClusters(text) {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  if (!words.length) return null;
  const tests = words.map((word) => {
    const has = (text) => text.toLowerCase().includes(word);
    const columns = categories.map((category) => [codesOf(category), category.values.map(has)]);
    return (row) => columns.some(([codes, hits]) => hits[codes[row]]) || has(names[row]);
  });
  const own = clusters.map(() => 0);
  for (let row = 0; row < everyone.size; row++) if (tests.every((test) => test(row))) own[finestOf[row]]++;
  const within = [...own];
  for (const { id, parent } of clusters.toReversed()) if (id) within[parent] += within[id];
  return { own, within };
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
        briefMarks(cluster, 3),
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
  Object.assign(chart, { tabIndex: 0, role: "group", ariaDescription: "The arrow keys walk the tree." });
  chart.onkeydown = (event) => {
    const neighbours = neighboursOf(selected);
    if (!(event.key in neighbours) || event.altKey || event.metaKey) return;
    event.preventDefault();
    if (neighbours[event.key]) onSelect(neighbours[event.key]);
  };
  return chart;
}

function neighboursOf(cluster) {
  const parent = clusters[cluster.parent];
  const sibling = (step) => parent?.children[parent.children.indexOf(cluster) + step];
  return { ArrowUp: parent, ArrowDown: cluster.children[0], ArrowLeft: sibling(-1), ArrowRight: sibling(1) };
}

/** Scroll a wide tree sideways, if the cluster is out of view. */
function revealInTree(tree, { id }) {
  const x = ((positions[id].x + 0.9) / (leaves.length + 0.8)) * tree.scrollWidth;
  const margin = tree.clientWidth / 8;
  if (x < tree.scrollLeft + margin || x > tree.scrollLeft + tree.clientWidth - margin)
    tree.scrollLeft = x - tree.clientWidth / 2;
}

function treeOnPaper(chart, { colour, colouring }) {
  const median = (feature, index) => ({ title: `Median ${feature.title}`, value: ({ medians }) => medians[index] });
  const coloured = colour ? ` Colour: ${colour.key}.` : "";
  return {
    title: "Hierarchy of job clusters",
    note: `Each circle is a cluster, sized by its jobs. The higher a split, the more its branches differ.${coloured}`,
    legend: colouring.legend,
    panels: [[plotPanel(chart, { width: Math.max(800, leaves.length * PIXELS_PER_LEAF + 100) })]],
    columns: [
      ...[textColumn("Cluster", "id"), textColumn("Parent", "parent"), textColumn("Jobs", "size")],
      ...(application
        ? [textColumn(`Most common ${application.title}`, "application"), textColumn("Its share", "application_share")]
        : []),
      ...features.map(median),
    ],
    rows: clusters,
  };
}
