// A run's live page: its figures, with a timeline and a table of all its jobs.
"use strict";

function jobsTable(jobs, measures, usage) {
  const name = (job) =>
    usage?.has(job)
      ? el("button.pick", { type: "button", onclick: () => usage.pick(job) }, shortName(job.job))
      : shortName(job.job);
  const columns = [
    { title: "Name", value: ({ job }) => job, show: name },
    { title: "Step", value: ({ step }) => step, show: ({ step }) => shortName(step) },
    statusColumn(),
    figureColumn("Attempt", "attempt", "count"),
    ...measures.map((measure) => ({ ...measure, value: (job) => job[measure.key] })),
    ...[timeColumn("Submitted", "submitted_at"), timeColumn("Started", "started_at"), timeColumn("Ended", "ended_at")],
    ...[textColumn("Node", "node"), textColumn("Exit code", "exit_code")],
  ];
  return dataTable(columns, jobs, { pageSize: 25, noun: "job" });
}

function showRun({ run, legend, jobs: { keys, rows, samples }, now }) {
  const jobs = rows.map((cells, row) => Object.fromEntries([["row", row], ...keys.map((key, n) => [key, cells[n]])]));
  const measures = legend.job.filter(({ key }) => keys.includes(key));
  const usage = jobUsage(jobs, samples);
  const more = {
    timeline: timeline(jobs, now, usage?.pick),
    usage: usage?.element,
    jobs: jobs.length > 0 && jobsTable(jobs, measures, usage),
  };
  replaceContent(document.getElementById("run"), runView(run, legend, more));
  for (const section of document.querySelectorAll("main section")) {
    document.querySelector("nav").append(el("a", { href: `#${section.id}` }, section.querySelector("h3").textContent));
  }
  followScrolling();
}

showRun(pageData());
