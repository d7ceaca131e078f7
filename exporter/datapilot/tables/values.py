"""Numbers, sizes and spans, as engines, schedulers and spreadsheets spell them.

Each parser raises a ValueError whose text continues a sentence that names the column and value.
"""

import re
from collections.abc import Callable, Iterable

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
_WITH_DECIMAL_MARK = {
    mark: re.compile(rf"[+-]?(?:\d+|[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+)(?:[{mark}]\d+)?(?:[eE][+-]?\d+)?")
    for mark, other in (".,", ",.")
}
_SIZE = re.compile(r"(.{0,60}?\d)\s*(?:([kmgtpe])i?b|([kmgtp])|b)", re.IGNORECASE)
_SHIFTS = {"K": 10, "M": 20, "G": 30}
_CLOCK = re.compile(r"(?:(\d{1,9})(?:-| days?, ))?(?:(\d{1,9}):)?(\d{1,9}):([0-5]\d(?:[.,]\d{1,9})?)", re.ASCII)
_SPAN_PART = re.compile(r"(\d{1,15}(?:[.,]\d{1,15})?)\s*(ms|d|h|min|m|sec|s)\s*", re.IGNORECASE | re.ASCII)
_MILLISECONDS = {"ms": 1, "s": 1000, "sec": 1000, "m": 60_000, "min": 60_000, "h": 3_600_000, "d": 86_400_000}
_PREFIXES = {"p": -12, "n": -9, **dict.fromkeys("u\u00b5\u03bc", -6), "m": -3, "": 0, "k": 3, "K": 3, "M": 6, "G": 9}
_WITH_PREFIX = re.compile(rf"(.{{0,60}}?\d)\s*([{''.join(_PREFIXES)}]?)(J|Wh|g)")


class AmbiguousError(ValueError):
    """The text has two meanings, such as 1,234."""


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that these numbers prove: 0,5 and 1.234.567 prove the comma, and 1,234 proves neither."""
    fitting = ([mark for mark, shape in _WITH_DECIMAL_MARK.items() if shape.fullmatch(cell)] for cell in cells)
    return {marks[0] for marks in fitting if len(marks) == 1}


def number(text: str, *, whole: bool = False, decimal_mark: str | None = None) -> float:
    """Read either decimal mark, and grouped digits.

    1,234 and 1.234 mean a thousand and more among `whole` numbers, or where the `decimal_mark` is the other one.
    If neither is known, a point is a decimal mark, and the comma could be either.
    """
    if (_DIGITS if whole or decimal_mark == "," else _DECIMAL).fullmatch(text):
        return float(text)
    text = text.replace("\u2212", "-")
    grouped, plain = _GROUPED.fullmatch(text), _PLAIN.fullmatch(text)
    if grouped and plain:
        if whole and text.endswith(".000") and decimal_mark is None:
            raise AmbiguousError("is ambiguous; write it in plain digits")
        if not whole and grouped["mark"] == "," and decimal_mark is None:
            raise AmbiguousError("is ambiguous; write it with a decimal point and no thousands separator")
        if grouped["mark"] == (decimal_mark or (None if whole else ".")):
            grouped = None
    if grouped:
        value = float(f"{grouped['whole'].replace(grouped['mark'], '')}.{grouped['fraction'] or 0}")
    elif plain:
        value = float(text.replace(",", "."))
    else:
        raise ValueError("is not a number")
    if abs(value) > MAX_NUMBER:
        raise ValueError("is too large")
    return value


def not_negative(value: float) -> float:
    if value < 0:
        raise ValueError("is negative")
    return value


def integer(text: str) -> int:
    value = number(text, whole=True)
    if value != int(value):
        raise ValueError("is not a whole number")
    return int(value)


def integer_between(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not low <= (value := integer(text.removeprefix("'"))) <= high:
            raise ValueError(f"is not from {low:,} to {high:,}")
        return value

    return parse


def count(text: str) -> float:
    return not_negative(number(text, whole=True))


def percent(text: str) -> float:
    return not_negative(number(text.removesuffix("%").rstrip()))


def size_bytes(text: str) -> float:
    """Bytes, or a figure with a unit that steps by 1024: 1.5 KB, or 512M as Slurm writes it."""
    if len(text) < 11 and text[:-1].isdecimal() and text[-1] in "KMG":
        return int(text[:-1]) << _SHIFTS[text[-1]]
    if text[-1:].isdigit() or not (match := _SIZE.fullmatch(text)):
        try:
            return count(text)
        except ValueError as error:
            raise type(error)(f"{error}; a size looks like 1536 or 1.5 KB") from None
    power = "_kmgtpe".index((match[2] or match[3] or "_").lower())
    size = not_negative(number(match[1], whole=power == 0)) * (1 << 10 * power)
    if size > MAX_NUMBER:
        raise ValueError("is too large")
    return round(size)


def joules(text: str, bare: Callable[[str], float] | None = None) -> float:
    return _in_units(text, {"J": 1, "Wh": 3600}, "an energy such as 1.5 kWh or 900 J", bare)


def grams(text: str, bare: Callable[[str], float] | None = None) -> float:
    return _in_units(text, {"g": 1}, "a mass such as 390 mg or 1.5 kg", bare)


def _in_units(text: str, units: dict[str, int], example: str, bare: Callable[[str], float] | None) -> float:
    """`bare` reads the figure, and without it there must be a unit."""
    if (found := _WITH_PREFIX.fullmatch(text)) and found[3] in units:
        amount = float(f"{(bare or number)(found[1]) * 10.0 ** _PREFIXES[found[2]] * units[found[3]]:.12g}")
    elif bare and text[-1:].isdigit():
        amount = bare(text)
    else:
        raise ValueError(f"is not {example}")
    if amount > MAX_NUMBER:
        raise ValueError("is too large")
    return not_negative(amount)


def span_seconds(text: str) -> float:
    """A span that shows its units: 1h 7s, or 1-02:03:04 and 03:04.5 as sacct, Snakemake and `time` write it."""
    if clock := _CLOCK.fullmatch(text):
        days, hours, minutes, _ = clock.groups(0)
        return ((int(days) * 24 + int(hours)) * 60 + int(minutes)) * 60 + float(clock[4].replace(",", "."))
    position, total = 0, 0.0
    while part := _SPAN_PART.match(text, position):
        total += float(part[1].replace(",", ".")) * _MILLISECONDS[part[2].lower()]
        position = part.end()
    if not (0 < position == len(text) and total <= MAX_NUMBER):
        raise ValueError("is not a span such as 1m 30s or [days-][hours:]minutes:seconds")
    return round(total / 1000, 6)


def span(text: str, per_second: int = 1, bare: Callable[[str], float] = number) -> float:
    """A span in a column whose bare numbers are seconds, or with a `per_second` of 1000 milliseconds."""
    if text.count(":") == 1 and text.replace(":", "").isdigit():
        raise AmbiguousError("is ambiguous; write it as hours:minutes:seconds")
    try:
        return round(span_seconds(text) * per_second, 6)
    except ValueError:
        try:
            return bare(text)
        except ValueError as error:
            raise type(error)(f"{error}; a span looks like {90 * per_second} or 1m 30s") from None


def span_milliseconds(text: str) -> float:
    return span(text, 1000, lambda bare: number(bare, whole=True))
