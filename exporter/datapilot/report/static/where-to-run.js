// The report's answer: a ranking, what explains a gap, and cost against time. where_to_run.py has the figures.
"use strict";

const VERDICT_TONES = { best: "good", worse: "bad", "best so far": "warning", "cannot tell yet": "warning" };

/** Columns for rows that have a difference: its text, and its interval drawn on one scale that holds zero. */
function differenceColumns(rows, hasOne = () => true) {
  const [from, to] = extent([0, ...rows.flatMap(({ difference, low, high }) => [difference, low ?? 0, high ?? 0])]);
  const at = (value) => `${((value - from) / (to - from || 1)) * 100}%`;
  const drawing = ({ difference, low, high }) =>
    el(
      "span.interval",
      { ariaHidden: true, style: { "--zero": at(0), "--at": at(difference), "--low": at(low), "--high": at(high) } },
      low !== null && el("i"),
      el("b"),
    );
  const value = (row) => (hasOne(row) ? row.difference : null);
  const ends = { "95% interval from": (row) => row.low, "95% interval to": (row) => row.high };
  return [
    { title: "Difference", numeric: true, value, show: (row) => row.difference_text },
    { title: "95% interval", numeric: true, value: (row) => row.low, show: (row) => row.interval_text, saved: ends },
    { title: "Against zero", numeric: true, value: (row) => row.difference, show: drawing, saved: {} },
  ];
}

const FAILED_COLUMN = {
  title: "Failed",
  numeric: true,
  value: (row) => row.failure_rate,
  show: (row) => row.failure_text,
};

function rankingTable(rows) {
  const verdict = (row) => [
    el(`span.badge.${VERDICT_TONES[row.verdict] ?? "plain"}`, row.verdict),
    el("small.muted", row.verdict_text.slice(row.verdict.length + 2)),
  ];
  const columns = [
    textColumn("Compute / storage", "name"),
    figureColumn("Runs", "runs", "count"),
    {
      ...{ title: "Mean ± SE", numeric: true, value: (row) => row.mean, show: (row) => row.mean_text },
      saved: { Mean: (row) => row.mean, "Standard error": (row) => row.standard_error },
    },
    FAILED_COLUMN,
    ...differenceColumns(rows, (row) => row.rank > 1),
    { title: "Verdict", value: (row) => row.verdict_text, show: verdict },
    ...(rows.some(({ caveat }) => caveat) ? [textColumn("Caveat", "caveat")] : []),
  ];
  return dataTable(columns, rows, { pageSize: 12, noun: "combination", name: "ranking" });
}

function gapPart([best, ...behind]) {
  const explained = behind.filter((row) => row.gap.parts.length);
  if (!explained.length) return null;
  // The runner-up's gap is often only noise, so a proven gap comes first, or else the widest.
  const row =
    explained.find(({ name }) => name === address.get("against")) ??
    explained.find(({ verdict }) => verdict === "worse") ??
    explained.at(-1);
  const options = explained.map(({ name }) => el("option", { value: name, selected: name === row.name }, name));
  const onchange = ({ target }) => page.choose({ against: target.value });
  const columns = [
    textColumn("Part", "name"),
    textColumn("Kind", "kind"),
    ...differenceColumns(row.gap.parts),
    { title: "Share", numeric: true, value: (part) => part.share, show: (part) => `${Math.round(part.share * 100)}%` },
  ];
  return el(
    "div.gap-part",
    el("h4.part", "What explains the gap"),
    el("label.picker", el("select", { ariaLabel: "Combination", onchange }, options), `against ${best.name}`),
    el("p.answer", row.gap.text, row.verdict !== "worse" && " The gap itself may be chance."),
    el(
      "details.exact",
      { id: "gap-parts" },
      el("summary", "Each phase and step"),
      dataTable(columns, row.gap.parts, { noun: "part" }),
    ),
    row.gap.is_summed && el("p.hint", "These are sums over jobs. Jobs overlap, so they do not add up to wall time."),
  );
}

function tradeOffPlot({ title, trade_offs: points }, currency, styleByName) {
  const ends = (key) => points.map((point) => point[key].mean + point[key].standard_error);
  const time = rangeFromZero(ends("time"), "seconds", 0.12);
  const whiskers = (key, size) => ({
    ...{ type: "data", color: MUTED, thickness: 1, width: 0 },
    array: points.map((point) => (point[key].standard_error ?? NaN) / size),
  });
  const places = (some) => ({
    x: some.map((point) => point.time.mean / time.scale.size),
    y: some.map((point) => point.cost.mean),
  });
  const unbeaten = points.filter((point) => point.unbeaten);
  const frontier = { ...places(unbeaten), mode: "lines", line: { ...REFERENCE_LINE, shape: "hv" }, hoverinfo: "skip" };
  const marks = {
    ...places(points),
    ...{ mode: "markers", hoverinfo: "text", cliponaxis: false },
    hovertext: points.map(({ name, time, cost }) => tooltip(name, time.text, cost.text, counted(cost.runs, "run"))),
    marker: {
      size: 12,
      color: points.map(({ name }) => styleByName(name).colour),
      symbol: points.map(({ name, unbeaten }) => styleByName(name).shape + (unbeaten ? "" : "-open")),
      line: { width: points.map(({ unbeaten }) => (unbeaten ? 1 : 2)), color: INK },
    },
    error_x: whiskers("time", time.scale.size),
    error_y: whiskers("cost", 1),
  };
  const costTitle = plotText(`Cost per run${currency ? ` (${currency})` : ""}`);
  return plot(320, "Mean cost against mean wall time", () => ({
    traces: [frontier, marks],
    layout: {
      margin: { l: 60, r: 16, b: 44 },
      xaxis: figureAxis(time.scale, { range: time.range, title: { text: "Wall time" } }),
      yaxis: axis({
        range: [0, extent(ends("cost"))[1] * 1.12 || 1],
        title: { text: costTitle, standoff: 12 },
        automargin: true,
      }),
    },
    zoom: { key: `cost.${title}`, xaxis: time.scale.size, yaxis: 1 },
  }));
}

function tradeOffPart(answers, workload, styleByName) {
  const points = workload.trade_offs;
  const mean = (title, key) => ({
    ...{ title, numeric: true, value: (p) => p[key].mean, show: (p) => p[key].text },
    saved: { [title]: (p) => p[key].mean, [`${title}, standard error`]: (p) => p[key].standard_error },
  });
  const columns = [
    { ...textColumn("Compute / storage", "name"), show: ({ name }) => [swatch(styleByName(name)), name] },
    mean("Wall time", "time"),
    mean("Cost per run", "cost"),
    FAILED_COLUMN,
    { title: "Unbeaten", value: ({ unbeaten }) => (unbeaten === null ? "cannot tell" : unbeaten ? "yes" : "no") },
  ];
  const reading = " Nothing beats a filled point on both means. Whiskers are one standard error.";
  const chart = points.length > 0 && tradeOffPlot(workload, answers.currency, styleByName);
  const saving = saveButtons(() => ({
    ...{ title: `Cost against time: ${workload.title}`, note: answers.cost_note + reading, columns, rows: points },
    legend: points.map(({ name }) => ({ ...styleByName(name), text: name })),
    panels: [[plotPanel(chart, { width: 640, height: 400 })]],
  }));
  return el(
    "div.cost-part",
    points.length + workload.without_cost.length > 0 && el("h4.part", "Cost against time"),
    points.length > 0 &&
      el(
        "div.trade-offs",
        el("div.card", el("figcaption", saving), chart),
        dataTable(columns, points, { pageSize: 12, noun: "combination", name: "costs" }),
      ),
    el("p.hint", withCode(answers.cost_note), points.length > 0 && reading),
    workload.without_cost.map((sentence) => el("p.note", sentence)),
  );
}

function drawWhereToRun(container, answers, series) {
  const { workloads } = answers;
  if (!workloads.length) return replaceContent(container, el("p.empty", "No run has succeeded yet."));
  // A ranking covers all runs, so it may have a provider that the page's charts lack.
  const styleByName = (name) => {
    const own = series.find(({ label }) => label === name);
    return own ? styleOf(own.style) : { ...styleOf(0), colour: MUTED };
  };
  const workload = workloads.find(({ title }) => title === address.get("workload")) ?? workloads[0];
  const measures = workload.rankings.map(({ title }) => title);
  const measure = measures.indexOf(address.oneOf("measure", measures));
  const { headline, rows, left_out } = workload.rankings[measure];
  const choice = (selector, key, title, ariaPressed) =>
    el(selector, { type: "button", ariaPressed, onclick: () => page.choose({ [key]: title }) }, title);
  const columns = [
    {
      ...textColumn("Pipeline and samples", "title"),
      show: (one) => choice("button.pick", "workload", one.title, one === workload),
    },
    { title: "Answer", value: (one) => one.rankings[measure].headline },
  ];
  replaceContent(
    container,
    el(
      "div.tabs",
      measures.map((title, index) => choice("button", "measure", title, index === measure)),
    ),
    workloads.length > 1 && el("div.overview", dataTable(columns, workloads, { pageSize: 6, noun: "answer" })),
    el("h4.part", workload.title),
    headline && el("p.answer.headline", headline),
    rows.length > 0 && rankingTable(rows),
    left_out.map((sentence) => el("p.note", sentence)),
    gapPart(rows),
    tradeOffPart(answers, workload, styleByName),
    answers.coverage.map((sentence) => el("p.hint", withCode(sentence))),
  );
}
