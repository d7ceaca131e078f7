// When a run's jobs waited and ran: a lane per step, under a count of the jobs at each moment.
"use strict";

const MAX_LANES = 60;
// More bars than this would make the page slow. Neighbours are then merged, until one zooms in.
const MAX_BARS = 2000;
const TIME_SLICES = 600;
const LOAD_HEIGHT = 90;
const PHASE_COLOURS = {
  waiting: "#d3d8e0",
  completed: PALETTE[0],
  running: PALETTE[4],
  "failed, aborted or lost": PALETTE[5],
};

/** The jobs that a large run's table leaves out. They come without names, and with times in tenths of a second. */
function unlistedJobs(unlisted) {
  return (unlisted?.groups ?? []).flatMap(([step, stepName, status, times]) =>
    times.map(([begun, waited, took]) => {
      const started_at = unlisted.origin + begun / 10;
      const ended_at = took === null ? null : started_at + took / 10;
      const submitted_at = waited === null ? null : started_at - waited / 10;
      return { step, stepName, name: stepName, status, submitted_at, started_at, ended_at, weight: unlisted.every };
    }),
  );
}

/** A job's wait and its time on the node, in seconds. Cached jobs belong to an earlier launch. */
function spansOf(job, now) {
  if (job.status === "cached") return [];
  if (job.status === "pending")
    return job.submitted_at === null ? [] : [{ job, phase: "waiting", from: job.submitted_at, to: now }];
  const ended = job.ended_at ?? (job.status === "running" ? now : null);
  // Some traces give no start. The job's own time then counts back from its end.
  const took = job.execution_seconds ?? job.work_seconds ?? null;
  const started = job.started_at ?? (ended !== null && took !== null ? ended - took : job.submitted_at);
  if (started === null) return [];
  const phase = job.status in PHASE_COLOURS ? job.status : "failed, aborted or lost";
  const ran = { job, phase, from: started, to: Math.max(started, ended ?? started + took) };
  const waited = job.submitted_at !== null && job.submitted_at < started;
  return waited ? [{ job, phase: "waiting", from: job.submitted_at, to: started }, ran] : [ran];
}

/** Steps in the order they began. The briefest share the last lane where there are too many. */
function lanesOf(spans) {
  const byStep = groupBy(spans, (span) => span.job.step);
  const steps = [...byStep.values()].map((own) => {
    return { title: own[0].job.stepName, spans: own, seconds: own.reduce((sum, { from, to }) => sum + to - from, 0) };
  });
  if (steps.length <= MAX_LANES) return steps;
  const longest = new Set([...steps].sort((a, b) => b.seconds - a.seconds).slice(0, MAX_LANES - 1));
  const others = steps.filter((step) => !longest.has(step));
  const together = others.flatMap((step) => step.spans).sort((a, b) => a.from - b.from);
  return [
    ...steps.filter((step) => longest.has(step)),
    { title: counted(others.length, "other step"), spans: together },
  ];
}

/** A bar for each span. A lane's jobs step down it in order, so that those at the same time stay apart. */
function singleBars(spans, lane, thinnest) {
  const jobs = new Map([...new Set(spans.map((span) => span.job))].map((job, index) => [job, index]));
  const thickness = Math.max(0.76 / jobs.size, thinnest);
  return spans.map((span) => {
    const { job, phase, from, to } = span;
    const offset = jobs.size > 1 ? (jobs.get(job) / (jobs.size - 1) - 0.5) * (0.76 - thickness) : 0;
    const what = `${phase === "waiting" ? phase : job.status}, ${readable(to - from, "seconds")}`;
    const where = [job.attempt > 1 && `attempt ${job.attempt}`, job.node && `on ${job.node}`];
    return { ...span, y: lane + offset, thickness, text: tooltip(job.name, what, utcTime(from), where) };
  });
}

/** Keeps both ends of a long title. Titles that would then read alike begin where they differ. */
function shortened(title, titles, longest) {
  const clipped = (text) =>
    text.length > longest ? `${text.slice(0, longest / 2)}…${text.slice(1 - longest / 2)}` : text;
  const alike = titles.filter((other) => other !== title && clipped(other) === clipped(title));
  if (!alike.length) return clipped(title);
  let shared = 0;
  while (alike.every((other) => other[shared] === title[shared])) shared += 1;
  const rests = alike.map((other) => other.slice(shared));
  return `…${shortened(title.slice(shared), rests, longest)}`;
}

/** One bar for each stretch in which a lane's jobs follow each other with less than `gap` between. */
function mergedBars(spans, lane, title, gap) {
  const bars = [];
  for (const [phase, own] of groupBy(spans, (span) => span.phase)) {
    let bar = null;
    for (const { from, to, job } of own) {
      const jobs = job.weight ?? 1;
      if (bar && from - bar.to <= gap) Object.assign(bar, { to: Math.max(bar.to, to), jobs: bar.jobs + jobs });
      else bars.push((bar = { phase, from, to, jobs, y: lane, thickness: phase === "completed" ? 0.76 : 0.4 }));
    }
  }
  return bars.map((bar) => ({
    ...bar,
    text: tooltip(title, `${counted(bar.jobs, "job")} ${bar.phase}`, "Zoom in for single jobs"),
  }));
}

function barsBetween(lanes, from, to) {
  const visible = lanes.map((lane) => lane.spans.filter((span) => span.to >= from && span.from <= to));
  const jobs = visible.reduce((sum, spans) => sum + spans.filter((span) => span.phase !== "waiting").length, 0);
  const waiting = visible.reduce((sum, spans) => sum + spans.length, 0) - jobs;
  if (Math.max(jobs, waiting) <= MAX_BARS) return visible.flatMap((spans, lane) => singleBars(spans, lane, 0.14));
  for (let gap = (to - from) / TIME_SLICES; ; gap *= 2) {
    const bars = visible.flatMap((spans, lane) => mergedBars(spans, lane, lanes[lane].title, gap));
    if (bars.length <= MAX_BARS) return bars;
  }
}

/** The mean number of these spans under way in each slice of time. */
function loadBetween(spans, from, to) {
  const slice = (to - from) / TIME_SLICES;
  const partial = new Float64Array(TIME_SLICES + 1);
  const changes = new Float64Array(TIME_SLICES + 2);
  for (const span of spans) {
    for (const [time, change] of [
      [span.from, span.job.weight ?? 1],
      [span.to, -(span.job.weight ?? 1)],
    ]) {
      const position = Math.min(Math.max((time - from) / slice, 0), TIME_SLICES);
      const index = Math.floor(position);
      partial[index] += change * (index + 1 - position);
      changes[index + 1] += change;
    }
  }
  let level = 0;
  return Array.from({ length: TIME_SLICES }, (_, index) => {
    level += changes[index];
    return { at: from + (index + 0.5) * slice, jobs: Math.max(level + partial[index], 0) };
  });
}

function timelineTraces(spans, lanes, from, to, onAxis) {
  const byPhase = groupBy(barsBetween(lanes, from, to), (bar) => bar.phase);
  // A job too brief for a pixel would vanish.
  const briefest = (to - from) / TIME_SLICES;
  const bars = Object.entries(PHASE_COLOURS).map(([phase, color]) => {
    const own = byPhase.get(phase) ?? [];
    return {
      ...{ type: "bar", orientation: "h", name: phase, marker: { color, line: { width: 0 } }, hoverinfo: "text" },
      base: own.map((bar) => onAxis(bar.from)),
      x: own.map((bar) => onAxis(Math.max(bar.to, bar.from + briefest)) - onAxis(bar.from)),
      y: own.map((bar) => bar.y),
      width: own.map((bar) => bar.thickness),
      hovertext: own.map((bar) => bar.text),
      customdata: own.map((bar) => bar.job?.row ?? null),
    };
  });
  const loads = [
    ["running", PALETTE[0]],
    ["waiting", PHASE_COLOURS.waiting],
  ].map(([name, fillcolor]) => {
    const load = loadBetween(
      spans.filter((span) => (span.phase === "waiting") === (name === "waiting")),
      from,
      to,
    );
    return {
      ...{ type: "scatter", mode: "none", yaxis: "y2", stackgroup: "load", name, fillcolor, hoveron: "points" },
      x: load.map(({ at }) => onAxis(at)),
      y: load.map(({ jobs }) => jobs),
      hovertemplate: `%{y:,.1~f} ${name}<extra></extra>`,
    };
  });
  return [...bars, ...loads];
}

function spansAsTable(spans) {
  const columns = [
    ...[textColumn("Job", "job"), textColumn("Step", "step"), textColumn("Phase", "phase")],
    ...[timeColumn("From", "from"), timeColumn("To", "to")],
  ];
  return { columns, rows: spans.map((span) => ({ ...span, job: span.job.job, step: span.job.step })) };
}

/** Of the unlisted jobs, one in `every` is there. `onPick` takes the job whose bar was clicked. */
function timeline(jobs, runName, every, onPick) {
  const moment = now();
  const spans = jobs.flatMap((job) => spansOf(job, moment)).sort((a, b) => a.from - b.from);
  if (!spans.length)
    return el("p.empty", "No job of this run has times of its own. Cached jobs ran in an earlier launch.");
  const lanes = lanesOf(spans);
  const start = spans[0].from;
  const end = Math.max(extent(spans.map((span) => span.to))[1], start + 0.001);
  const scale = scaleFor(end - start, "seconds");
  const onAxis = (time) => (time - start) / scale.size;
  const lanesHeight = lanes.length * (lanes.length > 15 ? 17 : 30);
  const height = lanesHeight + 16 + LOAD_HEIGHT;
  const followZoom = (change) => {
    if (!Object.keys(change).some((key) => key.startsWith("xaxis"))) return;
    const [from, to] = element.layout.xaxis.range.map((position) => start + position * scale.size);
    if (to > from) Plotly.react(element, timelineTraces(spans, lanes, from, to, onAxis), element.layout);
  };
  const followClick = ({ points: [{ customdata: row }] }) => row != null && setTimeout(onPick, 0, jobs[row]);
  const element = plot(height + TOOLS_HEIGHT + 26, "Timeline of the run's jobs", () => {
    const longest = element.clientWidth < 600 ? 16 : 36;
    const titles = lanes.map(({ title }) => title);
    const ticktext = titles.map((title) => plotText(shortened(title, titles, longest)));
    const layout = {
      barmode: "overlay",
      margin: { l: 50, r: 16, b: 26 },
      xaxis: figureAxis(scale, {
        range: [0, onAxis(end) * 1.005],
        nticks: element.clientWidth < 600 ? 4 : 10,
        tickangle: 0,
      }),
      yaxis: axis({
        ...{ domain: [0, lanesHeight / height], range: [lanes.length - 0.5, -0.5], fixedrange: true, automargin: true },
        ...{
          tickvals: lanes.map((_, lane) => lane),
          ticktext,
          ticklabelstandoff: 6,
          gridcolor: "#f3f4f7",
          zeroline: false,
        },
      }),
      yaxis2: axis({
        domain: [1 - LOAD_HEIGHT / height, 1],
        fixedrange: true,
        nticks: 3,
        ticksuffix: " jobs ",
        labelalias: { "0.5 jobs ": "", "1 jobs ": "1 job " },
        rangemode: "tozero",
      }),
    };
    return {
      traces: timelineTraces(spans, lanes, start, end, onAxis),
      layout,
      zoom: { key: "timeline", xaxis: scale.size },
      onPaper: ({ xaxis, yaxis }) => ({
        xaxis: { ...xaxis, nticks: 10 },
        yaxis: { ...yaxis, ticktext: lanes.map(({ title }) => plotText(title)) },
      }),
      on: { plotly_relayout: followZoom, plotly_click: followClick },
    };
  });
  const phases = new Set(spans.map((span) => span.phase));
  const legend = Object.entries(PHASE_COLOURS).flatMap(([text, colour]) =>
    phases.has(text) ? [{ colour, text }] : [],
  );
  const undrawn = jobs.length - new Set(spans.map((span) => span.job)).size;
  const note = [
    `Time since ${utcTime(start)} UTC.`,
    undrawn > 0 && `Not drawn: ${counted(undrawn, "job")}, cached or without times.`,
    every > 1 && `Of the jobs that the table leaves out, one in ${every} is drawn, and counts ${every} times.`,
  ]
    .filter(Boolean)
    .join(" ");
  const saving = saveButtons(() => ({
    ...{ title: `Timeline of ${runName}`, note, legend },
    panels: [[plotPanel(element, { width: 1000 })]],
    ...spansAsTable(spans),
  }));
  return [
    el("p.lead", note, " Drag to zoom, double-click to reset."),
    el("div.card", el("figcaption", el("div.legend", legendOf(legend)), saving), element),
  ];
}
