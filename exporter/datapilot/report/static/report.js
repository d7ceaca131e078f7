// The report's page: its switches, its legend, the list of runs and, in a file, the runs' own pages.
"use strict";

const report = pageData();
const sections = [...document.querySelectorAll("section.comparison")];
const controls = document.querySelector(".toolbar");
// Kept in the history entry, so that a reload or coming back from a run finds the same view.
const choices = history.state ?? {
  view: "means",
  by: "storage",
  runs: "compared",
  hidden: { compute: [], storage: [] },
  picked: {},
};

function remember() {
  history.replaceState(choices, "");
}

function howToRead() {
  const pooled = choices.by === "compute" && report.series.storage.length > report.series.compute.length;
  return [
    choices.view === "means"
      ? "Bars are means over runs, and whiskers one standard error. A single run has none."
      : "Click a point to open its run. Drag to zoom, shift-drag to pan, double-click to reset." +
        " A dark outline marks a run with retries, and a hollow point one that is not compared.",
    report.facets.length > 1 && "Each panel has its own scale, from zero.",
    pooled && "Each compute provider's storage is pooled, so a different mix of storage moves its mean.",
    choices.runs === "all" && "Runs that failed or are still running have partial sums.",
  ]
    .filter(Boolean)
    .join(" ");
}

function drawOne(section, selection) {
  drawSection(section, selection, choices.picked[section.id] ?? {}, (picked) => {
    choices.picked[section.id] = picked;
    remember();
    // The control that was used is drawn anew, and the keyboard must not lose its place.
    const control = document.activeElement.matches("select") ? "select" : ".tabs [aria-pressed=true]";
    drawOne(section, selection);
    section.querySelector(control)?.focus({ preventScroll: true });
  });
}

function drawAll() {
  const selection = new ReportSelection(report, choices);
  // Sections change height, so the one being read is held in its place.
  const isStuck = scrollY > 0 && controls.getBoundingClientRect().top < 1;
  const reading = isStuck && sections.find((section) => section.getBoundingClientRect().bottom > innerHeight / 3);
  const top = reading && reading.getBoundingClientRect().top;
  document.getElementById("how-to-read").textContent = howToRead();
  document.querySelectorAll("#legend button").forEach((entry, index) => {
    entry.ariaPressed = selection.series[index].shown;
  });
  for (const section of sections) drawOne(section, selection);
  if (reading) scrollBy(0, reading.getBoundingClientRect().top - top);
  remember();
}

function drawLegend() {
  const { series } = new ReportSelection(report, choices);
  const labels = series.map(({ label }) => label);
  const hide = (isHidden) => {
    choices.hidden[choices.by] = labels.filter(isHidden);
    drawAll();
  };
  const wasHidden = (label) => choices.hidden[choices.by].includes(label);
  const entry = (one) => {
    const onclick = () => hide((label) => wasHidden(label) !== (label === one.label));
    const ondblclick = () => {
      const isAlone = labels.every((label) => wasHidden(label) === (label !== one.label));
      hide((label) => !isAlone && label !== one.label);
    };
    const title = "Click to hide or show. Double-click to show it alone.";
    return el("button", { type: "button", title, onclick, ondblclick }, swatch(one), one.label);
  };
  document.getElementById("legend").replaceChildren(...series.map(entry));
}

function runsTable() {
  const columns = [
    { title: "Run", value: (run) => run.run, show: (run) => el("a", { href: run.link }, run.run) },
    ...["Pipeline", "Samples", "Compute", "Storage"].map((title) => textColumn(title, title.toLowerCase())),
    statusColumn(),
    { ...timeColumn("Started", "started_at"), show: (run) => utcTime(run.started_at, 16) },
    figureColumn("Wall time", "wall_seconds", "seconds"),
    figureColumn("Work", "work_seconds", "seconds"),
    figureColumn("Jobs", "jobs", "count"),
    figureColumn("Retried", "retried", "count"),
    { title: "Compared", value: (run) => (run.compared ? "yes" : "no") },
    { title: "Checks", value: (run) => run.checks.join(", ") },
  ];
  return dataTable(columns, [...report.runs].reverse(), { noun: "run" });
}

/** In a file, #run=NAME opens the run over the report. */
function openRunsInPlace(dialog) {
  let outlines;
  let openedHere = false;
  const follow = (event) => {
    const index = report.runs.findIndex((run) => run.link === location.hash);
    if (index < 0) return dialog.close();
    openedHere = Boolean(event);
    outlines ??= pageData("run-data");
    replaceContent(document.getElementById("run"), runView(outlines.runs[index], outlines.legend));
    if (!dialog.open) dialog.showModal();
    dialog.scrollTop = 0;
  };
  dialog.onclick = ({ target }) => {
    if (target === dialog || target.matches(".close")) dialog.close();
  };
  dialog.onclose = () => {
    if (!location.hash.startsWith("#run=")) return;
    if (openedHere) history.back();
    else history.replaceState(choices, "", "#");
  };
  addEventListener("hashchange", follow);
  follow();
}

for (const input of controls.querySelectorAll("input")) {
  input.checked = choices[input.name] === input.value;
  input.onchange = () => {
    choices[input.name] = input.value;
    drawLegend();
    drawAll();
  };
}
addEventListener("hashchange", () => {
  remember();
  document.querySelector("details:target")?.setAttribute("open", "");
});
new ResizeObserver(() => {
  document.documentElement.style.setProperty("--toolbar-height", `${controls.offsetHeight}px`);
}).observe(controls);

drawWhereToRun(
  document.querySelector("#where-to-run .body"),
  report.answers,
  report.series.storage,
  (choices.picked["where-to-run"] ??= {}),
  remember,
);
drawLegend();
drawAll();
document.getElementById("runs").append(runsTable());
if (document.getElementById("run-dialog")) openRunsInPlace(document.getElementById("run-dialog"));
followScrolling();
