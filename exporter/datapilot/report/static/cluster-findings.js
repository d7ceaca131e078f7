// The cluster page's two tables of findings.
"use strict";

function tableOr(message, columns, rows, options) {
  return rows.length ? dataTable(columns, rows, { pageSize: 10, ...options }) : el("p.empty", message);
}

function dominatedTable(onOpen) {
  const totals = new Map(mixOf(application, everyone).map(([code, count]) => [application.values[code], count]));
  const shareColumn = (title, value) => ({
    title,
    numeric: true,
    value,
    show: (cluster) => [
      percent(value(cluster)),
      el("span.share", el("i", { style: { width: `${100 * value(cluster)}%` } })),
    ],
  });
  const columns = [
    { title: application.title, value: (cluster) => cluster.application, show: dominantName },
    clusterColumn((cluster) => cluster, onOpen),
    { title: "Level", value: ({ children }) => (children.length ? `splits in ${children.length}` : "finest") },
    figureColumn("Jobs", "size", "count"),
    shareColumn("Share of the cluster", (cluster) => cluster.application_share),
    shareColumn(
      `Share of the ${application.title.toLowerCase()}`,
      (c) => (c.application_share * c.size) / totals.get(c.application),
    ),
    { title: "Marked by", value: (cluster) => briefMarks(cluster, 2).join(", ") },
  ];
  const rows = clusters.filter((cluster) => cluster.id && dominantName(cluster)).sort((a, b) => b.size - a.size);
  return tableOr("There is no such cluster.", columns, rows, { noun: "cluster" });
}

function unusualTable(onOpen) {
  const rowOf = ({ row }) => row;
  const value = (job) => exactValue(features[job.feature], job.row);
  const figureOf = (title, get) => ({
    title,
    numeric: true,
    value: get,
    show: (job) => figure(get(job), features[job.feature]),
  });
  const difference = (job) =>
    `${features[job.feature].title} ${comparedWith(value(job), job.usual, features[job.feature])}`;
  const columns = [
    nameColumn(rowOf),
    { title: "What is unusual", value: difference },
    figureOf("This job", value),
    figureOf("Usual", (job) => job.usual),
    figureColumn("Of jobs", "peers", "count"),
    clusterColumn(({ row }) => clusters[finestOf[row]], onOpen),
    ...[runCategory, application].filter(Boolean).map((category) => categoryColumn(category, rowOf)),
  ];
  return tableOr("None was found.", columns, unusual, { noun: "job", name: "unusual" });
}
