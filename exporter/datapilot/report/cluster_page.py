"""The page of a cluster hierarchy. It carries every job, ordered so that each cluster is one stretch."""

import base64
import os
import sqlite3
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from datapilot.analysis.clustering.exploration import Exploration
from datapilot.analysis.clustering.features import Category, Feature
from datapilot.analysis.clustering.findings import DOMINANT_SHARE, MIN_PEERS
from datapilot.analysis.consistency import Finding, findings
from datapilot.analysis.explanation.stragglers import FEWEST_JOBS
from datapilot.model.labels import UNKNOWN
from datapilot.report import rendering, run_page
from datapilot.store import runs as stored_runs
from datapilot.store import selection

UNUSUAL_PER_APPLICATION = 50
"""One step with a rare second way of working must not bury the others' jobs."""
MAX_OUTLINES = 2000
MAX_EXACT_FIGURES = 2_000_000
"""A page with more has them in single precision, at half the size."""


def run_details(db: sqlite3.Connection, names: Iterable[str]) -> dict[str, Any]:
    """A file has no server to ask, so it carries the pages of the last of these runs along."""
    last = list(dict.fromkeys(names))[-MAX_OUTLINES:]
    shown = selection.oldest_first(db, [stored_runs.id_of(db, name) for name in last])
    by_run: dict[int, list[Finding]] = {run.id: [] for run in shown}
    peers = {run.id: run for run in (*selection.view(db, {}, MAX_OUTLINES).runs, *shown)}
    for finding in findings(list(peers.values())):
        by_run.get(finding.run.id, []).append(finding)
    return run_page.outlines(db, shown, by_run)


def render(
    result: Exploration, *, root: str | None = None, runs: dict[str, Any] | None = None, edition: str = ""
) -> str:
    """`root` is as for `rendering.render`. A file has `runs`, from `run_details`, and a live page an `edition`."""
    prepared, order = result.prepared, result.tree.order
    application = prepared.application
    run = next((c for c in prepared.categories if c.column == "run"), None) if root or runs else None
    is_large = len(order) * len(prepared.features) > MAX_EXACT_FIGURES
    layouts = [_layout(feature, is_large=is_large) for feature in prepared.features]
    data = {
        "clusters": [c._asdict() | s._asdict() for c, s in zip(result.tree.clusters, result.summaries, strict=True)],
        "features": [_feature(feature) | layout for feature, layout in zip(prepared.features, layouts, strict=True)],
        "categories": [
            {
                "title": category.title,
                "values": category.values,
                "labels": None if (labels := category.labels) == category.values else labels,
                "codes": _packed(category.codes[order], "<u4"),
                "unknown": category.values.index(UNKNOWN) if UNKNOWN in category.values else None,
                "isApplication": category is application,
                "links": _links(category, root, runs) if category is run else None,
            }
            for category in prepared.categories
        ],
        "names": [prepared.names[row] for row in order],
        "origins": _origins(result),
        "droppedJobs": len(result.places) - len(order),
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
        edition=edition,
        fewest_for_slow=FEWEST_JOBS,
        min_peers=MIN_PEERS,
        unusual_each=UNUSUAL_PER_APPLICATION,
        data=data,
        columns=[
            _packed(f.values[order], f"<f{layout['bytes']}")
            for f, layout in zip(prepared.features, layouts, strict=True)
        ],
        run_data=runs,
    )


def _packed(values: np.ndarray, layout: str) -> str:
    """A browser reads five million figures many times sooner like this than as JSON."""
    return base64.b64encode(values.astype(layout).tobytes()).decode()


def _layout(feature: Feature, *, is_large: bool) -> dict[str, Any]:
    fits_single = np.array_equal(feature.values.astype("f4"), feature.values, equal_nan=True)
    return {"bytes": 4 if fits_single or is_large else 8, "isRounded": is_large and not fits_single}


def _links(category: Category, root: str | None, runs: dict[str, Any] | None) -> list[str | None]:
    links = (rendering.run_link(name, root) for name in category.values)
    return [link if runs is None or link in runs["runs"] else None for link in links]


def _origins(result: Exploration) -> dict[str, Any] | None:
    """Each job's file and line. The folder that the files share is not for whoever the page is sent to."""
    if not result.origins:
        return None
    origins = [result.origins[row] for row in result.prepared.kept[result.tree.order]]
    codes = {path: code for code, path in enumerate(dict.fromkeys(path for path, _ in origins))}
    shared = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in codes])
    return {
        "values": [os.fsencode(os.path.relpath(path, shared)).decode(errors="replace") for path in codes],
        "codes": _packed(np.array([codes[path] for path, _ in origins]), "<u4"),
        "lines": _packed(np.array([line or 0 for _, line in origins]), "<u4"),
    }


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
