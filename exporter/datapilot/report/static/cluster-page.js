// The cluster page: what its address says, and the parts that follow from that.
"use strict";

const FOUND_LISTED = 8;
const part = (selector) => main.querySelector(selector);

function chosenState() {
  const colour = colourings.find(({ key }) => key === address.get("colour")) ?? colourings[0];
  return {
    ...clustersInAddress(),
    allFeatures: address.get("features") === "all",
    colour,
    colouring: colour ? (colour.colouring ??= colour.make()) : { of: () => ({ colour: PALETTE[0] }), legend: [] },
  };
}

function actionsOn({ selected, compared, allFeatures }) {
  const compare = (chosen) => page.choose(clustersAsParameters(selected, chosen));
  const select = (cluster) => {
    page.choose({ ...clustersAsParameters(cluster, compared), jobs: null, range: null, "jobs.from": null });
    revealInTree(part("#tree"), cluster);
  };
  return {
    select,
    compare,
    open(cluster) {
      select(cluster);
      part("#cluster").scrollIntoView();
      part("#cluster button").focus({ preventScroll: true });
    },
    toggleCompared(cluster) {
      const isIn = compared.includes(cluster);
      compare(compared.with(compared.indexOf(isIn ? cluster : null), isIn ? null : cluster));
    },
    toggleFeatures: () => page.choose({ features: allFeatures ? null : "all" }),
  };
}

function foundClusters(found, onSelect) {
  if (!found) return [];
  if (!found.within[0])
    return [
      droppedJobs
        ? `No job matches, but the ${counted(droppedJobs, "dropped job")} cannot be searched`
        : "No job matches",
    ];
  const holders = clusters.filter(({ id }) => found.own[id]).sort((a, b) => found.own[b.id] - found.own[a.id]);
  const chip = (cluster) => clusterChip(cluster, onSelect, `${withDecimals(found.own[cluster.id], 0)} found`);
  return [
    `${counted(found.within[0], "job")}, in ${counted(holders.length, "cluster")}`,
    ...holders.slice(0, FOUND_LISTED).map(chip),
  ];
}

function showTree(state, actions) {
  const found = searchClusters(address.get("search") ?? "");
  const { scrollLeft } = part("#tree");
  const chart = treeChart({ ...state, found: found?.within, onSelect: actions.select });
  replaceContent(part("#found"), foundClusters(found, actions.select));
  replaceContent(part("#tree"), chart);
  // Waiting for it to come into view would make the tree blink at every letter typed.
  drawNow(chart);
  part("#tree").scrollLeft = scrollLeft;
}

function showHierarchy(state, actions) {
  const option = ({ key, title }) => el("option", { value: key, selected: key === state.colour.key }, title);
  const groups = [...groupBy(colourings, ({ group }) => group)];
  part("#colour").append(...groups.map(([label, own]) => el("optgroup", { label }, own.map(option))));
  part("#colour").onchange = ({ target }) => page.choose({ colour: target.value });
  part("#search").value = address.get("search") ?? "";
  part("#search").oninput = ({ target }) => {
    address.set({ search: target.value || null }, { minor: true });
    showTree(state, actions);
  };
  part("#search").after(saveButtons(() => treeOnPaper(part("#tree .plot"), state)));
  replaceContent(part("#tree-legend"), legendOf(state.colouring.legend));
  showTree(state, actions);
  revealInTree(part("#tree"), state.selected);
}

let records = null;
let recordsHeight = 900;

function showRecords({ selected, compared }, actions) {
  const groups = comparedGroups(compared);
  const choice = (value, text) => el("label", el("input", { type: "radio", name: "jobs", value }), el("span", text));
  const choices = [choice("selected", clusterName(selected)), choice("compared", "Side by side")];
  const controls = groups.length > 0 && el("div.switch", { role: "radiogroup", ariaLabel: "Jobs shown" }, choices);
  const shown =
    groups.length && address.get("jobs") === "compared" ? groups : [{ cluster: selected, colour: PALETTE[0] }];
  const body = part("#records .body");
  records = null;
  // The records need every column, so they wait until they are nearly in view.
  body.style.height = `${recordsHeight}px`;
  whenInView(body, () => {
    records = recordsView(shown, controls, actions.open);
    replaceContent(body, records.elements);
    bindSwitches(body);
    records.draw(true);
    body.style.height = "";
    recordsHeight = body.offsetHeight;
  });
}

function showClusters() {
  const state = chosenState();
  const actions = actionsOn(state);
  part("header").append(...state.changes.map((sentence) => el("p.note", { role: "status" }, sentence)));
  showHierarchy(state, actions);
  replaceContent(part("#cluster"), clusterView(state, actions));
  replaceContent(part("#compare .body"), comparisonView(state, actions));
  showRecords(state, actions);
  part("#dominated")?.append(dominatedTable(actions.open));
  part("#unusual")?.append(unusualTable(actions.open));
}

const pause = () => new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));

async function groupAgain() {
  announce("Grouping the jobs again…");
  const statusNow = () =>
    fetchPage({ method: "HEAD" }).then(
      ({ status }) => status,
      () => null,
    );
  while ((await statusNow()) === 202) await pause();
  location.reload();
}

/** Grouping is slow and renumbers the clusters, so the reader decides when. */
async function offerToGroupAgain() {
  const hasChanged = () =>
    fetchPage({ method: "HEAD", edition: stamp().edition }).then(
      ({ status }) => status === 200,
      () => false,
    );
  while (document.hidden || !(await hasChanged())) await pause();
  announce(
    `The ledger has changed since these clusters were made, at ${utcTime(stamp().now, 16)} UTC. `,
    button("chip", groupAgain, "Group again"),
  );
}

page.start(showClusters);
addEventListener("resize", () => records?.draw(false));
if (isLive) offerToGroupAgain();
