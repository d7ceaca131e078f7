"""The `prices` section of datapilot.yaml. docs/guides/comparing.md describes it."""

from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, TypeVar

from datapilot import settings, yamlfile
from datapilot.errors import InputError, excerpt
from datapilot.model.labels import checked_label
from datapilot.model.records import ROLES
from datapilot.tables import values
from datapilot.yamlfile import Entry

T = TypeVar("T")
_SIGNS = {"$": "USD", "€": "EUR", "£": "GBP"}


class ComputePrice(NamedTuple):
    """What one compute provider charges. None is not charged for."""

    instance_hour: float | None = None
    core_hour: float | None = None
    gb_hour: float | None = None
    instances: float | None = None
    """The size of a cluster that is paid for throughout a run."""


class StoragePrice(NamedTuple):
    """What one storage provider charges. None is not charged for."""

    gb_month: float | None = None
    transfer_gb: float | None = None
    days: float | None = None
    """How long files are kept. None is for as long as the run takes."""
    files: tuple[str, ...] = ROLES


class Prices(NamedTuple):
    """By label, or by pattern of labels."""

    currency: str
    instance_types: Mapping[str, float]
    compute: Mapping[str, ComputePrice]
    storage: Mapping[str, StoragePrice]

    @property
    def covers_compute(self) -> bool:
        return bool(self.compute or self.instance_types)

    @property
    def scope(self) -> str:
        """What a cost stands for."""
        if self.covers_compute and self.storage:
            return "compute and storage"
        return "compute only" if self.covers_compute else "storage only"


def price_for(prices: Mapping[str, T], label: str) -> T | None:
    """The label's own entry, or else the first whose pattern fits."""
    if label in prices:
        return prices[label]
    return next((price for pattern, price in prices.items() if fnmatchcase(label, pattern)), None)


def configured_prices() -> Prices | None:
    path = settings.config_path()
    return None if path is None else read_prices(path)


def read_prices(path: str) -> Prices | None:
    """None where the file prices nothing."""
    if (section := section_of(path, "prices")) is None:
        return None
    parts = named_entries(section.entries(), Prices._fields)
    reader = _Reader(label_in(parts["currency"], parts["currency"].text()) if "currency" in parts else "")

    def by_label(key: str, read: Callable[[Entry], T]) -> dict[str, T]:
        return {label_in(entry, entry.key): read(entry) for entry in parts[key].entries()} if key in parts else {}

    tables = (
        by_label("instance_types", reader.amount),
        by_label("compute", reader.compute),
        by_label("storage", reader.storage),
    )
    return Prices(reader.currency, *tables) if any(tables) else None


def section_of(path: str, name: str) -> Entry | None:
    sections = [e for e in yamlfile.read_mapping(path, settings.MAX_CONFIG_BYTES) if e.key.lower() == name]
    if len(sections) > 1:
        raise InputError(path, f"{name} is already set on line {sections[0].line}", sections[1].line)
    return sections[0] if sections else None


def named_entries(entries: list[Entry], names: tuple[str, ...]) -> dict[str, Entry]:
    """Entries by their names, however people space or capitalise those. Any other name is an error."""
    found: dict[str, Entry] = {}
    for entry in entries:
        name = entry.key.lower().replace("-", "_").replace(" ", "_")
        if name not in names:
            cause = f"unknown name {excerpt(entry.key)}; the names here are {', '.join(names)}"
            raise InputError(entry.path, cause, entry.line)
        if name in found:
            raise InputError(entry.path, f"{name} is already set on line {found[name].line}", entry.line)
        found[name] = entry
    return found


def label_in(entry: Entry, text: str) -> str:
    try:
        return text and checked_label("the name", text)
    except ValueError as error:
        raise InputError(entry.path, str(error), entry.line) from None


def amount_in(entry: Entry, text: str, if_blank: str) -> float:
    try:
        if not text:
            raise ValueError(if_blank)
        if (value := values.number(text)) < 0:
            raise ValueError("is negative")
    except ValueError as error:
        raise InputError(entry.path, f"{entry.key} {excerpt(entry.text())} {error}", entry.line) from None
    return value


class _Reader:
    """Holds every price to one currency."""

    def __init__(self, currency: str) -> None:
        self.currency = currency

    def amount(self, entry: Entry) -> float:
        text = entry.text()
        if sign := next((sign for sign in _SIGNS if sign in (text[:1], text[-1:])), None):
            self.currency = self.currency or sign
            is_dollar = sign == "$" and self.currency.upper().endswith("D")
            if self.currency.upper() not in (sign, _SIGNS[sign]) and not is_dollar:
                raise InputError(entry.path, f"{entry.key} is in {sign}, not {self.currency}", entry.line)
            text = text.strip(sign).strip()
        return amount_in(entry, text, "is blank; write 0 for what is free, or remove the line")

    def compute(self, entry: Entry) -> ComputePrice:
        fields = named_entries(entry.entries(), ComputePrice._fields)
        price = ComputePrice(**{name: self.amount(field) for name, field in fields.items()})
        if fields.keys() <= {"instances"}:
            raise InputError(entry.path, f"{entry.key} needs instance_hour, core_hour or gb_hour", entry.line)
        if price.instances is not None and (price.instance_hour is None or price.instances < 1):
            raise InputError(entry.path, "instances must be 1 or more, beside instance_hour", fields["instances"].line)
        return price

    def storage(self, entry: Entry) -> StoragePrice:
        fields = named_entries(entry.entries(), StoragePrice._fields)
        if fields.keys() <= {"days", "files"}:
            raise InputError(entry.path, f"{entry.key} needs gb_month or transfer_gb; 0 is free", entry.line)
        found: dict[str, Any] = {name: self.amount(field) for name, field in fields.items() if name != "files"}
        if (files := fields.get("files")) is not None:
            found["files"] = tuple(dict.fromkeys(role.lower().removesuffix("s") for role in files.texts()))
            if not found["files"] or not set(found["files"]) <= set(ROLES):
                raise InputError(entry.path, f"files must list some of {', '.join(ROLES)}", files.line)
        return StoragePrice(**found)
