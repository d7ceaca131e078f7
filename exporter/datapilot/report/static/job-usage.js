// One job's CPU, memory and IO over its life, from the samples of its timeline.
"use strict";

// CPU time comes in ticks of 10 ms, so a rate over a shorter time would be mostly rounding.
const SHORTEST_RATE_SECONDS = 0.5;
const USAGE_CHARTS = [
  { title: "CPU, in cores", unit: "count", isRate: true, lines: { cpu_seconds: "CPU" } },
  { title: "Memory", unit: "bytes", lines: { resident_memory_bytes: "Real", virtual_memory_bytes: "Virtual" } },
  { title: "IO per second", unit: "bytes", isRate: true, lines: { read_bytes: "Reads", written_bytes: "Writes" } },
];

/** A counter's [seconds, total] pairs as steps: each rate holds until the next pair. */
function ratesOf(samples) {
  const marks = [[0, 0]];
  for (const sample of samples) if (sample[0] - marks.at(-1)[0] >= SHORTEST_RATE_SECONDS) marks.push(sample);
  // What is left over at the end joins the last window.
  if (samples.at(-1)[0] > marks.at(-1)[0]) marks.splice(Math.max(marks.length - 1, 1), 1, samples.at(-1));
  const rates = marks.slice(1).map(([to, total], index) => {
    const [from, before] = marks[index];
    return [from, (total - before) / (to - from)];
  });
  return rates.length ? [...rates, [marks.at(-1)[0], rates.at(-1)[1]]] : [];
}

function usageCard({ title, unit, isRate, lines }, samples, columns) {
  const found = Object.entries(lines).flatMap(([column, name], index) => {
    const at = columns.indexOf(column) + 1;
    const known = samples.filter((sample) => sample[at] != null).map((sample) => [sample[0], sample[at]]);
    return known.length ? [{ name, colour: PALETTE[index], points: isRate ? ratesOf(known) : known }] : [];
  });
  if (!found.length) return null;
  const time = rangeFromZero([samples.at(-1)[0]], "seconds", 0.01);
  const { scale, range } = rangeFromZero(
    found.flatMap(({ points }) => points.map(([, value]) => value)),
    unit,
    0.08,
  );
  const traces = found.map(({ name, colour, points }) => ({
    ...{ name, mode: points.length > 1 ? "lines" : "markers", hoverinfo: "text" },
    line: { color: colour, width: 2, shape: isRate ? "hv" : "linear" },
    x: points.map(([seconds]) => seconds / time.scale.size),
    y: points.map(([, value]) => value / scale.size),
    hovertext: points.map(([at, value]) => tooltip(name, readable(value, unit), `at ${readable(at, "seconds")}`)),
  }));
  const layout = {
    margin: { l: 40, r: 12, t: 8, b: 26 },
    xaxis: figureAxis(time.scale, { range: time.range }),
    yaxis: figureAxis(scale, { range, automargin: true }),
  };
  const key = found.map(({ name, colour }) => el("span", swatch({ colour, shape: "square" }), name));
  return el(
    "div.card",
    el("h4", title),
    el("div.legend", key),
    plot(190, `${title} over the job's life`, () => ({ traces, layout, zoomable: true })),
  );
}

/** The part of the page that shows the picked job, and the function that picks one. Null without any samples. */
function jobUsage(jobs, { columns, by_row, left_out }) {
  const sampled = Object.keys(by_row).map((row) => jobs[row]);
  if (!sampled.length) return null;
  const element = el("div");
  const show = (job) => {
    const samples = by_row[job.row];
    const cards = samples && USAGE_CHARTS.map((chart) => usageCard(chart, samples, columns));
    const limit = left_out ? ` This page holds those of the ${counted(sampled.length, "longest job")} only.` : "";
    replaceContent(
      element,
      el(
        "p.lead",
        el("b", shortName(job.job)),
        job.attempt > 1 && `, attempt ${job.attempt}`,
        ". Pick another job in the timeline or in the table.",
      ),
      cards ? el("div.usage", cards) : el("p.empty", `No samples of this job.${limit}`),
    );
  };
  show(sampled.reduce((longest, job) => (job.work_seconds > longest.work_seconds ? job : longest)));
  const pick = (job) => {
    show(job);
    element.scrollIntoView({ block: "nearest" });
  };
  return { element, pick, has: (job) => job.row in by_row };
}
