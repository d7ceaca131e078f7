"""Apply a profile to a data set: which rows to keep, and their features and categories."""

import difflib
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from datapilot.analysis.clustering.datasets import Dataset
from datapilot.analysis.clustering.profile import BUILT_IN, Formula, Kind, Profile
from datapilot.analysis.clustering.spanning_tree import Floats, Indices
from datapilot.analysis.wording import distinct_names
from datapilot.errors import InputError, excerpt
from datapilot.model.labels import UNKNOWN
from datapilot.model.units import readable
from datapilot.tables.delimited import column_name

MAX_FEATURES = 250
MAX_SCALED = 1000
"""Beyond this, squared distances would no longer be exact."""
NEGLIGIBLE = 0.01
"""A share of a feature's high values."""
_MASKED, _UNMASKED = str.maketrans("()+/", "\1\2\3\4"), str.maketrans("\1\2\3\4", "()+/")


class Feature(NamedTuple):
    """One figure of every kept row. NaN is unknown."""

    title: str
    kind: Kind
    unit: str
    """bytes, rate (bytes per second), seconds, share, percent or number."""
    values: Floats
    scaled: Floats
    """As it is clustered: a step of 1 is a factor of ten, the whole of a share, or a number's usual range."""
    log_offset: float | None
    """Added before taking the logarithm. None on a linear scale."""
    is_time: bool = False
    """Whether it is how long the job took."""


class Category(NamedTuple):
    """A text of every kept row, as a place in `values`, which has the most common first."""

    column: str
    title: str
    values: list[str]
    codes: Indices

    @property
    def labels(self) -> list[str]:
        """The values as they are shown. Only a step is shortened: elsewhere, what precedes a colon is no workflow."""
        is_step = self.column.rpartition("_")[2] in ("step", "process", "application", "name")
        return list(distinct_names(self.values).values()) if is_step else self.values


class Dropped(NamedTuple):
    """Rows of the data set that were left out for one reason."""

    reason: str
    rows: Indices


class Prepared(NamedTuple):
    """What is left of a data set."""

    kept: Indices
    dropped: list[Dropped]
    names: list[str]
    features: list[Feature]
    categories: list[Category]
    application: Category | None
    uninformative: list[str]
    """Features that are the same, or unknown, in every row."""
    peer_groups: Indices
    """Rows with the same number here have the same application and provider."""


class _Term(NamedTuple):
    """A formula matched to columns: the sum of the parts, over the sum of the whole if there is one."""

    title: str
    parts: list[str]
    whole: Sequence[str] = ()

    def values(self, data: Dataset) -> Floats:
        with np.errstate(all="ignore"):
            amount: Floats = np.sum([data.numbers(name) for name in self.parts], axis=0)
            if not self.whole:
                return amount
            total = np.sum([data.numbers(name) for name in self.whole], axis=0)
            # A job that did nothing has no share of any kind of it.
            return np.where(total == 0, np.where(amount == 0, 0, np.nan), amount / total)

    def unit(self) -> str:
        name = self.parts[0]
        if self.whole:
            return "number"
        if "byte" in name:
            is_plain = re.search(r"(?<![a-z])bytes", name)
            return "number" if not is_plain else "rate" if "per_sec" in name else "number" if "per" in name else "bytes"
        return "seconds" if name.endswith("seconds") and "per_" not in name else "number"


class _Matcher:
    def __init__(self, profile: Profile, names: list[str]) -> None:
        self._profile, self._names = profile, names
        # In a formula, the name weight_(kg) or speed_m/s must not be taken for arithmetic.
        awkward = sorted((name for name in names if re.search(r"[()+/]", name)), key=len, reverse=True)
        spellings = "|".join(re.escape(name).replace("_", r"[\s_-]+") for name in awkward) or "(?!)"
        self._awkward = re.compile(rf"(?<![^\s(+/])(?:{spellings})(?![^\s)+/])", re.IGNORECASE)

    def columns(self, text: str, formula: Formula) -> list[str]:
        name = column_name(text)
        found = [name] if name in self._names else [other for other in self._names if fnmatchcase(other, name)]
        # Sources differ in what they measure, and a built-in profile takes what there is.
        if not found and self._profile.source not in BUILT_IN:
            close = difflib.get_close_matches(name, self._names, 1)
            hint = f"; did you mean {close[0]}?" if close else ""
            raise InputError(
                self._profile.source, f"the data has no column {excerpt(text.strip())}{hint}", formula.line
            )
        return found

    def terms(self, formula: Formula) -> Iterator[_Term]:
        if (name := column_name(formula.text)) in self._names:
            yield _Term(formula.title or name, [name])
            return
        above, slash, below = self._awkward.sub(lambda name: name[0].translate(_MASKED), formula.text).partition("/")
        parts, whole = self._sum(above, formula), self._sum(below, formula) if slash else []
        if not parts or (slash and not whole):
            return
        if len(parts) > 1 and "+" not in above and not formula.title:
            yield from (_Term(f"{part} share" if whole else part, [part], whole) for part in parts)
        else:
            yield _Term(formula.title or formula.text, parts, whole)

    def _sum(self, text: str, formula: Formula) -> list[str]:
        parts = text.strip().removeprefix("(").removesuffix(")").split("+")
        found = [self.columns(part.translate(_UNMASKED), formula) for part in parts]
        return [name for names in found for name in names] if all(found) else []


def prepare(data: Dataset, profile: Profile) -> Prepared:
    matcher = _Matcher(profile, data.names)
    application = matcher.columns(profile.application.text, profile.application)[:1] if profile.application else []
    titles = {name: name for name in application} | {
        name: formula.title or name for formula in profile.categories for name in matcher.columns(formula.text, formula)
    }
    terms = [
        (kind, term)
        for kind, formulas in profile.features.items()
        for formula in formulas
        for term in matcher.terms(formula)
        # A pattern may catch a category, which must never feed the clustering.
        if titles.keys().isdisjoint([*term.parts, *term.whole])
    ]
    if len(terms) > MAX_FEATURES:
        raise InputError(data.title, f"has {len(terms)} features, over the limit of {MAX_FEATURES}; use a profile")
    io = list(matcher.terms(profile.io_bytes._replace(title="IO"))) if profile.io_bytes else []
    kept, dropped = _sift(data, _faults(data, terms, io, profile.min_io))

    time = matcher.columns(profile.time.text, profile.time) if profile.time else []
    features, uninformative = [], []
    for kind, term in terms:
        figures = term.values(data)[kept]
        figures[np.isinf(figures)] = np.nan
        known = figures[~np.isnan(figures)]
        if len(known) and known.min() < known.max():
            is_percent = not term.whole and all(map(data.is_percent, term.parts))
            feature = _feature(kind, term.title, "percent" if is_percent else term.unit(), figures, known)
            features.append(feature._replace(is_time=term.parts == time and not term.whole))
        else:
            uninformative.append(term.title)
    categories = {
        name: _category(name, title, data.texts(name), kept, name in application) for name, title in titles.items()
    }
    given = {name: category for name, category in categories.items() if category.values != [UNKNOWN]}
    named = matcher.columns(profile.name.text, profile.name) if profile.name else []
    names = data.texts(named[0]) if named else [""] * len(data.places)
    peer_columns = [name for formula in profile.provider for name in matcher.columns(formula.text, formula)]
    peer_codes = [
        (categories.get(n) or _category(n, n, data.texts(n), kept, False)).codes for n in application + peer_columns
    ]
    return Prepared(
        kept,
        dropped,
        [names[row] or (os.path.basename(data.places[row]) if data.origins else data.places[row]) for row in kept],
        features,
        list(given.values()),
        given.get(application[0]) if application else None,
        uninformative,
        np.unique(np.column_stack(peer_codes or [np.zeros_like(kept)]), axis=0, return_inverse=True)[1].ravel(),
    )


def _faults(
    data: Dataset, terms: list[tuple[Kind, _Term]], io: list[_Term], min_io: float
) -> Iterator[tuple[str, np.ndarray | list[int]]]:
    for reason in dict.fromkeys(data.unusable.values()):
        yield reason, [row for row, own in data.unusable.items() if own == reason]
    clustered = [(kind, term) for kind, term in terms if kind != "shown"]
    for kind, term in clustered:
        for name in (*term.parts, *term.whole):
            yield f"{name} is not a number", np.isinf(data.numbers(name))
            if kind != "numbers":
                yield f"{name} is negative", data.numbers(name) < 0
    is_blank = np.ones(len(data.places), bool)
    for _, term in clustered:
        is_blank &= np.isnan(term.values(data))
    yield "no feature is known", is_blank
    for term in io:
        yield f"less than {readable(min_io, 'bytes')} of IO, too little for a pattern", term.values(data) < min_io


def _sift(data: Dataset, faults: Iterator[tuple[str, np.ndarray | list[int]]]) -> tuple[Indices, list[Dropped]]:
    """Each row is dropped for the first reason that applies."""
    is_kept, dropped = np.ones(len(data.places), bool), []
    for reason, selection in faults:
        rows = np.arange(len(is_kept))[selection]
        if len(rows := rows[is_kept[rows]]):
            dropped.append(Dropped(reason, rows))
            is_kept[rows] = False
    return np.flatnonzero(is_kept), dropped


def _feature(kind: Kind, title: str, unit: str, figures: Floats, known: Floats) -> Feature:
    low, high = np.quantile(known, [0.01, 0.99])
    offset = None
    # Clocks that disagree make a few waits negative, which must not cost the others their log scale.
    if kind == "volumes" or (kind == "shown" and unit != "percent" and high > 1 and known.min() >= -NEGLIGIBLE * high):
        # Zero needs a place on the scale: at one byte or call, or lower where the values are smaller.
        offset = min(1.0, float(np.quantile(known[known > 0], 0.01)))
        scaled = np.log10(np.maximum(figures, 0) + offset)
    elif kind == "ratios" and unit == "percent":
        scaled = figures / max(100.0, high)
    elif kind == "ratios":
        # Some ratios are cores.
        scaled = figures / max(1.0, high)
        unit = "share" if high <= 1.001 else "number"
    else:
        scaled = (figures - np.median(known)) / (high - low or np.ptp(known))
    return Feature(title, kind, unit, figures, np.clip(scaled, -MAX_SCALED, MAX_SCALED), offset)


def _category(column: str, title: str, texts: Sequence[str], kept: Indices, is_application: bool) -> Category:
    own = [texts[row] or UNKNOWN for row in kept]
    if is_application:
        # One program, wherever it was installed.
        own = [text.rpartition("/")[2] or text if text.startswith(("/", "./")) else text for text in own]
    place = {text: number for number, text in enumerate(sorted(set(own)))}
    codes = np.array([place[text] for text in own], np.intp)
    by_count = np.argsort(-np.bincount(codes), kind="stable")
    values = list(place)
    return Category(column, title, [values[code] for code in by_count], np.argsort(by_count)[codes])
