"""Dates and times in any usual spelling. One that could mean two moments is never guessed in silence."""

import re
import warnings
from collections.abc import Iterable
from datetime import datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dateutil import parser, tz

from datapilot.model.records import Job
from datapilot.tables import values

LAST_TIMESTAMP = 32_503_680_000  # the year 3000
FIRST_TIMESTAMP = 10_000_000
"""Epoch seconds that are taken for milliseconds fall before this day in April 1970."""
ROUNDING_SECONDS = 60
"""Rounded clocks make a wait negative by less than this."""
_NUMERIC_DATE = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{2,4})\b")
_CLOCK_WITH_SECONDS = re.compile(r"\d:\d\d:\d\d")


def timezone_named(name: str) -> tzinfo:
    """An IANA name such as Europe/Berlin, or an offset such as +02:00. Raises ValueError."""
    if offset := re.fullmatch(r"(?:UTC|GMT)?([+-])(\d{1,2})(?::?([0-5]\d))?", name, re.IGNORECASE):
        seconds = int(offset[2]) * 3600 + int(offset[3] or 0) * 60
        if seconds <= 14 * 3600:
            return tz.tzoffset(name, -seconds if offset[1] == "-" else seconds)
    if name.upper() in ("UTC", "Z"):
        return tz.UTC
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("is no time zone; give one like Europe/Berlin or +02:00") from None


class Instants:
    """Reads the times of one file, and remembers what the user should hear about them."""

    def __init__(self, timezone: tzinfo | None, all_cells: Iterable[str] = ()) -> None:
        self._timezone = timezone
        self._all_cells = all_cells
        self._day_first: bool | None = None
        self.saw_zoneless = False
        self.saw_clock_change = False
        self._saw_backward_time = False
        self._day_of_change: str | None = None
        self._second_readings: dict[float, float] = {}

    def seconds(self, text: str) -> float:
        """Unix seconds, from epoch milliseconds or a date with its time."""
        if ":" in text:
            seconds = self._spelled(text)
        elif re.search(r"\d[eE]", text):
            raise ValueError("has lost digits, as spreadsheets cause; use the original file")
        else:
            try:
                seconds = values.integer(text) / 1000
            except ValueError:
                raise ValueError("is neither epoch milliseconds nor a date with a time of day") from None
            if FIRST_TIMESTAMP / 10 <= seconds < FIRST_TIMESTAMP:
                raise ValueError("looks like epoch seconds; Nextflow writes milliseconds")
        if not 0 <= seconds <= LAST_TIMESTAMP:
            raise ValueError("is not between 1970 and 3000")
        return seconds

    def _spelled(self, text: str) -> float:
        if not _CLOCK_WITH_SECONDS.search(text):
            raise ValueError("has lost its seconds, as spreadsheets cause; use the original file")
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = self._loosely(text)
        try:
            if moment.tzinfo is None:
                self.saw_zoneless = True
                moment = moment.replace(tzinfo=self._timezone)
                if moment.timestamp() != moment.replace(fold=1).timestamp():
                    self._day_of_change = f"{moment:%Y-%m-%d}"
                    self._second_readings[moment.timestamp()] = moment.replace(fold=1).timestamp()
            return moment.timestamp()
        except (ValueError, OverflowError, OSError):
            raise ValueError("is not between 1970 and 3000") from None

    def _loosely(self, text: str) -> datetime:
        day_first = False
        if date := _NUMERIC_DATE.match(text):
            if date[2] == "-" and len(date[4]) < 4:
                raise ValueError("could have the year first or last; write it as YYYY-MM-DD")
            day_first = date[2] == "." or int(date[1]) == int(date[3]) or self._file_has_day_first()
        try:
            with warnings.catch_warnings():
                # Zone abbreviations are ambiguous, so such a time counts as having no zone.
                warnings.simplefilter("ignore")
                moment = parser.parse(text[:100], dayfirst=day_first, default=datetime(1, 1, 1))  # noqa: DTZ001
        except (ValueError, OverflowError, ArithmeticError):
            raise ValueError("is not a date and time") from None
        if moment.year == 1:
            raise ValueError("has no date")
        return moment

    def _file_has_day_first(self) -> bool:
        if self._day_first is None:
            dates = [date for cell in self._all_cells if (date := _NUMERIC_DATE.match(cell.strip()))]
            day_first, month_first = (any(int(date[part]) > 12 for date in dates) for part in (1, 3))
            if day_first == month_first:
                raise ValueError("could have the day or the month first; write it as YYYY-MM-DD")
            self._day_first = day_first
        return self._day_first

    def in_order(self, moments: list[float | None]) -> list[float | None]:
        """When the clocks go back an hour comes twice. Take its second reading where the first is too early."""
        latest = 0.0
        for place, moment in enumerate(moments if self._second_readings else ()):
            if moment:
                is_early = moment < latest - ROUNDING_SECONDS
                moments[place] = latest = self._second_readings.get(moment, moment) if is_early else moment
        return moments

    def without_backward_times(self, job: Job) -> Job:
        """Where clocks disagreed, a job can end before it starts. Such times would lower its run's sums."""
        measures = job.measures
        ends_early = (job.ended_at or LAST_TIMESTAMP) < (job.started_at or 0)
        if not ends_early and min(measures.values() or (0,)) >= 0:
            return job
        # Setup is the difference of two clocks' spans, and makes up for the error in the others.
        least = {"setup_seconds": -LAST_TIMESTAMP, "pending_seconds": -ROUNDING_SECONDS}
        false = {column for column, value in measures.items() if value < least.get(column, 0)}
        if not (false or ends_early):
            return job
        self._saw_backward_time = True
        if false & {"work_seconds", "execution_seconds"}:
            false.add("setup_seconds")
        if measures.get("full_seconds", 0) < measures.get("work_seconds", 0):
            false.add("full_seconds")
        kept = {column: value for column, value in measures.items() if column not in false}
        return job._replace(measures=kept, ended_at=None if ends_early else job.ended_at)

    def notes(self) -> list[str]:
        notes = []
        if self.saw_zoneless and self._timezone is None:
            notes.append("Its times have no zone, and were read in this machine's. Give another with --timezone.")
        if self._day_of_change:
            notes.append(
                f"Some times of {self._day_of_change} fall in a change of daylight saving time, so they may be an hour"
                " off. Raw units have no such doubt."
            )
        if self._saw_backward_time:
            notes.append("Some jobs have negative times, as when clocks disagree. Those times are left out.")
        if self.saw_clock_change:
            notes.append(
                "The clocks changed during some jobs, so their Job, Setup and Pending times are left out."
                " Check --timezone. Raw units have no such doubt."
            )
        return notes
