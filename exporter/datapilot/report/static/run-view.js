// One run's figures, for its live page and for the report file alike.
"use strict";

/** `more` may hold `answers`, a `timeline`, one `job`, a table of `jobs` and `linkToJob`, which only the live page has. */
function runView(run, legend, more = {}) {
  const measures = new Map(legend.job.map((measure) => [measure.key, measure]));
  return [
    runHeader(run),
    ...run.findings.map(([key, detail]) => {
      const { title, meaning } = legend.checks[key];
      return el("p.note", el("b", title), detail ? `: ${detail}. ` : ". ", el("span.muted", withCode(meaning)));
    }),
    runPart("answers", "In short", more.answers),
    runPart("timeline", "Timeline", more.timeline),
    runPart("job", "One job", more.job),
    runPart("failures", "Failures", run.failures.length > 0 && failuresPart(run, more.linkToJob)),
    runPart(
      "steps",
      "Slowest steps",
      run.steps.length > 0 &&
        stepsPart(
          run,
          legend.step.map((key) => measures.get(key)),
        ),
    ),
    runPart(
      "totals",
      "Totals",
      totalsPart(
        run,
        legend.totals.filter((key) => key in run.totals || !legend.occasional.includes(key)).map((key) => measures.get(key)),
      ),
    ),
    runPart("files", "Files", Object.keys(run.files).length > 0 && filesPart(run)),
    runPart("rclone", "Rclone", run.daemon_count > 0 && rclonePart(run, legend.daemon)),
    runPart("jobs", "Jobs", more.jobs),
  ];
}

function runPart(key, title, content) {
  return content && el("section", { id: `run-${key}` }, el("h3", title), content);
}

function rootLink() {
  return document.querySelector(".brand").getAttribute("href");
}

function runHeader(run) {
  const tile = (title, figure, detail) => el("div.card", el("dt", title), el("dd", figure), el("dd.muted", detail));
  const statuses = Object.entries(run.jobs_by_status).map(([status, jobs]) => `${readable(jobs, "count")} ${status}`);
  const retries = Object.entries(run.retried_jobs).map(([attempts, jobs]) => `${jobs} took ${attempts} attempts`);
  const since = run.started_at && `from ${utcTime(run.started_at)} UTC`;
  const labels = ["pipeline", "samples", "compute", "storage"].map((name) =>
    el("span", `${name} `, el("b", run[name])),
  );
  return el(
    "header",
    el("h1", run.run),
    el("p.facts", el("span", statusBadge(run.status)), labels, el("span", run.compared ? "compared" : "not compared")),
    run.tags.length > 0 &&
      el(
        "p.facts",
        run.tags.map((tag) =>
          isLive ? el("a", { href: `${rootLink()}?${new URLSearchParams({ tag })}` }, tag) : el("span", tag),
        ),
      ),
    run.note && el("p.note", run.note),
    el(
      "dl.tiles",
      run.status === "running" && run.started_at
        ? tile("Elapsed", elapsedSince(run.started_at), since)
        : tile("Wall time", readable(run.wall_seconds, "seconds"), since),
      tile("Work", readable(run.work_seconds, "seconds"), "summed over jobs"),
      tile("Jobs", readable(run.jobs, "count"), statuses.join(", ")),
      tile("Retried jobs", readable(run.retried, "count"), run.retried === null ? "not counted" : retries.join(", ")),
    ),
  );
}

/** Rows of {title, text, meaning}. */
function factList(facts) {
  return el(
    "dl.card.fact-list",
    facts.map(({ title, text, meaning = "" }) => el("div", { title: meaning }, el("dt", title), el("dd", text))),
  );
}

function measuredFacts(measures, values) {
  return measures.map((measure) => ({ ...measure, text: readable(values[measure.key], measure.unit) }));
}

function totalsPart(run, measures) {
  const lead = "Sums over every attempt, and for memory the maximum. A dash is a figure that was not measured.";
  return [el("p.lead", lead), factList(measuredFacts(measures, run.totals))];
}

function stepsPart(run, measures) {
  const figures = measures.map((measure, index) => ({ ...measure, value: (step) => step[index + 3] }));
  const share = {
    title: "Share of work",
    numeric: true,
    value: ([, , , work]) => (work === null || !run.work_seconds ? null : work / run.work_seconds),
    show: (step) => {
      const percent = `${withDecimals(100 * share.value(step), 1)}%`;
      return [percent, el("span.share", el("i", { style: { width: percent } }))];
    },
  };
  const name = { title: "Step", value: ([step]) => step, show: ([, shown]) => shown };
  const columns = [name, figureColumn("Jobs", 2, "count"), share, ...figures];
  return [
    run.steps.length < run.step_count &&
      el("p.lead", `The slowest ${run.steps.length} of ${counted(run.step_count, "step")}.`),
    dataTable(columns, run.steps, { pageSize: 10, noun: "step" }),
  ];
}

function failuresPart(run, linkToJob = ({ name }) => name) {
  const total = run.failed_jobs;
  const columns = [
    { title: "Job", value: ({ job }) => job, show: linkToJob },
    ...[textColumn("Attempt", "attempt"), statusColumn(), textColumn("Outcome", "handling")],
    { title: "Reason", value: ({ reason }) => reason?.replaceAll("_", " ") ?? null },
    ...[textColumn("Exit code", "exit_code"), textColumn("Node", "node"), timeColumn("Ended", "ended_at")],
  ];
  return [
    run.failures.length < total && el("p.lead", `The latest ${run.failures.length} of ${counted(total, "failure")}.`),
    dataTable(columns, run.failures, { noun: "failure" }),
  ];
}

function filesPart(run) {
  const facts = ["input", "intermediate", "output"].map((role) => {
    const { size_bytes = null, files = null, complete = true } = run.files[role] ?? {};
    const parts = [readable(size_bytes, "bytes"), files !== null && counted(files, "file"), !complete && "incomplete"];
    return { title: role[0].toUpperCase() + role.slice(1), text: parts.filter(Boolean).join(", ") };
  });
  return factList(facts);
}

function rclonePart(run, measures) {
  const ratios = Object.entries(run.amplification).map(([title, ratio]) => ({
    title,
    text: `${withDecimals(ratio, 2)} ×`,
  }));
  const columns = [
    ...[textColumn("Node", "node"), textColumn("PID", "pid"), timeColumn("Started", "started_at")],
    ...[textColumn("Mount point", "mount_point"), textColumn("First job", "job")],
    ...measures.map((measure) => ({ ...measure, value: (daemon) => daemon.measures[measure.key] })),
    { title: "Shared", value: (daemon) => (daemon.shared ? "yes" : "no") },
  ];
  const busiest =
    run.daemons.length < run.daemon_count ? `: the busiest ${run.daemons.length} of ${run.daemon_count}` : "";
  return [
    el("p.lead", `Sums over ${counted(run.daemon_count, "daemon")}.`),
    factList(measuredFacts(measures, run.rclone)),
    ratios.length > 0 && el("h4.part", "Amplification"),
    ratios.length > 0 && factList(ratios),
    el("h4.part", `Daemons${busiest}`),
    dataTable(columns, run.daemons, { pageSize: 10, noun: "daemon" }),
  ];
}
