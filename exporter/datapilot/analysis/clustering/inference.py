"""Guess a profile from a table's column names and values."""

import re

import numpy as np

from datapilot.analysis.clustering.datasets import Dataset
from datapilot.analysis.clustering.profile import Formula, Kind, Profile
from datapilot.analysis.clustering.spanning_tree import Floats
from datapilot.errors import InputError
from datapilot.model.labels import tidy_name

MAX_CATEGORIES = 12
MIN_SHARE_OF_NUMBERS = 0.8
"""Of a column's filled cells. With fewer it is text, and with more the others are malformed."""

_APPLICATIONS = ("step", "application", "app", "program", "executable", "exe", "process", "rule", "tool", "jobname")
_PROVIDERS = ("pipeline", "samples", "compute", "storage", "provider", "cluster", "partition", "machine")
_TIMES = ("work_seconds", "run_seconds", "realtime", "elapsed", "elapsed_seconds", "runtime", "duration")
_NAMES = ("job", "name", "job_id", "jobid", "id")
# Numbers that name something. Clustering by them would find the names again.
_CODES = re.compile(
    r"(^|_)(id|jobid|uid|gid|pid|index|row|(exit)?code|exit|status|attempt|user|group|label|class|cluster|category|kind"
    r"|type|node|run|job|step|app|application|samples|year|seed|no|nr|number|ref|key|zip|postcode|phone"
    r"|(order|invoice|customer|user|task|run|sample)(id|no))\.?$|#$"
)
_MOMENTS = re.compile(r"time|date|start|end|submit|complete|_at$")
_DATES = re.compile(r"date|start|(^|_)end(ed)?$|submitted|_at$")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CALENDAR = re.compile(
    rf"(\w+,? )?(\d{{4}}[-/.]\d\d?([-/.]\d\d?)?|\d\d?[-/.]\d\d?[-/.]\d{{2,4}}|\d\d?[-/. ]+{_MONTH}|{_MONTH}[-/ ]\d+)"
    r"([-/,T ].*)?",
    re.IGNORECASE,
)


def _is_bookkeeping(name: str, known: Floats) -> bool:
    """A row number, or a moment: in Unix seconds or milliseconds, in a spreadsheet's days, or as in 20240131."""
    is_running = len(known) > 9 and known[0] in (0, 1) and bool((np.diff(known) == 1).all())
    middle = float(np.median(known))
    is_unix = bool(_MOMENTS.search(name)) and (9e8 < middle < 4e9 or 9e11 < middle < 4e12)
    is_date = bool(_DATES.search(name)) and (36_000 < middle < 60_000 or 1970_00_00 < middle < 2100_00_00)
    return is_running or is_unix or is_date


def _holds_dates(data: Dataset, name: str) -> bool:
    texts = set(data.texts(name)) - {""}
    return 2 * sum(bool(_CALENDAR.fullmatch(text)) for text in texts) > len(texts)


def _figures(data: Dataset, name: str) -> Floats | None:
    """The column's known values, or None where it holds text or codes."""
    # A time of day looks like a span.
    if _DATES.search(name) and any(":" in text for text in data.texts(name)):
        return None
    column = data.numbers(name)
    known = column[np.isfinite(column)]
    if len(known) <= MIN_SHARE_OF_NUMBERS * np.count_nonzero(~np.isnan(column)):
        return None
    return None if _CODES.search(name) and "per_" not in name and (known == known.round()).all() else known


def _kind(known: Floats, *, is_percent: bool) -> Kind:
    # A few negative values among amounts are faults, such as -1 for a failed reading.
    if (known < 0).mean() > 0.01:
        return "numbers"
    return "ratios" if is_percent or known.max() <= 1 else "volumes"


def _first_named(wanted: tuple[str, ...], names: list[str]) -> str | None:
    exact = (word for word in wanted if word in names)
    suffixed = (name for word in wanted for name in names if name.endswith(f"_{word}"))
    return next(exact, None) or next(suffixed, None)


def infer(data: Dataset) -> Profile:
    features: dict[Kind, list[Formula]] = {"volumes": [], "ratios": [], "numbers": []}
    variety: dict[str, int] = {}
    for name in data.names:
        if (known := _figures(data, name)) is not None:
            if not _is_bookkeeping(name, known):
                features[_kind(known, is_percent=data.is_percent(name))].append(Formula(name))
        elif distinct := len(set(data.texts(name)) - {""}):
            variety[name] = distinct
    if not any(features.values()):
        raise InputError(data.title, "has no column of numbers to cluster by")
    repeating = [name for name in variety if 2 * variety[name] <= len(data.places)]
    provider = [name for name in _PROVIDERS if name in repeating]
    # Dates and numbers that name something can describe a cluster, but are no program.
    others = (n for n in repeating if variety[n] > 1 and not _holds_dates(data, n) and np.isinf(data.numbers(n)).any())
    application = _first_named(_APPLICATIONS, repeating) or next(others, None)
    time = next((name for name in _TIMES if Formula(name) in features["volumes"]), None)
    categories = sorted(repeating, key=lambda n: (n != application, "user" not in n, variety[n] == 1))[:MAX_CATEGORIES]
    job_name = _first_named(_NAMES, [name for name in variety if name not in categories or name == "job"])
    if unread := [name for name in variety if name not in (*categories, job_name)]:
        data.notes.append(f"Not used, as they hold neither amounts nor a few kinds: {tidy_name(', '.join(unread))}.")
    return Profile(
        "inferred",
        features,
        tuple(map(Formula, categories)),
        Formula(application) if application else None,
        Formula(job_name) if job_name else None,
        provider=tuple(Formula(name) for name in provider if name != application),
        time=Formula(time) if time else None,
    )
