"""From a data set and its profile to all that the command and the page show."""

from typing import NamedTuple

import numpy as np

from datapilot.analysis.clustering import findings, gaps, hierarchy
from datapilot.analysis.clustering.datasets import Dataset
from datapilot.analysis.clustering.features import Prepared, prepare
from datapilot.analysis.clustering.profile import Profile
from datapilot.errors import DatapilotError
from datapilot.identity.attempts import UNSUCCESSFUL
from datapilot.model.units import counted

NAMED_IN_A_NOTE = 4


class Exploration(NamedTuple):
    """Rows are numbered among those kept, except in `places` and `prepared.dropped`."""

    title: str
    profile: str
    places: list[str]
    prepared: Prepared
    tree: hierarchy.Hierarchy
    summaries: list[findings.Summary]
    unusual: list[findings.Unusual]
    notes: list[str]
    origins: list[tuple[str, int | None]]
    """As in the data set."""

    def assignments(self) -> list[int | None]:
        """Each input row's finest cluster. None if it was dropped, or is in no cluster below the root."""
        assigned: list[int | None] = [None] * len(self.places)
        for row, cluster in zip(self.prepared.kept.tolist(), self.tree.finest.tolist(), strict=True):
            assigned[row] = cluster if cluster or len(self.tree.clusters) == 1 else None
        return assigned


def explore(data: Dataset, profile: Profile) -> Exploration:
    if not data.places:
        raise DatapilotError("there are no jobs to cluster. Add some with `datapilot import` or `datapilot run`.")
    prepared = prepare(data, profile)
    if not len(prepared.kept):
        reasons = "".join(
            f"\n  {counted(len(rows), 'job')}: {reason} (first: {data.places[rows[0]]})"
            for reason, rows in prepared.dropped
        )
        raise DatapilotError(f"no job is left to cluster. Dropped:{reasons}")
    columns = [feature.scaled for feature in prepared.features if feature.kind != "shown"]
    points = hierarchy.on_grid(np.column_stack(columns or [np.zeros(len(prepared.kept))]))
    tree = hierarchy.build(gaps.filled(points), profile.min_cluster_size, profile.min_distance)

    notes = list(data.notes)
    if incomplete := int(np.isnan(points).any(axis=1).sum()):
        notes.append(f"Some features are missing in {counted(incomplete, 'job')}, placed by those that are known.")
    if idle := prepared.uninformative:
        more = f" and {len(idle) - NAMED_IN_A_NOTE} more" if len(idle) > NAMED_IN_A_NOTE else ""
        notes.append(f"Not used, being the same or unknown in every job: {', '.join(idle[:NAMED_IN_A_NOTE])}{more}.")
    summaries = findings.summarise(tree, prepared.features, prepared.application)
    input_bytes = data.numbers("input_bytes")[prepared.kept] if "input_bytes" in data.names else None
    unusual = findings.unusual_jobs(prepared, _finished(data)[prepared.kept], input_bytes)
    return Exploration(data.title, profile.source, data.places, prepared, tree, summaries, unusual, notes, data.origins)


def _finished(data: Dataset) -> np.ndarray:
    """The time of a job that broke off says nothing of how long its step takes."""
    if "status" not in data.names:
        return np.ones(len(data.places), bool)
    return np.array([status.lower() not in UNSUCCESSFUL for status in data.texts("status")])
