// One job's figures, and its CPU, memory and IO over its life, from the samples of its timeline.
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

function usageCard({ title, unit, isRate, lines }, samples, columns, job) {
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
    margin: { l: 40, r: 12, b: 26 },
    xaxis: figureAxis(time.scale, { range: time.range }),
    yaxis: figureAxis(scale, { range, automargin: true }),
  };
  const legend = found.map(({ name, colour }) => ({ colour, text: name }));
  const zoom = { key: `job.${Object.keys(lines)[0]}`, xaxis: time.scale.size, yaxis: scale.size };
  const chart = plot(210, `${title} over the job's life`, () => ({ traces, layout, zoom }));
  const saving = saveButtons(() => ({
    ...{ title: `${job.name}: ${title}`, note: "Over the time since the job started.", legend },
    panels: [[plotPanel(chart, { width: 560, height: 280 })]],
    columns: [textColumn("Line", 0), figureColumn("Time", 1, "seconds"), figureColumn(title, 2, unit)],
    rows: found.flatMap(({ name, points }) => points.map((point) => [name, ...point])),
  }));
  return el("div.card", el("figcaption", el("h4", title), saving), el("div.legend", legendOf(legend)), chart);
}

/** The job that the address names, or else the longest that was sampled. Of several attempts, the last. */
function pickedJob(jobs, samples) {
  const [name, attempt] = [address.get("job"), Number(address.get("attempt"))];
  if (name !== null) return jobs.findLast((job) => job.job === name && (!attempt || job.attempt === attempt));
  const sampled = Object.keys(samples.by_row).map((row) => jobs[row]);
  return sampled.reduce((longest, job) => (job.work_seconds > longest.work_seconds ? job : longest), sampled[0]);
}

/** A job's figures, from the columns of the table of jobs, and its samples. */
function oneJob(jobs, columns, { samples, asked_for, is_whole }) {
  const job = pickedJob(jobs, samples);
  const isAwaited = !is_whole && asked_for !== address.get("job");
  if (!job)
    return (
      address.get("job") && el("p.empty", isAwaited ? "Looking for it…" : `This run has no job ${address.get("job")}.`)
    );
  const facts = columns
    .filter((column) => column.value(job) != null)
    .map((column) => ({ ...column, text: cellContent(column, job) }));
  const own = samples.by_row[job.row];
  return [
    el("p.lead", el("b", job.name), ". Pick another job in the timeline or in the table."),
    factList(facts),
    own
      ? el(
          "div.usage",
          USAGE_CHARTS.map((chart) => usageCard(chart, own, samples.columns, job)),
        )
      : el("p.hint", isAwaited ? "Looking for its samples…" : "No samples of this job."),
  ];
}
