// The cluster page: its state, and which parts follow from which.
"use strict";

const FOUND_LISTED = 8;
const part = (selector) => document.querySelector(selector);

const state = {
  selected: clusters[new URLSearchParams(location.search).get("cluster") - 0] ?? everyone,
  compared: new Array(MAX_COMPARED).fill(null),
  allFeatures: false,
  recordsOf: "selected",
  colouring: null,
  found: null,
};

const actions = {
  select(cluster) {
    Object.assign(state, { selected: cluster, recordsOf: "selected" });
    history.replaceState(null, "", `?cluster=${cluster.id}`);
    showTree();
    showClusters();
  },
  open(cluster) {
    actions.select(cluster);
    part("#cluster").scrollIntoView();
  },
  toggleCompared(cluster) {
    const slot = state.compared.indexOf(cluster);
    if (slot >= 0) state.compared[slot] = null;
    else state.compared[state.compared.indexOf(null)] = cluster;
    showClusters();
  },
  compare(chosen) {
    state.compared = state.compared.map((_, slot) => chosen[slot] ?? null);
    showClusters();
  },
  toggleFeatures() {
    state.allFeatures = !state.allFeatures;
    showClusters();
  },
};

function showTree() {
  const { scrollLeft } = part("#tree");
  const chart = treeChart({ ...state, onSelect: actions.select });
  replaceContent(part("#tree"), chart);
  // Waiting for it to come into view would make the tree blink at every click.
  drawNow(chart);
  part("#tree").scrollLeft = scrollLeft;
}

function showClusters() {
  const hadFocus = part("#cluster").contains(document.activeElement);
  replaceContent(part("#cluster"), clusterView(state, actions));
  if (hadFocus) part("#cluster .headline button").focus({ preventScroll: true });
  replaceContent(part("#compare .body"), comparisonView(state, actions));
  showRecords();
}

// The records need every column, so they wait until they are nearly in view.
let records = null;
const recordsWatcher = new IntersectionObserver(
  (entries) => entries.some((entry) => entry.isIntersecting) && drawRecords(),
  { rootMargin: "200px" },
);

function showRecords() {
  recordsWatcher.disconnect();
  recordsWatcher.observe(part("#records"));
}

function drawRecords() {
  recordsWatcher.disconnect();
  const groups = comparedGroups(state.compared);
  const choice = (value, text) => {
    const onchange = () => {
      state.recordsOf = value;
      drawRecords();
    };
    return el("label", el("input", { type: "radio", name: "records", checked: state.recordsOf === value, onchange }), el("span", text));
  };
  const choices = [choice("selected", clusterName(state.selected)), choice("compared", "Side by side")];
  const controls = groups.length > 0 && el("div.switch", { role: "radiogroup", ariaLabel: "Jobs shown" }, choices);
  const shown = groups.length && state.recordsOf === "compared" ? groups : [{ cluster: state.selected, colour: PALETTE[0] }];
  records = recordsView(shown, controls, actions.open);
  replaceContent(part("#records .body"), records.elements);
  records.draw(true);
}

function recolour() {
  state.colouring = colouringFor(part("#colour").value);
  part("#tree-legend").replaceChildren(...state.colouring.legend);
  showTree();
}

function search() {
  const found = (state.found = searchClusters(part("#search").value));
  const holders = found ? leaves.filter(({ id }) => found[id]).sort((a, b) => found[b.id] - found[a.id]) : [];
  const summary = found?.[0] ? `${counted(found[0], "job")}, in ${counted(holders.length, "finest cluster")}` : "No job matches";
  const chip = (leaf) => clusterChip(leaf, actions.select, `${withDecimals(found[leaf.id], 0)} found`);
  replaceContent(part("#found"), found && summary, holders.slice(0, FOUND_LISTED).map(chip));
  showTree();
}

function offerColours() {
  const group = (label, kind, items) =>
    el(
      "optgroup",
      { label },
      items.map(({ title }, index) => el("option", { value: `${kind}:${index}` }, title)),
    );
  part("#colour").append(group("Categories", "category", categories), group("Features", "feature", features));
  if (application) part("#colour").value = `category:${categories.indexOf(application)}`;
}

function tableOr(message, columns, rows, noun) {
  return rows.length ? dataTable(columns, rows, { pageSize: 10, noun }) : el("p.empty", message);
}

function dominatedTable() {
  const totals = new Map(mixOf(application, everyone).map(([code, count]) => [application.values[code], count]));
  const shareColumn = (title, value) => ({
    title,
    numeric: true,
    value,
    show: (cluster) => [percent(value(cluster)), el("span.share", el("i", { style: { width: `${100 * value(cluster)}%` } }))],
  });
  const marks = (cluster) =>
    cluster.marks.slice(0, 2).map(([index, deviation]) => `${deviation > 0 ? "▲" : "▼"} ${features[index].title}`);
  const columns = [
    { title: application.title, value: (cluster) => cluster.application, show: dominantName },
    clusterColumn((cluster) => cluster, actions.open),
    { title: "Level", value: ({ children }) => (children.length ? `splits in ${children.length}` : "finest") },
    figureColumn("Jobs", "size", "count"),
    shareColumn("Share of the cluster", (cluster) => cluster.application_share),
    shareColumn(`Share of the ${application.title.toLowerCase()}`, (c) => (c.application_share * c.size) / totals.get(c.application)),
    { title: "Marked by", value: (cluster) => marks(cluster).join(", ") },
  ];
  const rows = clusters.filter((cluster) => cluster.id && dominantName(cluster)).sort((a, b) => b.size - a.size);
  return tableOr("There is no such cluster.", columns, rows, "cluster");
}

function unusualTable() {
  const rowOf = ({ row }) => row;
  const value = (job) => valuesOf(features[job.feature])[job.row];
  const figureOf = (title, get) => ({ title, numeric: true, value: get, show: (job) => figure(get(job), features[job.feature]) });
  const difference = (job) => `${features[job.feature].title} ${comparedWith(value(job), job.usual, features[job.feature])}`;
  const columns = [
    nameColumn(rowOf),
    { title: "What is unusual", value: difference },
    figureOf("This job", value),
    figureOf("Median", (job) => job.usual),
    figureColumn("Of jobs", "peers", "count"),
    clusterColumn(({ row }) => clusters[finestOf[row]], actions.open),
    ...[...categories.filter((c) => c.links), application].map((category) => categoryColumn(category, rowOf)),
  ];
  return tableOr("None was found.", columns, unusual, "job");
}

/** In a file, a run's link opens the outline that the file carries. */
function openRunsIn(dialog) {
  let outlines;
  part("main").addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#run=']");
    if (!link) return;
    event.preventDefault();
    outlines ??= pageData("run-data");
    const run = outlines.runs.find(({ run: name }) => name === link.textContent);
    replaceContent(part("#run"), runView(run, outlines.legend));
    dialog.showModal();
  });
  dialog.onclick = ({ target }) => {
    if (target === dialog || target.matches(".close")) dialog.close();
  };
}

offerColours();
part("#colour").onchange = recolour;
part("#search").oninput = search;
part("#search").hidden = !categories.length;
recolour();
showClusters();
if (application) {
  part("#dominated").append(dominatedTable());
  part("#unusual").append(unusualTable());
}
if (part("#run-dialog")) openRunsIn(part("#run-dialog"));
addEventListener("resize", () => records?.draw(false));
addEventListener("beforeprint", drawRecords);
followScrolling();
