// One cluster, and several side by side. Both are made of the same parts, on the data set's own scales.
"use strict";

const FEATURES_AT_FIRST = 8;
const MIX_SEGMENTS = 12;
const MIX_NAMES = 3;
const HISTOGRAM_NOTE = "Each with its median. Grey is all jobs. Heights are on a root scale, so that a few jobs show.";
const EVERYONE_COLOUR = "#dde1e7";

function button(selector, onclick, ...content) {
  return el(`button.${selector}`, { type: "button", onclick }, ...content);
}

function clusterChip(cluster, onSelect, detail = counted(cluster.size, "job")) {
  const text = [dominantName(cluster), detail].filter(Boolean).join(" · ");
  return button("chip", () => onSelect(cluster), clusterName(cluster), el("small", text));
}

/** Bars are shares of the cluster's jobs, from none to all, on a root scale so that a few still show. */
function histogramBars(feature, cluster, colour, attributes) {
  const outline = ({ shares }, inset) =>
    shares
      .map((share, bin) => {
        const height = share && Math.max(Math.sqrt(share), 0.03);
        return height ? `M${bin + inset} 1v${-height}h${1 - 2 * inset}v${height}z` : "";
      })
      .join("");
  return svg(
    "svg",
    { viewBox: `0 0 ${BINS} 1`, preserveAspectRatio: "none", ...attributes },
    svg("path", { fill: EVERYONE_COLOUR, d: outline(histogramOf(feature, everyone), 0) }),
    svg("path", { class: "own", fill: colour, d: outline(histogramOf(feature, cluster), 0.14) }),
  );
}

/** What stands under a histogram: at its left, in its middle and at its right. */
function histogramEnds(feature, cluster) {
  const { known } = histogramOf(feature, cluster);
  const coverage = known < cluster.size ? `known for ${percent(known / cluster.size)}` : "";
  return [
    figure(feature.least, feature),
    coverage || (feature.logOffset === null ? "" : "log scale"),
    figure(feature.most, feature),
  ];
}

function medianText(feature, cluster) {
  return figure(cluster.medians[features.indexOf(feature)], feature);
}

function histogram(feature, cluster, colour, title = "") {
  const median = medianText(feature, cluster);
  const label = `${feature.title} in ${clusterName(cluster)}: median ${median}`;
  return el(
    "div.histogram",
    { title: label },
    el("p", title ? el("b", title) : el("span.muted", "median"), el("span", median)),
    histogramBars(feature, cluster, colour, { role: "img", "aria-label": label }),
    el(
      "p.ends",
      histogramEnds(feature, cluster).map((text) => el("span", text)),
    ),
  );
}

function mixBar(category, cluster) {
  const mix = mixOf(category, cluster);
  const rest = mix.slice(MIX_SEGMENTS).reduce((sum, [, count]) => sum + count, 0);
  const segment = (colour, count, name) =>
    el("i", { title: `${name}: ${counted(count, "job")}`, style: { background: colour, flex: `${count} 0 1px` } });
  const key = ([code, count]) =>
    el(
      "span",
      { title: category.values[code] },
      swatch({ colour: valueColour(category, code), shape: "circle" }),
      el("bdi", labelOf(category, code)),
      el("small", percent(count / cluster.size)),
    );
  return el(
    "div.mix",
    el(
      "div.mix-bar",
      mix
        .slice(0, MIX_SEGMENTS)
        .map(([code, count]) => segment(valueColour(category, code), count, category.values[code])),
      rest > 0 && segment(OTHER_COLOUR, rest, "Others"),
    ),
    el(
      "div.mix-key",
      mix.slice(0, MIX_NAMES).map(key),
      mix.length > MIX_NAMES && el("span.muted", `${withDecimals(mix.length - MIX_NAMES, 0)} more`),
    ),
  );
}

function marksList(cluster, { brief = false } = {}) {
  const item = ([index, deviation, mean, overall]) => {
    const feature = features[index];
    const kind = feature.logOffset === null ? "on average" : "as a geometric mean";
    const figures = `: ${figure(mean, feature)} ${kind}, against ${figure(overall, feature)} for all jobs.`;
    const words = ` ${comparedWith(mean, overall, feature)}${brief ? "" : figures}`;
    return el(deviation > 0 ? "li.higher" : "li.lower", el("b", feature.title), words);
  };
  if (cluster.marks.length) return el("ul.marks", cluster.marks.slice(0, brief ? 3 : undefined).map(item));
  return el(
    "p.muted",
    cluster.id ? "No feature is far from the average." : "The other clusters are set against this one.",
  );
}

function moreFeatures(showsAll, onToggle) {
  const text = showsAll ? "Show fewer features" : `Show all ${features.length} features`;
  return features.length > FEATURES_AT_FIRST && button("link.more", onToggle, text);
}

function clusterView({ selected: cluster, compared, allFeatures }, actions) {
  const isCompared = compared.includes(cluster);
  const toggle = button(
    isCompared ? "chip" : "chip.primary",
    () => actions.toggleCompared(cluster),
    isCompared ? "Remove from side by side" : "Add to side by side",
  );
  toggle.disabled = !isCompared && !compared.includes(null);
  if (toggle.disabled) toggle.title = `At most ${MAX_COMPARED} clusters fit. Remove one first.`;
  const ancestors = pathTo(cluster).slice(0, -1);
  const loose = cluster.size - cluster.children.reduce((sum, child) => sum + child.size, 0);
  const shown = markedFirst([cluster]).slice(0, allFeatures ? undefined : FEATURES_AT_FIRST);
  const share = cluster.id ? `, ${percent(cluster.size / everyone.size)} of all` : "";
  return [
    el("div.headline", el("h3", clusterName(cluster)), el("span.muted", counted(cluster.size, "job"), share), toggle),
    ancestors.length > 0 &&
      el(
        "div.chips.ancestors",
        "Part of",
        ancestors.map((above, index) => [
          index > 0 && "›",
          button("link", () => actions.select(above), clusterName(above)),
        ]),
      ),
    cluster.children.length > 0 &&
      el(
        "div.chips.children",
        "Splits into",
        cluster.children.map((child) => clusterChip(child, actions.select)),
        loose > 0 && `and ${counted(loose, "job")} in none of these`,
      ),
    el(
      "div.halves",
      cluster.id > 0 && el("div.card", el("h4", "What marks it"), marksList(cluster)),
      categories.length > 0 &&
        el(
          "div.card",
          el(
            "figcaption",
            el("h4", "Its mix"),
            saveButtons(() => mixOnPaper(cluster)),
          ),
          el(
            "div.mixes",
            categories.map((category) => [el("span", category.title), mixBar(category, cluster)]),
          ),
        ),
    ),
    features.length > 0 &&
      el(
        "div.card",
        el(
          "figcaption",
          el("h4", "Distributions"),
          saveButtons(() => distributionsOnPaper([{ cluster, colour: PALETTE[0] }], shown)),
          el("p", HISTOGRAM_NOTE),
        ),
        el(
          "div.histograms",
          shown.map((feature) => histogram(feature, cluster, PALETTE[0], feature.title)),
        ),
        moreFeatures(allFeatures, actions.toggleFeatures),
      ),
  ];
}

/** A cluster keeps its slot, and so its colour, when another is removed. */
function comparedGroups(compared) {
  return compared.flatMap((cluster, slot) => (cluster ? [{ cluster, colour: PALETTE[slot] }] : []));
}

function comparisonView({ selected, compared, allFeatures }, actions) {
  const groups = comparedGroups(compared);
  if (!groups.length) {
    const parts = (selected.children.length ? selected : (clusters[selected.parent] ?? selected)).children;
    const offer = parts.slice(0, MAX_COMPARED);
    const shortcut = button(
      "link",
      () => actions.compare(offer),
      `compare clusters ${offer.map(({ id }) => id).join(", ")}`,
    );
    return [
      el("p.empty", "Open a cluster and choose “Add to side by side”", offer.length > 0 && [", or ", shortcut], "."),
    ];
  }
  const head = ({ cluster, colour }) =>
    el(
      "div.side-head",
      el(
        "h4",
        swatch({ colour, shape: "circle" }),
        clusterName(cluster),
        button("link", () => actions.toggleCompared(cluster), "Remove"),
      ),
      el("p.muted", counted(cluster.size, "job")),
    );
  const line = (title, cell) => [el("div.side-title", title), groups.map((group) => el("div", cell(group)))];
  const shown = differingFirst(groups.map(({ cluster }) => cluster)).slice(
    0,
    allFeatures ? undefined : FEATURES_AT_FIRST,
  );
  const grid = el(
    "div.sides",
    { style: { "--sides": groups.length } },
    el("div.side-head"),
    groups.map(head),
    line("Against all jobs", ({ cluster }) => marksList(cluster, { brief: true })),
    ...categories.map((category) => line(category.title, ({ cluster }) => mixBar(category, cluster))),
    ...shown.map((feature) => line(feature.title, ({ cluster, colour }) => histogram(feature, cluster, colour))),
  );
  const saving = el(
    "figcaption",
    saveButtons(() => distributionsOnPaper(groups, shown)),
  );
  return [el("div.card", saving, el("div.scroller", grid), moreFeatures(allFeatures, actions.toggleFeatures))];
}
