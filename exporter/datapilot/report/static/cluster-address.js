// Clusters in the address. Their numbers change when the jobs do, so the address also names a few jobs of each.
"use strict";

const MAX_COMPARED = 4;
const JOBS_NAMED = 5;

/** FNV-1a of the job's run and name, as five characters. */
function jobMark(row) {
  const text = `${runCategory?.values[codesOf(runCategory)[row]] ?? ""} ${names[row]}`;
  let hash = 2166136261;
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 16777619);
  return ((hash >>> 0) % 36 ** 5).toString(36);
}

/** The cluster's number, its size, and jobs from all over it. */
function membersOf({ id, start, size }) {
  const rows = Array.from({ length: JOBS_NAMED }, (_, n) => start + Math.floor(((n + 0.5) * size) / JOBS_NAMED));
  return [id, size, ...rows.map(jobMark)].join("-");
}

/** The cluster that overlaps most with the one described, if any holds most of the jobs that were named. */
function closestCluster(members) {
  const [, size, ...marks] = members.split("-");
  const rowsByMark = groupBy(names.keys(), jobMark);
  const likeness = (cluster) => {
    const holds = (row) => row >= cluster.start && row < cluster.start + cluster.size;
    const share = marks.filter((mark) => rowsByMark.get(mark)?.some(holds)).length / marks.length;
    const overlap = Math.min(share * size, cluster.size);
    return share > 0.5 ? overlap / (Number(size) + cluster.size - overlap) : 0;
  };
  const [[best, cluster]] = clusters.map((one) => [likeness(one), one]).sort((a, b) => b[0] - a[0]);
  return best ? cluster : null;
}

function clustersAsParameters(selected, compared) {
  const named = new Set([selected, ...compared].filter((cluster) => cluster?.id));
  return {
    cluster: selected.id || null,
    compare:
      compared
        .map((cluster) => cluster?.id ?? "")
        .join("-")
        .replace(/-+$/, "") || null,
    members: [...named].map(membersOf),
  };
}

/** The clusters that the address means, and a sentence for each that has another number now. */
function clustersInAddress() {
  const changes = new Set();
  const meant = (number) => {
    if (!number) return null;
    const members = address.all("members").find((one) => one.startsWith(`${number}-`));
    const cluster = /^\d+$/.test(number) ? clusters[number] : null;
    if (cluster && (!members || members === membersOf(cluster))) return cluster;
    const closest = members ? closestCluster(members) : null;
    changes.add(
      closest
        ? `The jobs have been grouped again. Of the new clusters, ${closest.id} is the closest to what was ${number}.`
        : `The address names cluster ${number}, which is not among these clusters.`,
    );
    return closest;
  };
  const numbers = (address.get("compare") ?? "").split("-");
  const selected = meant(address.get("cluster")) ?? everyone;
  const compared = Array.from({ length: MAX_COMPARED }, (_, slot) => meant(numbers[slot]));
  address.set(clustersAsParameters(selected, compared), { minor: true });
  return { selected, compared, changes: [...changes] };
}
