"""A pipeline's version, spelt alike whether Nextflow's log, report or weblog tells of it."""

import re

from datapilot.model.labels import MAX_LABEL_LENGTH, tidy_name

SHORT_ID = 10
"""The log has no more of an id."""


def version_of(revision: object, content_id: object) -> str | None:
    """The release that was asked for. A branch moves, so otherwise the commit's id, or a local script's checksum."""
    if isinstance(revision, str) and re.match(r"v?\d+\.\d", revision):
        return tidy_name(revision)[:MAX_LABEL_LENGTH].strip()
    is_id = isinstance(content_id, str) and re.fullmatch(r"[0-9a-f]{10,64}", content_id)
    return str(content_id)[:SHORT_ID] if is_id else None
