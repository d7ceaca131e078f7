// The report's page: its filters, its switches, its legend and its lists of runs.
"use strict";

const FILTERS = ["pipeline", "samples", "compute", "storage", "tag", "status"];

function chosenView() {
  const by = address.oneOf("by", ["storage", "compute"]);
  return {
    view: address.oneOf("view", ["means", "time"]),
    by,
    runs: address.oneOf("runs", ["compared", "all"]),
    hidden: address.all(`hide.${by}`),
  };
}

function howToRead(report, choices) {
  const pooled = choices.by === "compute" && report.series.storage.length > report.series.compute.length;
  return [
    choices.view === "means"
      ? "Bars are means over runs, and whiskers one standard error. A single run has none."
      : "Each point is a run. A dark outline marks a run with retries, and a hollow point one that is not compared.",
    report.facets.length > 1 && "Each panel has its own scale, from zero.",
    pooled && "Each compute provider's storage is pooled, so a different mix of storage moves its mean.",
    choices.runs === "all" && "Runs that failed or are still running have partial sums.",
  ]
    .filter(Boolean)
    .join(" ");
}

function legendEntries({ series, choices }) {
  const entry = (one) => {
    const others = series.filter((other) => other !== one);
    const onclick = ({ detail, shiftKey }) => {
      // The first click of a double click has already turned this one over.
      const isAlone = others.every(({ shown }) => !shown) && one.shown !== (detail === 2);
      const alone = isAlone ? [] : others;
      const hidden = detail === 2 || shiftKey ? alone : series.filter((other) => other.shown === (other === one));
      page.choose({ [`hide.${choices.by}`]: hidden.map(({ label }) => label) });
    };
    const title = "Click to hide or show. Double-click, or hold Shift, to show it alone.";
    return el("button", { type: "button", title, ariaPressed: one.shown, onclick }, swatch(one), one.label);
  };
  return series.map(entry);
}

/** The exporter applies these, so they reach the runs that a large ledger's page leaves out. */
function filterPickers(runs) {
  return FILTERS.map((name) => {
    const chosen = address.get(name);
    const values = [
      ...new Set([...runs.flatMap((run) => (name === "tag" ? run.tags : run[name])), chosen ?? []].flat()),
    ].sort(naturalOrder);
    const options = values.map((value) => el("option", { value, selected: value === chosen }, value));
    const onchange = ({ target }) => address.set({ [name]: target.value || null });
    const select = el("select", { id: `only-${name}`, onchange }, el("option", { value: "" }, "all"), options);
    const narrows = values.length > (name === "tag" ? 0 : 1);
    return (chosen !== null || narrows) && el("label.picker", name[0].toUpperCase() + name.slice(1), select);
  });
}

function runColumns() {
  const show = (run) => (run.link ? el("a", { href: run.link }, run.run) : run.run);
  return [
    { title: "Run", value: (run) => run.run, show },
    ...["Pipeline", "Samples", "Compute", "Storage"].map((title) => textColumn(title, title.toLowerCase())),
  ];
}

function failedJobsColumn() {
  const show = ({ failed_jobs: jobs }) => (jobs ? el("span.badge.bad", readable(jobs, "count")) : "0");
  return { ...figureColumn("Failed jobs", "failed_jobs", "count"), show };
}

function runningTable(running) {
  const failure = ({ link, failure: { job, attempt, name, handling } }) => [
    isLive ? el("a", { href: jobLink(link, job, attempt) }, name) : name,
    el("span.muted", ` ${handling}`),
  ];
  const [name, ...labels] = runColumns();
  const columns = [
    name,
    failedJobsColumn(),
    {
      ...{ title: "Elapsed", unit: "seconds", show: (run) => elapsedSince(run.started_at) },
      value: (run) => run.started_at && now() - run.started_at,
    },
    ...["Done", "Running", "Pending"].map((title) => figureColumn(title, `${title.toLowerCase()}_jobs`, "count")),
    running.some((run) => run.progress) && textColumn("Progress (UTC)", "progress"),
    { title: "Latest failure", value: (run) => run.failure?.job, show: failure },
    ...labels,
  ].filter(Boolean);
  const failingFirst = running.toSorted((a, b) => Boolean(b.failed_jobs) - Boolean(a.failed_jobs));
  return dataTable(columns, failingFirst, { pageSize: 5, noun: "run", name: "running" });
}

function runsTable(runs) {
  const columns = [
    ...runColumns(),
    statusColumn(),
    { ...timeColumn("Started", "started_at"), show: (run) => utcTime(run.started_at, 16) },
    figureColumn("Wall time", "wall_seconds", "seconds"),
    figureColumn("Work", "work_seconds", "seconds"),
    figureColumn("Jobs", "jobs", "count"),
    failedJobsColumn(),
    figureColumn("Retried", "retried", "count"),
    { title: "Compared", value: (run) => (run.compared ? "yes" : "no") },
    { title: "Tags", value: (run) => run.tags.join(", "), hidden: !runs.some(({ tags }) => tags.length) },
    { title: "Checks", value: (run) => run.checks.join(", ") },
  ];
  return dataTable(columns, runs, { noun: "run" });
}

function showReport(data) {
  const runs = unpackedRows(data.runs);
  if (isLive) replaceContent(document.getElementById("filters"), filterPickers(runs));
  if (!runs.length) return;
  const choices = chosenView();
  const report = { ...data, runs: runs.filter(({ facet }) => facet !== null) };
  const selection = new ReportSelection(report, choices, howToRead(report, choices));
  const newestFirst = runs.toReversed().sort((a, b) => b.started_at - a.started_at);
  const gestures = " Click a point to open its run. Drag to zoom, shift-drag to pan, double-click to reset.";

  document.getElementById("running")?.append(runningTable(newestFirst.filter(({ status }) => status === "running")));
  drawWhereToRun(main.querySelector("#where-to-run .body"), data.answers, data.series.storage);
  bindSwitches(main.querySelector(".toolbar"));
  document.getElementById("legend").append(...legendEntries(selection));
  document.getElementById("how-to-read").append(selection.howToRead, choices.view === "time" ? gestures : "");
  for (const section of main.querySelectorAll("section.comparison")) drawSection(section, selection);
  document.getElementById("runs").append(runsTable(newestFirst));
}

addEventListener("hashchange", () => main.querySelector("details:target")?.setAttribute("open", ""));
page.start(showReport);
if (isLive) followLedger(() => ["run", ...FILTERS]);
