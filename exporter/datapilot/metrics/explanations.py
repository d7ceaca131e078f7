"""The answers of `explain` as a scrape: in words for the runs that ended last, and as progress for running ones."""

import heapq
import sqlite3
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from datapilot.analysis.explanation.findings import explain, pooled_runs
from datapilot.analysis.explanation.progress import Forecaster
from datapilot.analysis.explanation.sentences import answers
from datapilot.analysis.prices import Prices
from datapilot.metrics.exposition import compressed
from datapilot.metrics.families import Family, heading, label_text, number_text
from datapilot.store import rankings
from datapilot.store.summary import RunSummary

MOST_RUNS = 100
MOST_JOBS = 200_000
"""A larger run would hold up a scrape."""
JOBS_AT_FIRST, JOBS_PER_SCRAPE = 50_000, 10_000
"""Once this many have been read, older runs wait for a later scrape. The first is all of `datapilot metrics`."""
LONGEST_ANSWER_BYTES = 2000
"""Mimir refuses a label of more than 2,048."""

ANSWER = Family(
    "datapilot_run_explanation_info",
    "gauge",
    ("line", "question", "answer"),
    f"An answer of `datapilot explain`, for up to {MOST_RUNS} of the runs that ended last.",
)
PROGRESS = tuple(
    Family(f"datapilot_run_{name}", "gauge", (), meaning)
    for name, meaning in (
        ("progress_ratio", "The share of its expected wall time that a running run has behind it."),
        ("expected_end_timestamp_seconds", "When a running run should end, by earlier runs like it."),
        ("earliest_end_timestamp_seconds", "The start of the interval around the expected end."),
        ("latest_end_timestamp_seconds", "The end of the interval around the expected end."),
    )
)
EXPLANATION_FAMILIES = (*PROGRESS, ANSWER)


class Explained(NamedTuple):
    """Gzip members, and how many series they hold."""

    members: Sequence[bytes] = ()
    series: int = 0


class Explanations:
    """Not thread-safe: the caller lets one scrape in at a time. Words and progress each get `max_series`."""

    def __init__(self, max_series: int) -> None:
        self._max_series = max_series
        self._forecaster = Forecaster()
        self._state: object = None
        self._lines: dict[object, tuple[object, list[str]]] = {}
        """By a run's version: the runs beside which it was explained, and its lines."""
        self._jobs_allowed = JOBS_AT_FIRST
        self._words = Explained()

    def scrape(self, db: sqlite3.Connection, runs: Sequence[RunSummary], prices: Prices | None) -> Explained:
        """Inside the caller's read transaction, on a settled ledger."""
        if (state := (rankings.state(db), repr(prices))) != self._state:
            self._state = state if self._explain(db, runs, prices) else None
        progress = self._progress(db, runs)
        return Explained([*progress.members, *self._words.members], progress.series + self._words.series)

    def _explain(self, db: sqlite3.Connection, runs: Sequence[RunSummary], prices: Prices | None) -> bool:
        """Return whether every run had its turn."""
        ended = (run for run in runs if run.status != "running" and run.job_count <= MOST_JOBS)
        earlier, self._lines, priced = self._lines, {}, repr(prices)
        room, jobs_left, is_done = self._max_series, self._jobs_allowed, True
        self._jobs_allowed = JOBS_PER_SCRAPE
        for run in heapq.nlargest(MOST_RUNS, ended, key=lambda run: (run.ended_at or 0, run.id)):
            pooled, key = pooled_runs(db, run), (run.id, run.revision, priced)
            beside, lines = earlier.get(key, (None, []))
            if beside != pooled and jobs_left > 0:
                jobs_left -= run.job_count + sum(sibling.jobs for sibling in pooled)
                beside, lines = pooled, list(_lines_of(db, run, prices))
            # Until its turn, a run with a new sibling keeps the words that it has.
            is_done &= beside == pooled
            if (room := room - len(lines)) < 0:
                break
            self._lines[key] = beside, lines
        self._words = _joined({ANSWER: [line for _, lines in self._lines.values() for line in lines]})
        return is_done

    def _progress(self, db: sqlite3.Connection, runs: Sequence[RunSummary]) -> Explained:
        now = time.time()
        lines: dict[Family, list[str]] = {family: [] for family in PROGRESS}
        running = (run for run in runs if run.status == "running")
        for run in heapq.nlargest(self._max_series // len(PROGRESS), running, key=lambda run: run.id):
            _, *figures = self._forecaster.progress_of(db, run, now) or (0,)
            for family, value in zip(PROGRESS, figures, strict=False):
                if value is not None:
                    labels = label_text(run.labels._asdict())
                    lines[family].append(f"{family.name}{{{labels}}} {number_text(round(value, 3))}\n")
        self._forecaster.forget_unused()
        return _joined(lines)


def _lines_of(db: sqlite3.Connection, run: RunSummary, prices: Prices | None) -> Iterator[str]:
    for line, (_, question, sentences) in enumerate(answers(explain(db, run, prices, time.time())), 1):
        text = " ".join(sentences).encode(errors="replace")[:LONGEST_ANSWER_BYTES].decode(errors="ignore")
        labels = {"line": line, "question": question, "answer": text}
        yield f"{ANSWER.name}{{{label_text(run.labels._asdict() | labels)}}} 1\n"


def _joined(lines: dict[Family, list[str]]) -> Explained:
    text = b"".join(heading(family) + "".join(own).encode() for family, own in lines.items() if own)
    return Explained([compressed(text)] if text else [], sum(map(len, lines.values())))
