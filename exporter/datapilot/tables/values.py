"""Numbers, sizes and spans as Nextflow and spreadsheets spell them.

Each parser raises a ValueError whose text continues a sentence that names the column and value.
"""

import re

MAX_NUMBER = 2**62
_GROUPING = "., '\u00a0\u202f\u2019"
_DIGITS = re.compile(r"[0-9]{1,18}(?:\.0)?")
_DECIMAL = re.compile(r"[0-9]{1,18}(?:\.[0-9]+)?")
_PLAIN = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d{1,3})?", re.ASCII)
_GROUPED = re.compile(
    rf"(?P<whole>[+-]?[1-9]\d{{0,2}}(?P<mark>[{_GROUPING}])\d{{3}}(?:(?P=mark)\d{{3}})*)"
    r"(?:(?!(?P=mark))[.,](?P<fraction>\d+))?",
    re.ASCII,
)
_SIZE = re.compile(r"(.*?\d)\s*([kmgtpe]?)i?b", re.IGNORECASE)
_SPAN_PART = re.compile(r"(\d{1,15}(?:[.,]\d{1,15})?)\s*(ms|d|h|m|s)\s*", re.IGNORECASE | re.ASCII)
_MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}


def number(text: str, *, whole: bool = False) -> float:
    """Read either decimal mark, and grouped digits.

    1,234 and 1.234 mean a thousand and more in a column of `whole` numbers. Elsewhere a point is a
    decimal mark, and the comma could be either.
    """
    if (_DIGITS if whole else _DECIMAL).fullmatch(text):
        return float(text)
    text = text.replace("\u2212", "-")
    grouped, plain = _GROUPED.fullmatch(text), _PLAIN.fullmatch(text)
    if grouped and plain and not whole and grouped["mark"] == ",":
        raise ValueError("is ambiguous; write it with a decimal point and no thousands separator")
    if grouped and plain and whole and text.endswith(".000"):
        raise ValueError("is ambiguous; write it in plain digits")
    if grouped and (whole or not plain):
        value = float(f"{grouped['whole'].replace(grouped['mark'], '')}.{grouped['fraction'] or 0}")
    elif plain:
        value = float(text.replace(",", "."))
    else:
        raise ValueError("is not a number")
    if abs(value) > MAX_NUMBER:
        raise ValueError("is too large")
    return value


def _not_negative(value: float) -> float:
    if value < 0:
        raise ValueError("is negative")
    return value


def integer(text: str) -> int:
    value = number(text, whole=True)
    if value != int(value):
        raise ValueError("is not a whole number")
    return int(value)


def count(text: str) -> float:
    return _not_negative(number(text, whole=True))


def percent(text: str) -> float:
    return _not_negative(number(text.removesuffix("%").rstrip()))


def size_bytes(text: str) -> float:
    """Bytes, or a figure with a unit that steps by 1024."""
    if not (match := _SIZE.fullmatch(text[:64])) or len(text) > 64:
        try:
            return count(text)
        except ValueError as error:
            raise ValueError(f"{error}; a size looks like 1536 or 1.5 KB") from None
    power = "_kmgtpe".index(match[2].lower() or "_")
    size = _not_negative(number(match[1], whole=power == 0)) * (1 << 10 * power)
    if size > MAX_NUMBER:
        raise ValueError("is too large")
    return round(size)


def span_milliseconds(text: str) -> float:
    """Milliseconds, or parts such as 1h 7s."""
    position, total = 0, 0.0
    while part := _SPAN_PART.match(text, position):
        total += float(part[1].replace(",", ".")) * _MILLISECONDS[part[2].lower()]
        position = part.end()
    if 0 < position == len(text) and total <= MAX_NUMBER:
        return round(total, 3)
    try:
        return number(text, whole=True)
    except ValueError as error:
        raise ValueError(f"{error}; a span looks like 90000 (ms) or 1m 30s") from None
