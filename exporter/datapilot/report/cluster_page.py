"""The page of a cluster hierarchy. It carries every job, ordered so that each cluster is one stretch."""

import base64
import sqlite3
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np

from datapilot.analysis.clustering.exploration import Exploration
from datapilot.analysis.clustering.features import Feature
from datapilot.analysis.clustering.findings import DOMINANT_SHARE, MIN_PEERS
from datapilot.analysis.consistency import Finding, findings
from datapilot.model.labels import UNKNOWN
from datapilot.report import rendering, run_page
from datapilot.store.summary import summaries

UNUSUAL_PER_APPLICATION = 50
"""One step with a rare second way of working must not bury the others' jobs."""


def run_details(db: sqlite3.Connection, names: Collection[str]) -> dict[str, Any]:
    """A file has no server to ask, so it carries its runs' pages along."""
    everything = summaries(db)
    by_run: dict[int, list[Finding]] = {run.id: [] for run in everything}
    for finding in findings(everything):
        by_run[finding.run.id].append(finding)
    return run_page.outlines(db, [run for run in everything if run.labels.run in names], by_run)


def render(result: Exploration, *, root: str | None = None, runs: dict[str, Any] | None = None) -> str:
    """`root` is as for `rendering.render`, and `runs` comes from `run_details`."""
    prepared, order = result.prepared, result.tree.order
    application = prepared.application
    run = next((c for c in prepared.categories if c.column == "run"), None) if root or runs else None
    data = {
        "clusters": [c._asdict() | s._asdict() for c, s in zip(result.tree.clusters, result.summaries, strict=True)],
        "features": [_feature(feature) for feature in prepared.features],
        "categories": [
            {
                "title": category.title,
                "values": category.values,
                "codes": _packed(category.codes[order], "<u4"),
                "unknown": category.values.index(UNKNOWN) if UNKNOWN in category.values else None,
                "isApplication": category is application,
                "links": [rendering.run_link(name, root) for name in category.values] if category is run else None,
            }
            for category in prepared.categories
        ],
        "names": [prepared.names[row] for row in order],
        "unusual": _listed_unusual(result),
        "dominantShare": DOMINANT_SHARE,
    }
    return rendering.render(
        "clusters.html",
        root=root,
        result=result,
        application=application and application.title.lower(),
        finest=sum(cluster.splits_at is None for cluster in result.tree.clusters),
        clustered_features=sum(feature.kind != "shown" for feature in prepared.features),
        min_peers=MIN_PEERS,
        unusual_each=UNUSUAL_PER_APPLICATION,
        data=data,
        columns=[_packed(feature.values[order], "<f4") for feature in prepared.features],
        run_data=runs,
    )


def _packed(values: np.ndarray, layout: str) -> str:
    """A browser reads five million figures many times sooner like this than as JSON."""
    return base64.b64encode(values.astype(layout).tobytes()).decode()


def _feature(feature: Feature) -> dict[str, Any]:
    return {
        "title": feature.title,
        "unit": feature.unit,
        "kind": feature.kind,
        "logOffset": feature.log_offset,
        "least": float(np.nanmin(feature.values)),
        "most": float(np.nanmax(feature.values)),
    }


def _listed_unusual(result: Exploration) -> list[dict[str, Any]]:
    if (application := result.prepared.application) is None:
        return []
    position = np.argsort(result.tree.order)
    seen: Counter[int] = Counter()
    listed = []
    for job in result.unusual:
        seen[code := int(application.codes[job.row])] += 1
        if seen[code] <= UNUSUAL_PER_APPLICATION:
            listed.append(job._asdict() | {"row": int(position[job.row])})
    return listed
