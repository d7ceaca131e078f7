"""A colour for each provider. Grafana's own go by a name's hash, which collides, or by position, which shifts."""

import zlib
from collections.abc import Iterable
from itertools import starmap

from datapilot.analysis.comparison import Combination
from datapilot.metrics.families import Family, heading, label_text
from datapilot.store.summary import RunSummary

COLOURS = 12
PROVIDER_FAMILY = Family(
    "datapilot_provider_order",
    "gauge",
    ("compute", "storage", "colour"),
    f"1 for the compute and storage that was used first, and so on. Any {COLOURS} in a row differ in colour.",
)


def provider_lines(runs: Iterable[RunSummary]) -> list[bytes]:
    """The heading, then a line for each provider of these runs."""
    providers = list(starmap(Combination, dict.fromkeys((run.labels.compute, run.labels.storage) for run in runs)))
    if not providers:
        return []
    # Were every exporter to begin with the same colour, two sites on one chart would always clash.
    first = zlib.crc32(str(providers[0]).encode())
    labels = (provider._asdict() | {"colour": (first + place) % COLOURS} for place, provider in enumerate(providers))
    lines = (f"{PROVIDER_FAMILY.name}{{{label_text(own)}}} {place}\n" for place, own in enumerate(labels, 1))
    return [heading(PROVIDER_FAMILY), *map(str.encode, lines)]
