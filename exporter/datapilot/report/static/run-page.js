// A run's live page: its figures, with a timeline and a table of its jobs.
"use strict";

/** Each job gets its `row`, its step in full, and the `name` and `stepName` that are shown. */
function listedJobs({ steps, ...table }) {
  return unpackedRows(table).map((job, row) => {
    const [step, stepName] = steps[job.step];
    const name = job.job.startsWith(step) ? stepName + job.job.slice(step.length) : job.job;
    return Object.assign(job, { row, step, stepName, name });
  });
}

function jobColumns(measures) {
  return [
    { title: "Step", value: ({ step }) => step, show: ({ stepName }) => stepName },
    statusColumn(),
    figureColumn("Attempt", "attempt", "count"),
    ...measures.map((measure) => ({ ...measure, value: (job) => job[measure.key] })),
    ...[timeColumn("Submitted", "submitted_at"), timeColumn("Started", "started_at"), timeColumn("Ended", "ended_at")],
    ...[textColumn("Node", "node"), textColumn("Exit code", "exit_code")],
  ];
}

function pickJob({ job, attempt }) {
  const zooms = [...address.parameters.keys()].filter((key) => key.startsWith("zoom.job."));
  page.choose({ job, attempt: Number(attempt) || null, ...Object.fromEntries(zooms.map((key) => [key, null])) });
  document.getElementById("run-job").scrollIntoView({ block: "nearest" });
}

/** A link, so that it can be copied or opened in a tab of its own. */
function linkToJob(job) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    pickJob(job);
  };
  return el("a.pick", { href: jobLink("", job.job, job.attempt), onclick }, job.name);
}

function jobsPart(jobs, columns, { run, jobs: { total, everything } }) {
  const leftOut = el(
    "p.note",
    `The table holds ${readable(jobs.length, "count")} of ${counted(total, "job")}: those that failed or have not `,
    "ended, and then the longest. Its search looks through all of them. ",
    el("a", { href: everything, download: `${run.run}.csv` }, "Download every job as CSV"),
    withCode(", or use `datapilot export --level job`."),
  );
  const name = { title: "Name", value: ({ job }) => job, show: linkToJob };
  return [
    jobs.length < total && leftOut,
    dataTable([name, ...columns], jobs, { pageSize: 25, noun: "job", searchable: jobs.length < total }),
  ];
}

function answersPart(answers) {
  const answer = ({ question, sentences }) =>
    el("div.card", el("h4", question), el("ul", sentences.map((sentence) => el("li", withCode(sentence)))));
  return answers.length > 0 && el("div.answers", answers.map(answer));
}

function showRun(data) {
  const jobs = listedJobs(data.jobs);
  const columns = jobColumns(data.legend.job.filter(({ key }) => data.jobs.keys.includes(key)));
  const more = {
    answers: answersPart(data.answers),
    timeline: timeline(
      [...jobs, ...unlistedJobs(data.jobs.unlisted)],
      data.run.run,
      data.jobs.unlisted?.every,
      pickJob,
    ),
    job: oneJob(jobs, columns, data.jobs),
    jobs: data.jobs.total > 0 && jobsPart(jobs, columns, data),
    linkToJob,
  };
  replaceContent(document.getElementById("run"), runView(data.run, data.legend, more));
  for (const section of main.querySelectorAll("section")) {
    contents.append(el("a", { href: `#${section.id}` }, section.querySelector("h3").textContent));
  }
}

page.start(showRun);
followLedger(({ jobs }) => [...(jobs.unlisted ? ["jobs.search"] : []), ...(jobs.is_whole ? [] : ["job"])]);
// After a reload or Back, the browser returns to where the reader was.
if (address.get("job") && !location.hash && performance.getEntriesByType("navigation")[0].type === "navigate") {
  document.getElementById("run-job").scrollIntoView();
}
