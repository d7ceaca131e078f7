"""Take many files to the ledger, each whole or not at all, and keep an account of what happened."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

from datapilot.errors import DatapilotError, InputError
from datapilot.importing.folders import Found, files_in
from datapilot.importing.manifest import Entry
from datapilot.importing.progress import progress_bar
from datapilot.importing.read_ahead import reading_ahead
from datapilot.model.labels import GROUP_LABELS
from datapilot.model.records import Change, Labels, Launch, Receipt, Run
from datapilot.readers.nextflow.repeats import repeats_among
from datapilot.readers.snakemake import benchmark as snakemake_benchmark
from datapilot.store.files import FOLLOWED_LOST_AFTER_SECONDS, write_file
from datapilot.store.ledger import Ledger, LedgerError
from datapilot.tables.source import Source

COMMIT_INTERVAL_SECONDS = 1
"""Files share a commit, which is dear, but the exporter is never kept waiting for long."""
JOBS_PER_COMMIT = 30_000
"""With more, those who read ahead would fill their queues and stand idle while these are stored."""
_CHANGES: tuple[Change, ...] = ("unchanged", "updated", "new")


class Destination(Protocol):
    """Where imported runs go."""

    def batch(self) -> AbstractContextManager[object]:
        """Files stored inside may be made durable together, at its end."""

    def store(self, launches: Sequence[Launch], labels: Labels, *, growing: bool) -> list[Receipt]:
        """Store all that one file holds, or nothing."""


class LocalLedger:
    """The ledger on this host."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self._next_turn = ledger, 0.0

    @contextmanager
    def batch(self) -> Iterator[None]:
        # SQLite's waiting writers poll, and need a gap to get their turn. Reading the next files is usually one.
        time.sleep(max(self._next_turn - time.monotonic(), 0))
        began = time.monotonic()
        with self.ledger.writing():
            yield
        self._next_turn = time.monotonic() + min(time.monotonic() - began, 1) / 20

    def store(self, launches: Sequence[Launch], labels: Labels, *, growing: bool) -> list[Receipt]:
        with self.ledger.writing() as db:
            return write_file(db, launches, labels, growing=growing)


class Imported(NamedTuple):
    """One run, after all the files that concern it."""

    labels: Labels
    status: str
    jobs: int
    change: Change
    formats: Mapping[str, int]
    """How many files of each."""
    notes: Sequence[str]
    shortfalls: Sequence[str]


class Outcome(NamedTuple):
    """What an import did, and what the user should hear."""

    runs: list[Imported]
    notes: dict[str, list[str]]
    """The runs or files that each note applies to."""
    errors: list[str]
    files: int = 0


class _Waiting(NamedTuple):
    """A file to read, or a folder with the benchmark files that make up its run."""

    entry: Entry
    benchmarks: Sequence[Path] = ()


class _File(NamedTuple):
    """What was read from one file, or from the many small files of one work folder."""

    entry: Entry
    launches: list[Launch]
    files: int = 1


class Importer:
    """May be run again and again on files that grow."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._seen: dict[Path, tuple[int, int, float]] = {}
        self._runs: dict[int, Imported] = {}
        self._outcome = Outcome([], {}, [])

    def run(self, entries: Sequence[Entry], *, growing: bool = False) -> Outcome:
        self._runs, self._outcome = {}, Outcome([], {}, [])
        waiting = [
            file for file in self._without_repeats(list(self._files(entries))) if not growing or self._has_changed(file)
        ]
        single = [file.entry for file in waiting if not file.benchmarks]
        with reading_ahead(single, growing=growing) as read, progress_bar() as progress:
            files = self._read(progress.track(waiting, description="Importing"), read)
            # Reading comes first, so that the ledger is locked only while it is written.
            for batch in _batches(files):
                with self._destination.batch():
                    for file in batch:
                        with self._noting_errors(file.entry):
                            self._store(file, growing)
                batch.clear()
        for run in self._runs.values():
            self._outcome.runs.append(run)
            for note in (*run.notes, *run.shortfalls):
                self._outcome.notes.setdefault(note, []).append(run.labels.run)
        self._outcome.notes.update(_near_labels(self._outcome.runs))
        return self._outcome

    def _read(self, waiting: Iterable[_Waiting], read: Callable[[Entry], list[Launch]]) -> Iterator[_File]:
        """Fragments come last and together: stored one by one, each would total its whole run again."""
        fragments: dict[tuple[object, ...], list[tuple[Entry, Launch]]] = {}
        for entry, benchmarks in waiting:
            launches = None
            with self._noting_errors(entry):
                if benchmarks:
                    launches = [snakemake_benchmark.read_run(entry.path, map(Source, benchmarks))]
                else:
                    launches = read(entry)
            if launches and len(launches) == 1 and launches[0].fragment:
                fragments.setdefault((launches[0].source, entry.labels, entry.tags), []).append((entry, launches[0]))
            elif launches is not None:
                yield _File(entry, launches, len(benchmarks) or 1)
        for parts in fragments.values():
            entry, first = parts[0]
            jobs = {job.id: job for _, launch in parts for job in launch.jobs}
            yield _File(entry, [first._replace(jobs=list(jobs.values()))], len(parts))

    def _without_repeats(self, files: list[_Waiting]) -> list[_Waiting]:
        repeats = repeats_among([file.entry.path for file in files])
        for path, holder in repeats.items():
            note = f"It repeats the tasks of {holder.name}, and was left out."
            self._outcome.notes.setdefault(note, []).append(str(path))
        return [file for file in files if file.entry.path not in repeats]

    def _has_changed(self, file: _Waiting) -> bool:
        # Each one is asked, so that each one's state is remembered.
        return sum(map(self._needs_reading, file.benchmarks or [file.entry.path])) > 0

    def _needs_reading(self, path: Path) -> bool:
        try:
            facts = os.stat(path)
        except OSError:
            return False
        # Reading an unchanged file again now and then tells the ledger that its run is not lost.
        state = (facts.st_size, facts.st_mtime_ns, time.time() // (FOLLOWED_LOST_AFTER_SECONDS / 4))
        before, self._seen[path] = self._seen.get(path), state
        return before != state

    def _files(self, entries: Sequence[Entry]) -> Iterator[_Waiting]:
        labelled: dict[str, object] = {}
        runs: dict[tuple[object, ...], tuple[Entry, list[Path]]] = {}

        def is_new(path: Path, entry: Entry) -> bool:
            if (real_path := os.path.realpath(path)) not in labelled:
                labelled[real_path] = (entry.labels, entry.tags)
                return True
            if labelled[real_path] != (entry.labels, entry.tags):
                with self._noting_errors(entry):
                    raise InputError(path, "is listed twice, with different labels; the first ones stand")
            return False

        for entry in entries:
            found, folder = Found([], []), entry.path if os.path.isdir(entry.path) else entry.path.parent
            with self._noting_errors(entry):
                found = files_in(entry.path)
            yield from (_Waiting(entry._replace(path=path)) for path in found.files if is_new(path, entry))
            if benchmarks := [path for path in found.benchmarks if is_new(path, entry)]:
                key = (os.path.realpath(folder), entry.labels, entry.tags)
                runs.setdefault(key, (entry._replace(path=folder), []))[1].extend(benchmarks)
        yield from (_Waiting(*run) for run in runs.values())

    @contextmanager
    def _noting_errors(self, entry: Entry) -> Iterator[None]:
        try:
            yield
        except LedgerError:
            raise
        except DatapilotError as error:
            self._outcome.errors.append(f"{error} (named in {entry.origin})" if entry.origin else str(error))

    def _store(self, file: _File, growing: bool) -> None:
        entry = file.entry
        launches = [launch for launch in file.launches if launch.jobs or launch.table or launch.run != Run()]
        if not launches:
            self._outcome.notes.setdefault("It holds no jobs yet, so no run was made.", []).append(str(entry.path))
            return
        if tags := dict(entry.tags):
            launches = [launch._replace(given_tags=tags) for launch in launches]
        receipts = self._destination.store(launches, entry.labels, growing=growing)
        self._outcome = self._outcome._replace(files=self._outcome.files + file.files)
        reached: set[int] = set()
        for launch, (run, labels, status, jobs, change, notes, is_best_source) in zip(launches, receipts, strict=True):
            # What a trace lacks is not missing from a run whose report was read too.
            shortfalls = launch.shortfalls if is_best_source else ()
            formats = {launch.format: 0 if run in reached else file.files}
            reached.add(run)
            now = Imported(labels, status, jobs, change, formats, (*notes, *launch.notes), shortfalls)
            self._runs[run] = _after(self._runs[run], now, is_best_source) if run in self._runs else now


def _after(before: Imported, now: Imported, is_best_source: bool) -> Imported:
    formats = {
        name: before.formats.get(name, 0) + now.formats.get(name, 0) for name in {**before.formats, **now.formats}
    }
    return now._replace(
        change=max(before.change, now.change, key=_CHANGES.index),
        formats=formats,
        notes=list(dict.fromkeys([*before.notes, *now.notes])),
        shortfalls=now.shortfalls if is_best_source else before.shortfalls,
    )


def _batches(files: Iterable[_File]) -> Iterator[list[_File]]:
    batch: list[_File] = []
    jobs, deadline = 0, time.monotonic() + COMMIT_INTERVAL_SECONDS / 2
    for file in files:
        batch.append(file)
        jobs += sum(len(launch.jobs) for launch in file.launches)
        if jobs >= JOBS_PER_COMMIT or time.monotonic() >= deadline:
            yield batch
            batch, jobs, deadline = [], 0, time.monotonic() + COMMIT_INTERVAL_SECONDS / 2
    if batch:
        yield batch


def _near_labels(runs: Sequence[Imported]) -> dict[str, list[str]]:
    """Labels that differ only in case or punctuation split one group's mean in two."""
    spellings: dict[tuple[str, str], dict[str, str]] = {}
    for name in GROUP_LABELS:
        for value, run in {getattr(run.labels, name): run.labels.run for run in runs}.items():
            letters = "".join(filter(str.isalnum, value.casefold()))
            spellings.setdefault((name, letters), {})[value] = run
    advice = "make separate groups. If they are one, use `datapilot runs label`."
    return {
        f"The {name} labels {' and '.join(found)} {advice}": list(found.values())
        for (name, _), found in spellings.items()
        if len(found) > 1
    }
