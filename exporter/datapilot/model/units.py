"""Figures as people read them."""

from datetime import UTC, datetime

from datapilot.model.measures import Unit

MISSING = "-"
SCALES = {
    "joules": ((0, 3.6, "mWh"), (3600, 3600, "Wh"), (3.6e6, 3.6e6, "kWh"), (3.6e9, 3.6e9, "MWh")),
    "grams": ((0, 0.001, "mg"), (1, 1, "g"), (1000, 1000, "kg"), (1e6, 1e6, "t")),
}
"""From this magnitude on: the size of the unit, and its name."""


def readable(value: float | None, unit: Unit) -> str:
    if value is None:
        return MISSING
    if unit == "seconds":
        return _readable_span(value)
    if unit == "ratio":
        return f"{value:.1%}" if 0 < value < 0.01 else f"{value:.0%}"
    if unit in SCALES:
        _, size, name = [scale for scale in SCALES[unit] if abs(value) >= scale[0]][-1]
        return f"{value / size:,.1f} {name}"
    if unit == "bytes":
        return _readable_size(value)
    return f"{value:,.0f}" if value == round(value) else f"{value:,.1f}"


def _readable_span(seconds: float) -> str:
    if abs(seconds) < 1:
        return f"{seconds * 1000:.0f} ms"
    if abs(seconds) < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if abs(seconds) < 7200 else f"{seconds / 3600:,.1f} h"


def _readable_size(size: float) -> str:
    if abs(size) < 1024:
        return f"{size:.0f} B"
    for suffix in ("KiB", "MiB", "GiB", "TiB"):
        size /= 1024
        if abs(size) < 1024:
            return f"{size:.1f} {suffix}"
    return f"{size / 1024:,.1f} PiB"


def iso_time(timestamp: float | None) -> str | None:
    if timestamp is None:
        return None
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
