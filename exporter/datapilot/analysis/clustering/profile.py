"""A profile says what a data set's columns are. Its formulas are matched to the columns by `features`."""

from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import yaml

from datapilot.errors import InputError, excerpt
from datapilot.tables import values
from datapilot.yamlfile import Entry, read_mapping

MAX_BYTES = 2**18
BUILT_IN = ("ledger", "darshan")
DEFAULT_MIN_IO_BYTES = 100 * 2**20

Kind = Literal["volumes", "ratios", "numbers", "shown"]
KINDS: tuple[Kind, ...] = get_args(Kind)
_KEYS = (
    *("categories", "application", "provider", "time", "name", *KINDS),
    *("io_bytes", "min_io", "min_cluster_size", "min_distance"),
)
_EXPLANATIONS = {
    "categories": "Describe the clusters, and never feed them.",
    "application": "The category that says which program or step a job is.",
    "provider": "A job is judged against the jobs of its application that agree with it in these.",
    "time": "How long a job took, in seconds.",
    "name": "What a job is called.",
    "volumes": "Amounts, compared on a log scale. A sum is written a + b.",
    "ratios": "Shares. One that is not yet a column is written part / (a + b).",
    "numbers": "Other figures, scaled by their range.",
}


class Formula(NamedTuple):
    """A column, a pattern for columns, a sum or a share."""

    text: str
    title: str | None = None
    line: int | None = None


class Profile(NamedTuple):
    """The keys of a profile's file."""

    source: str
    features: dict[Kind, list[Formula]]
    categories: tuple[Formula, ...] = ()
    application: Formula | None = None
    name: Formula | None = None
    io_bytes: Formula | None = None
    min_io: float = DEFAULT_MIN_IO_BYTES
    min_cluster_size: int | None = None
    min_distance: float | None = None
    provider: tuple[Formula, ...] = ()
    time: Formula | None = None


def load(name: str) -> Profile:
    """A built-in profile, or a file."""
    path = str(_built_in_file(name)) if name in BUILT_IN else name
    if not Path(path).exists():
        raise InputError(name, f"is neither a file nor a built-in profile ({', '.join(BUILT_IN)})")
    features: dict[Kind, list[Formula]] = {}
    settings: dict[str, Any] = {}
    for entry in read_mapping(path, MAX_BYTES):
        key = entry.key.lower().replace("-", "_")
        if kind := next((kind for kind in KINDS if kind == key), None):
            features[kind] = _formulas(entry)
        elif key in ("categories", "provider"):
            settings[key] = tuple(_formulas(entry))
        elif key not in _KEYS:
            raise InputError(path, f"{excerpt(entry.key)} is not a key of profiles ({', '.join(_KEYS)})", entry.line)
        elif entry.text():
            settings[key] = _limit(key, entry) if key.startswith("min_") else Formula(entry.text(), None, entry.line)
    if not any(formulas for kind, formulas in features.items() if kind != "shown"):
        raise InputError(path, "names nothing to cluster by; list columns under volumes, ratios or numbers")
    if "min_io" in settings and "io_bytes" not in settings:
        raise InputError(path, "has min_io, but no io_bytes to say which columns it applies to")
    return Profile(name, features, **settings)


def _built_in_file(name: str) -> Path:
    return Path(__file__).with_name("profiles") / f"{name}.yaml"


def _formulas(entry: Entry) -> list[Formula]:
    """A list, whose items may have the form `Title: formula`, or a mapping of that form."""
    if isinstance(entry.node, yaml.MappingNode):
        return [Formula(part.text(), part.key, part.line) for part in entry.entries()]
    found = []
    for node in entry.node.value if isinstance(entry.node, yaml.SequenceNode) else [entry.node]:
        item = entry._replace(key=f"each item of {entry.key}", node=node, line=node.start_mark.line + 1)
        if isinstance(node, yaml.MappingNode):
            found += _formulas(item)
        elif item.text():
            found.append(Formula(item.text(), None, item.line))
    return found


def _limit(key: str, entry: Entry) -> float:
    parse = {"min_io": values.size_bytes, "min_cluster_size": values.integer}.get(key, values.number)
    least = 2 if key == "min_cluster_size" else 0
    try:
        if (value := parse(entry.text())) < least:
            raise ValueError(f"is less than {least}")
    except ValueError as error:
        raise InputError(entry.path, f"{key} {excerpt(entry.text())} {error}", entry.line) from None
    return value


def as_text(profile: Profile, inferred: bool) -> str:
    """The profile as a file to edit."""
    if not inferred:
        return (_built_in_file(profile.source) if profile.source in BUILT_IN else Path(profile.source)).read_text()
    parts: dict[str, object] = {
        "categories": [formula.text for formula in profile.categories],
        "application": profile.application and profile.application.text,
        "provider": [formula.text for formula in profile.provider],
        "time": profile.time and profile.time.text,
        "name": profile.name and profile.name.text,
        **{kind: [formula.text for formula in formulas] for kind, formulas in profile.features.items()},
    }
    return "\n".join(
        f"# {_EXPLANATIONS[key]}\n{yaml.safe_dump({key: value}, allow_unicode=True)}"
        for key, value in parts.items()
        if value
    )
