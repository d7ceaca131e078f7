// The cluster page's own charts as they are saved. The page draws them in HTML, or on a canvas.
"use strict";

const HISTOGRAM_SIZE = { width: 240, height: 60 };
const MIX_WIDTH = 640;
const PAPER_AXIS_GAP = 110;

function groupsLegend(groups) {
  return groups.map(({ cluster, colour }) => ({ colour, shape: "circle", text: clusterName(cluster) }));
}

function histogramPanel(feature, { cluster, colour }) {
  const { width, height } = HISTOGRAM_SIZE;
  const end = (text, index) =>
    svgText(text, (index * width) / 2, height + 14, {
      "font-size": 11,
      "text-anchor": ["start", "middle", "end"][index],
    });
  const draw = () =>
    svg(
      "g",
      {},
      histogramBars(feature, cluster, colour, HISTOGRAM_SIZE),
      svg("path", { d: `M0 ${height}H${width}`, stroke: AXIS }),
      ...histogramEnds(feature, cluster).map(end),
    );
  return { heading: `${feature.title}: ${medianText(feature, cluster)}`, width, height: height + 18, draw };
}

function distributionsOnPaper(groups, shown) {
  const bins = (feature, { cluster }) => {
    const { shares, known } = histogramOf(feature, cluster);
    const edge = (bin) => (bin === 0 ? feature.least : bin === BINS ? feature.most : exactValueAt(feature, bin / BINS));
    return shares.map((share, bin) => [cluster.id, feature.title, edge(bin), edge(bin + 1), Math.round(share * known)]);
  };
  const panels = shown.flatMap((feature) => groups.map((group) => histogramPanel(feature, group)));
  return {
    title: `Distributions in ${groups.map(({ cluster }) => clusterName(cluster)).join(", ")}`,
    note: HISTOGRAM_NOTE,
    legend: [...groupsLegend(groups), { colour: EVERYONE_COLOUR, shape: "circle", text: "The whole data set" }],
    panels: inRowsOf(groups.length > 1 ? groups.length : 4, panels),
    columns: ["Cluster", "Feature", "From", "To", "Jobs"].map(textColumn),
    rows: shown.flatMap((feature) => groups.flatMap((group) => bins(feature, group))),
  };
}

/** A bar for each of the commonest values. */
function mixPanel(category, cluster) {
  const mix = mixOf(category, cluster).slice(0, MIX_SEGMENTS);
  const bar = ([code, count], line) => {
    const width = ((MIX_WIDTH / 2) * count) / cluster.size;
    return [
      svg("rect", { y: line * LINE_HEIGHT, width, height: 13, fill: valueColour(category, code) }),
      svgText(`${percent(count / cluster.size)} ${labelOf(category, code)}`, width + 6, line * LINE_HEIGHT + 11),
    ];
  };
  return {
    heading: category.title,
    width: MIX_WIDTH,
    height: mix.length * LINE_HEIGHT,
    draw: () => svg("g", {}, ...mix.flatMap(bar)),
  };
}

function mixOnPaper(cluster) {
  return {
    title: `The mix of ${clusterName(cluster)}`,
    note: `Shares of its ${counted(cluster.size, "job")}, for up to ${MIX_SEGMENTS} values of each category.`,
    panels: categories.map((category) => [mixPanel(category, cluster)]),
    columns: ["Category", "Value", "Jobs"].map(textColumn),
    rows: categories.flatMap((one) => mixOf(one, cluster).map(([code, count]) => [one.title, one.values[code], count])),
  };
}

function parallelPanel(shown, layers, brushes) {
  const width = shown.length * PAPER_AXIS_GAP;
  const down = (place) => AXIS_TOP + AXIS_HEIGHT * (1 - place);
  const lines = ({ rows, colour }) =>
    svg(
      "g",
      { stroke: colour, "stroke-opacity": lineOpacity(rows), fill: "none" },
      ...rows.map((row) => svg("path", { d: courseOf(shown, row, width) })),
    );
  const axis = (feature, index) => {
    const x = (index + 0.5) * PAPER_AXIS_GAP;
    const label = (text, y, weight = 400) =>
      svgText(text, x, y, { "font-size": 11, "font-weight": weight, "text-anchor": "middle" });
    const words = flowed(feature.title.split(/(?<=[ _])/), (word) => textWidth(word, 11, 700), PAPER_AXIS_GAP - 6);
    const titles = [...groupBy(words, ({ line }) => line).values()].slice(0, 3);
    const [low, high] = brushes.has(feature) ? brushes.get(feature).map(placer(feature)) : [];
    return [
      svg("path", { d: `M${x} ${AXIS_TOP}v${AXIS_HEIGHT}`, stroke: MUTED }),
      ...titles.map((line, n) => label(line.map(({ item }) => item).join(""), 30 - 12 * (titles.length - 1 - n), 700)),
      ...[label(figure(feature.most, feature), down(1) - 5), label(figure(feature.least, feature), down(0) + 14)],
      ...(brushes.has(feature)
        ? [svg("path", { d: `M${x - 6} ${down(low)}V${down(high)}h12V${down(low)}z`, stroke: INK, fill: "none" })]
        : []),
    ];
  };
  return { width, height: CHART_HEIGHT, draw: () => svg("g", {}, ...layers.map(lines), ...shown.flatMap(axis)) };
}
