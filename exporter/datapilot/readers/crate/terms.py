"""The `resourceUsage` terms of other tools: those that become measures, and keeping the rest."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

from datapilot.errors import excerpt
from datapilot.model.measures import BY_COLUMN
from datapilot.readers.crate.graph import Entity, is_own, last_part, text_of
from datapilot.tables.values import MAX_NUMBER

NF_TRACE = "https://w3id.org/ro/terms/nf-trace#"
COMPSS = "https://w3id.org/ro/terms/compss#"
KEPT_KEY, KEPT_OF_RUN_KEY = "resource_usage", "run_resource_usage"
"""Where a job's details hold the terms. Those of a whole run go with its first job."""
MAX_KEPT_BYTES = 30_000
"""Two of these fit a job's details."""

_PERCENT_CPU = f"{NF_TRACE}percentCPU"
_COLUMNS = {
    f"{NF_TRACE}realTime": "work_seconds",
    f"{NF_TRACE}peakRSS": "peak_resident_memory_bytes",
    f"{NF_TRACE}peakVMEM": "peak_virtual_memory_bytes",
    f"{NF_TRACE}rChar": "read_bytes",
    f"{NF_TRACE}wChar": "written_bytes",
    f"{COMPSS}executionTime": "work_seconds",
    f"{COMPSS}byteRead": "disk_read_bytes",
    f"{COMPSS}byteWritten": "disk_written_bytes",
    f"{COMPSS}byteRecv": "network_received_bytes",
    f"{COMPSS}byteSent": "network_sent_bytes",
}
# By QUDT's name, in the unit that both vocabularies use where a term states none.
_FACTORS: dict[str, dict[str, float]] = {
    "seconds": {"NanoSEC": 1e-6, "MicroSEC": 1e-3, "MilliSEC": 1, "SEC": 1e3, "MIN": 6e4, "HR": 3.6e6},
    "bytes": {
        "BYTE": 1,
        **{f"{prefix}BYTE": 1000**power for power, prefix in enumerate(("Kilo", "Mega", "Giga", "Tera"), 1)},
        **{f"{prefix}BYTE": 1024**power for power, prefix in enumerate(("Kibi", "Mebi", "Gibi", "Tebi"), 1)},
    },
}
_DESCRIBING = ("propertyID", "name", "unitCode", "unitText")


def _number(term: Entity) -> float | None:
    # COMPSs writes None for what it did not measure.
    if (text := text_of(term.get("value")).strip()) in ("", "None", "-"):
        return None
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value <= MAX_NUMBER:
        raise ValueError(f"the value {excerpt(text)} of {excerpt(term['@id'])} is not a number of zero or more")
    return value


def measures_of(terms: Iterable[Entity]) -> dict[str, float]:
    """Raises ValueError for a known term with a bad value or unit."""
    measures: dict[str, float] = {}
    load = None
    for term in terms:
        property_id = text_of(term.get("propertyID"))
        if property_id == _PERCENT_CPU:
            load = _number(term)
        if (column := _COLUMNS.get(property_id)) is None or (value := _number(term)) is None:
            continue
        unit, stated = BY_COLUMN[column].unit, last_part(text_of(term.get("unitCode")))
        if stated and stated not in _FACTORS[unit]:
            raise ValueError(f"the unit {excerpt(stated)} of {excerpt(term['@id'])} is no unit of {unit}")
        value = value * _FACTORS[unit].get(stated, 1) / (1000 if unit == "seconds" else 1)
        # COMPSs gives its byte counts for each node.
        if column in measures and not (property_id.startswith(COMPSS) and unit == "bytes"):
            raise ValueError(f"{excerpt(term['@id'])} gives a figure that its action already has")
        measures[column] = measures.get(column, 0) + value
    if load is not None and "work_seconds" in measures:
        measures["cpu_seconds"] = measures["work_seconds"] * load / 100
    # No process runs in no memory: Nextflow writes 0 for a task that it never sampled.
    return {column: value for column, value in measures.items() if value or not column.startswith("peak_")}


def to_keep(terms: Iterable[Entity]) -> tuple[list[dict[str, Any]], int]:
    """The terms that no measure can give back, by kind, and the number for which there is no room."""
    kinds: dict[str, dict[str, Any]] = {}
    size = left_out = 0
    for term in terms:
        property_id = text_of(term.get("propertyID"))
        if (
            is_own(term)
            or "value" not in term
            or (property_id in (*_COLUMNS, _PERCENT_CPU) and NF_TRACE in property_id)
        ):
            continue
        kind = {key: text for key in _DESCRIBING if (text := text_of(term.get(key)))}
        value = term["value"] if type(term["value"]) in (int, bool) else text_of(term["value"])
        if isinstance(term["value"], float) and math.isfinite(term["value"]):
            value = term["value"]
        key = json.dumps(kind)
        size += len(json.dumps([term["@id"], value])) + (0 if key in kinds else len(key) + 20)
        if size > MAX_KEPT_BYTES:
            left_out += 1
        else:
            kinds.setdefault(key, {**kind, "values": {}})["values"][term["@id"]] = value
    return list(kinds.values()), left_out


def kept_terms(details: Mapping[str, Any] | None, key: str) -> list[Entity]:
    """The entities that `to_keep` took in. Details can be typed by hand, so another shape is passed over."""
    kinds = (details or {}).get(key)
    return [
        {"@id": identifier, "@type": "PropertyValue", **{k: kind[k] for k in _DESCRIBING if k in kind}, "value": value}
        for kind in (kinds if isinstance(kinds, list) else ())
        if isinstance(kind, dict) and isinstance(kind.get("values"), dict)
        for identifier, value in kind["values"].items()
    ]
