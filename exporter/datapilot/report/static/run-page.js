// A run's live page: its figures, with a timeline and a table of all its jobs.
"use strict";

function jobsTable(jobs, measures) {
  const columns = [
    { title: "Name", value: ({ job }) => job, show: ({ job }) => shortName(job) },
    { title: "Step", value: ({ step }) => step, show: ({ step }) => shortName(step) },
    statusColumn(),
    figureColumn("Attempt", "attempt", "count"),
    ...measures.map((measure) => ({ ...measure, value: (job) => job[measure.key] })),
    ...[timeColumn("Submitted", "submitted_at"), timeColumn("Started", "started_at"), timeColumn("Ended", "ended_at")],
    ...[textColumn("Node", "node"), textColumn("Exit code", "exit_code")],
  ];
  return dataTable(columns, jobs, { pageSize: 25, noun: "job" });
}

function showRun({ run, legend, jobs: { keys, rows }, now }) {
  const jobs = rows.map((row) => Object.fromEntries(keys.map((key, index) => [key, row[index]])));
  const measures = legend.job.filter(({ key }) => keys.includes(key));
  const more = { timeline: timeline(jobs, now), jobs: jobs.length > 0 && jobsTable(jobs, measures) };
  replaceContent(document.getElementById("run"), runView(run, legend, more));
  for (const section of document.querySelectorAll("main section")) {
    document.querySelector("nav").append(el("a", { href: `#${section.id}` }, section.querySelector("h3").textContent));
  }
  followScrolling();
}

showRun(pageData());
