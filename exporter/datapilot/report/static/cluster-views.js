// One cluster, and several side by side. Both are made of the same parts, on the data set's own scales.
"use strict";

const MAX_COMPARED = 4;
const FEATURES_AT_FIRST = 8;
const MIX_SEGMENTS = 12;
const MIX_NAMES = 3;

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function button(selector, onclick, ...content) {
  return el(`button.${selector}`, { type: "button", onclick }, ...content);
}

function clusterChip(cluster, onSelect, detail = counted(cluster.size, "job")) {
  const text = [dominantName(cluster), detail].filter(Boolean).join(" · ");
  return button("chip", () => onSelect(cluster), clusterName(cluster), el("small", text));
}

/** Bars are shares of the cluster's jobs, from none to all, on a root scale so that a few still show. */
function histogram(feature, cluster, colour, title = "") {
  const outline = ({ shares }, inset) =>
    shares
      .map((share, bin) => {
        const height = share && Math.max(Math.sqrt(share), 0.03);
        return height ? `M${bin + inset} 1v${-height}h${1 - 2 * inset}v${height}z` : "";
      })
      .join("");
  const own = histogramOf(feature, cluster);
  const median = figure(cluster.medians[features.indexOf(feature)], feature);
  const coverage = own.known < cluster.size ? `known for ${percent(own.known / cluster.size)}` : "";
  const label = `${feature.title} in ${clusterName(cluster)}: median ${median}`;
  return el(
    "div.histogram",
    { title: label },
    el("p", title ? el("b", title) : el("span.muted", "median"), el("span", median)),
    svg(
      "svg",
      { viewBox: `0 0 ${BINS} 1`, preserveAspectRatio: "none", role: "img", "aria-label": label },
      svg("path", { class: "everyone", d: outline(histogramOf(feature, everyone), 0) }),
      svg("path", { fill: colour, d: outline(own, 0.14) }),
    ),
    el(
      "p.ends",
      el("span", figure(feature.least, feature)),
      el("span", coverage || (feature.logOffset === null ? "" : "log scale")),
      el("span", figure(feature.most, feature)),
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
      el("bdi", labelOf(category, category.values[code])),
      el("small", percent(count / cluster.size)),
    );
  return el(
    "div.mix",
    el(
      "div.mix-bar",
      mix.slice(0, MIX_SEGMENTS).map(([code, count]) => segment(valueColour(category, code), count, category.values[code])),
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
    const figures = `: ${figure(mean, feature)} on average, against ${figure(overall, feature)} for all jobs.`;
    const words = ` ${comparedWith(mean, overall, feature)}${brief ? "" : figures}`;
    return el(deviation > 0 ? "li.higher" : "li.lower", el("b", feature.title), words);
  };
  if (cluster.marks.length) return el("ul.marks", cluster.marks.slice(0, brief ? 3 : undefined).map(item));
  return el("p.muted", cluster.id ? "No feature is far from the average." : "The other clusters are set against this one.");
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
        ancestors.map((above, index) => [index > 0 && "›", button("link", () => actions.select(above), clusterName(above))]),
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
          el("h4", "Its mix"),
          el(
            "div.mixes",
            categories.map((category) => [el("span", category.title), mixBar(category, cluster)]),
          ),
        ),
    ),
    features.length > 0 &&
      el(
        "div.card",
        el("figcaption", el("h4", "Distributions"), el("p", "Each with its median. Grey is all jobs. Heights are on a root scale, so that a few jobs show.")),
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
    const shortcut = button("link", () => actions.compare(offer), `compare clusters ${offer.map(({ id }) => id).join(", ")}`);
    return [el("p.empty", "Open a cluster and choose “Add to side by side”", offer.length > 0 && [", or ", shortcut], ".")];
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
  const shown = differingFirst(groups.map(({ cluster }) => cluster)).slice(0, allFeatures ? undefined : FEATURES_AT_FIRST);
  const grid = el(
    "div.sides",
    { style: { "--sides": groups.length } },
    el("div.side-head"),
    groups.map(head),
    line("Against all jobs", ({ cluster }) => marksList(cluster, { brief: true })),
    ...categories.map((category) => line(category.title, ({ cluster }) => mixBar(category, cluster))),
    ...shown.map((feature) => line(feature.title, ({ cluster, colour }) => histogram(feature, cluster, colour))),
  );
  return [el("div.card", el("div.scroller", grid), moreFeatures(allFeatures, actions.toggleFeatures))];
}
