"""Correlations with elapsed time, as a page of heat maps."""

import os
from collections.abc import Mapping, Sequence

from datapilot.analysis.correlation import MIN_JOBS, Correlation, Observations
from datapilot.analysis.wording import distinct_names
from datapilot.model.measures import BY_COLUMN
from datapilot.report import rendering


def render(seen: Observations, found: Sequence[Correlation], source: str, filters: Mapping[str, str]) -> str:
    """One file that stands alone. `source` names where the jobs came from."""
    shown = {one.feature for one in found}
    features = [{"key": name, "title": _title(name)} for name in seen.features if name in shown]
    return rendering.render(
        "heat_map.html",
        root=None,
        target=_title(seen.target),
        source_name=os.fsencode(source).decode(errors="replace"),
        filters=filters,
        jobs=len(seen.elapsed) - list(seen.elapsed).count(None),
        notes=seen.notes,
        min_jobs=MIN_JOBS,
        has_inputs=any(one.input is not None for one in found),
        data={
            "target": _title(seen.target),
            "features": features,
            "steps": list(distinct_names(one.step for one in found).items()),
            "keys": Correlation._fields,
            "rows": list(found),
        },
    )


def _title(column: str) -> str:
    return BY_COLUMN[column].title if column in BY_COLUMN else column
