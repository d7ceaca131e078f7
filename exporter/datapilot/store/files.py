"""Write what one imported file holds, and say what became of it."""

import sqlite3
import time
from collections.abc import Iterator, Sequence

from datapilot.errors import InputError, excerpt
from datapilot.identity import facts as run_facts
from datapilot.identity import typed
from datapilot.identity.facts import Facts, Speaker, combined
from datapilot.identity.labels import Weight
from datapilot.model.labels import UNKNOWN
from datapilot.model.records import Change, Labels, Launch, Receipt, Run, RunTable
from datapilot.store import find, listings, overlaps, runs, settle, summary, tables
from datapilot.store.counters import add_to_counter, counter
from datapilot.store.write import Writer

FOLLOWED_LOST_AFTER_SECONDS = 120
PRUNED = "Its jobs were pruned, so the file was not read again. Delete the run first to get them back."
TOTALS_ONLY = "Only its totals are known. Import its job table, or its trace, for the single jobs."
OWN_RUNS = (
    "Jobs that name no run became a run each, or one for an array, and are compared with jobs of the same name."
    " To make one run of several, give them the comment run=NAME, or import them with --run."
)
ONE_RUN = "Every job of the listing counts in this one run, as --run says. Check that they belong together."
MEASURED = "What was measured or pruned stands, so these were not taken from the table: {}."
ELSEWHERE = "Jobs that a better source has put into another run count there, and only there."
STRANGERS = "Tasks that are not of this run were left out."


def write_file(
    db: sqlite3.Connection, launches: Sequence[Launch], flags: Labels, *, growing: bool = False
) -> list[Receipt]:
    """One receipt for each launch. Call it inside a transaction."""
    if flags.run != UNKNOWN and len(launches) > 1 and any(launch.table for launch in launches):
        raise InputError(launches[0].source, f"holds {len(launches):,} runs, which cannot share one name; drop --run")
    settle.settle(db)
    last_run, last_revision, writer = runs.last_id(db), counter(db, "revision"), Writer(db)
    all_facts = [run_facts.of_file(launch, flags) for launch in launches]
    placed = listings.write_plain_cases(db, writer, launches, all_facts)
    added = _write_additions(db, writer, launches, all_facts)
    placed |= added
    taken: set[int] = set()
    for places in _by_run(all_facts, placed):
        launch, facts = launches[places[0]], all_facts[places[0]]
        run = writer.write(facts, [job for place in places for job in launches[place].jobs], taken=taken)
        placed |= dict.fromkeys(places, run)
        taken |= {run} if facts.whole else set()
        _mark_followed(db, writer, run, launch, growing=growing, is_new=run > last_run)
        if launch.table and run > last_run:
            overlaps.link(db, run, filter(None, (runs.named(db, name) for name in launch.table.same_jobs_as)))
    add_to_counter(db, "records_taken", writer.jobs_changed)
    settle.settle(db)

    homes = [writer.heir_of(placed[place]) for place in range(len(launches))]
    headlines, receipts = summary.headlines(db, set(homes)), []
    is_best: dict[int, bool] = {}
    for place, (launch, facts, run) in enumerate(zip(launches, all_facts, homes, strict=True)):
        labels, status, jobs, revision = headlines[run]
        change: Change = "new" if run > last_run else "updated" if revision > last_revision else "unchanged"
        notes = list(_notes_on_grouping(launch, facts, labels, jobs, has_several=len(launches) > 1))
        if run in writer.labels_before or change != "new" or facts.whole:
            notes += _notes_on_run(db, writer, run, facts, labels, change)
        if place in added and launch.table and (unused := _unused(launch.table, summary.summary_of(db, run))):
            notes.append(MEASURED.format(", ".join(unused)))
        if run not in is_best:
            # It only decides whether the file's shortfalls are shown, and is not worth asking of a listing with none.
            is_worth_asking = len(launches) == 1 or bool(launch.shortfalls)
            is_best[run] = change == "new" or (is_worth_asking and summary.is_best_source(db, run, launch.jobs))
        receipts.append(Receipt(run, labels, status, jobs, change, notes, is_best[run]))
    return receipts


def _write_additions(
    db: sqlite3.Connection, writer: Writer, launches: Sequence[Launch], all_facts: list[Facts]
) -> dict[int, int]:
    """Give stored runs the figures that were typed in for them. A row whose name is mistyped refuses the file."""
    placed, strangers = {}, []
    for place, facts in enumerate(all_facts):
        if not typed.only_adds(facts):
            continue
        if (run := runs.named(db, facts.name.value)) is None:
            strangers.append(launches[place])
        elif (known := writer.facts(run)).source != facts.source and not known.contradicts(facts.claims):
            writer.set_facts(run, combined(known, typed.with_figures(known, facts)))
            placed[place] = run
    for launch in strangers:
        has_own_figures = launch.table and (launch.table.totals or launch.table.rclone)
        if placed or not (has_own_figures and len(launch.labels.known()) > 1):
            cause = f"no run is called {excerpt(launch.labels.run)}, and its row only adds figures to one"
            raise InputError(launch.source, f"{cause}. Correct the name, or give a new run its work_seconds")
    return placed


def _unused(table: RunTable, run: summary.RunSummary) -> list[str]:
    row = tables.run_row(run)
    stated = {**(table.totals or {}), **table.files, **{f"rclone_{name}": v for name, v in table.rclone.items()}}
    return [column for column, value in stated.items() if row[column] != value]


def _by_run(all_facts: list[Facts], placed: dict[int, int]) -> list[list[int]]:
    """The launches that are still to be written. Those that --run gathers are written as one."""
    groups: dict[object, list[int]] = {}
    for place, facts in enumerate(all_facts):
        if place not in placed:
            is_gathered = facts.is_named and not facts.whole
            groups.setdefault(tuple(facts.claims.items()) if is_gathered else place, []).append(place)
    return list(groups.values())


def _mark_followed(
    db: sqlite3.Connection, writer: Writer, run: int, launch: Launch, *, growing: bool, is_new: bool
) -> None:
    """A file that is being followed is of a running run. Afterwards its jobs decide the outcome again."""

    def state(run: int, said: Run | None = None) -> None:
        facts = writer.facts(run)
        statements: dict[Speaker, Run | None] = {**facts.statements, "follower": said}
        writer.set_facts(run, facts._replace(statements={who: word for who, word in statements.items() if word}))

    if launch.table or writer.facts(run).run_id or (launch.jobs and launch.jobs[0].watched_by):
        return
    if not growing:
        state(run)
        return
    # A new launch has overwritten the file, so the one that was followed there is over.
    for earlier in find.from_source(db, launch.source) if is_new else ():
        state(earlier)
    # The first rows of a resumed launch look just like those of the resumed launch before it.
    if any(job.status != "cached" for job in launch.jobs) or len(launch.jobs) >= summary.headlines(db, [run])[run][2]:
        state(run, Run("running"))
        runs.update(db, run, heard_at=time.time(), lost_after=FOLLOWED_LOST_AFTER_SECONDS)


def _notes_on_grouping(launch: Launch, facts: Facts, labels: Labels, jobs: int, *, has_several: bool) -> Iterator[str]:
    if not launch.fragment:
        return
    if labels.run == facts.name.value and has_several and facts.name.weight != Weight.SOURCE:
        yield ONE_RUN if facts.is_named else OWN_RUNS
    if jobs < len(launch.jobs):
        yield STRANGERS if facts.is_named and launch.jobs[0].provisional else ELSEWHERE


def _notes_on_run(
    db: sqlite3.Connection, writer: Writer, run: int, facts: Facts, labels: Labels, change: Change
) -> Iterator[str]:
    before = writer.labels_before.get(run, labels)
    for name, was, now in zip(Labels._fields, before, labels, strict=True):
        claim = facts.claims.get(name)
        if was not in (UNKNOWN, now) and change != "new":
            yield f"Its {name} label changed from {was} to {now}."
        elif claim and claim.weight > Weight.DEFAULT and claim.value != now:
            yield f"Its {name} label stays {now}, not {claim.value}; `datapilot runs label` changes it."
    if replaced := writer.jobs_replaced.get(run):
        yield f"The file has changed. Jobs that were replaced or removed: {replaced:,}."
    if writer.facts(run).pruned:
        yield PRUNED
    if change == "new" and facts.table and facts.table.totals and not summary.summary_of(db, run).itemised:
        yield TOTALS_ONLY
    if change == "new" and (others := overlaps.names(db, run)):
        yield f"It shares jobs with the run {others[0]}; the means count them once."
