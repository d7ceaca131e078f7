"""A long listing takes short cuts. They must come to just what the plain way does."""

import os
import random

import pytest

from datapilot.errors import InputError
from datapilot.readers.slurm import sacct_rows, sacct_text
from datapilot.store import listings, settle
from datapilot.store.ledger import Ledger
from datapilot.store.write import Writer
from tests.identity import sources
from tests.identity.sources import Clerk
from tests.importing.files import task, trace
from tests.slurm.listings import FIELDS, T, allocation_of, job_rows, listing

WITH_ENERGY = [*dict.fromkeys([*FIELDS, "ConsumedEnergyRaw"])]
TASKS = [task(number) for number in range(1, 4)]


def history(chance, until=10**6):
    """Jobs, arrays, requeues and Nextflow's tasks, as sacct lists them at one moment: by time of submission."""
    attempts = []
    for number in range(100, 400, 10):
        submit, kind = T + chance.randrange(3000), chance.choice(("job", "job", "array", "requeued"))
        cells = {
            "name": chance.choice(("align", "a|b", "sort")),
            "Comment": chance.choice(("", "", "run=one", "run=two storage=nfs", "two\nlines")),
            "NodeList": f"n{chance.randrange(8)}",
            "ConsumedEnergyRaw": chance.choice((0, 500)),
            "work": chance.randrange(900),
        }
        ending = chance.choice(("COMPLETED", "COMPLETED", "FAILED"))
        if kind == "array":
            attempts += [(submit, f"{number}_{n}", ending, cells | {"JobIDRaw": number + n}) for n in range(3)]
        elif kind == "requeued":
            attempts += [(submit, number, "REQUEUED", cells), (submit + 2000, number, ending, cells)]
        else:
            attempts.append((submit, number, ending, cells))
    rows = [
        job_rows(job, state=state if submit + 10 + cells["work"] < T + until else "RUNNING", submit=submit, **cells)
        for submit, job, state, cells in sorted(attempts, key=lambda attempt: attempt[0])
        if submit + 10 < T + until
    ]
    return listing(*rows, *map(allocation_of, TASKS), fields=WITH_ENERGY)


def by_run(launches):
    return {
        (launch.labels, launch.labels.run != "unknown" or launch.suggested_name): (
            sorted(launch.jobs, key=lambda job: job.id),
            set(launch.notes),
            launch.shortfalls,
        )
        for launch in launches
    }


@pytest.fixture
def in_sections(bench, monkeypatch):
    def read(text):
        with monkeypatch.context() as patch:
            patch.setattr(sacct_rows, "SECTION_LENGTH", 500)
            patch.setattr(os, "cpu_count", lambda: 2)
            return bench.read_all(text)

    return read


@pytest.mark.parametrize("seed", range(10))
def test_sections_give_the_jobs_of_the_whole(bench, in_sections, monkeypatch, seed):
    text = history(random.Random(seed), until=2000) + history(random.Random(seed))
    whole = bench.read_all(text)
    read_here, entries = [], sacct_text.Listing.entries
    monkeypatch.setattr(sacct_text.Listing, "entries", lambda *given: read_here.append(given) or entries(*given))
    assert by_run(in_sections(text)) == by_run(whole)
    assert read_here == []


def test_the_first_fault_is_named_whichever_section_has_it(in_sections):
    jobs = [job_rows(number) for number in range(1, 30)]
    jobs[20] = job_rows(1, submit=T + 5000, ElapsedRaw="long")
    jobs[10] = job_rows(11, ElapsedRaw="brief")
    with pytest.raises(InputError, match="line 22: elapsedraw 'brief'"):
        in_sections(listing(*jobs))


def test_steps_may_stand_far_below_their_jobs(in_sections):
    jobs, steps = zip(*(job_rows(number, read=number) for number in range(1, 30)), strict=True)
    launches = in_sections(listing(jobs, steps))
    assert [launch.jobs[0].measures["read_bytes"] for launch in launches] == list(range(1, 30))


def test_a_job_that_two_sections_spell_differently_counts_once(in_sections):
    jobs = [job_rows(number) for number in range(1, 30)]
    launches = in_sections(listing(*jobs, job_rows("1+1", JobIDRaw=2)))
    assert [len(launch.jobs) for launch in launches] == [1] * 29


def test_one_date_shows_that_days_come_first_for_every_section(in_sections):
    dated = (
        job_rows(number, **dict.fromkeys(("Submit", "Start", "End"), f"{13 if number == 29 else 2}/03/2025 10:00:00"))
        for number in range(1, 30)
    )
    assert in_sections(listing(*dated))[0].jobs[0].started_at == 1740909600


def test_a_list_of_nodes_too_long_to_keep_still_shows_shared_energy(in_sections):
    many = ",".join(f"node{number}" for number in range(200))
    alone = [job_rows(number, NodeList=f"oak{number}") for number in range(2, 20)]
    first, last = job_rows(1, NodeList=many, ConsumedEnergyRaw=500), job_rows(20, NodeList="node199")
    launches = in_sections(listing(first, *alone, last, fields=WITH_ENERGY))
    assert "energy_joules" not in launches[0].jobs[0].measures


def nightly(bench, seed):
    chance = random.Random(seed)
    told = [sources.file(bench, "trace.txt", trace(TASKS), run="rna")]
    for night, until in enumerate((1000, 2500, 2500, 10**6, 10**6)):
        labels = chance.choice(({}, {}, {"compute": "a"}, {"compute": "b"}, {"run": "all"} if seed % 4 == 0 else {}))
        told.append(sources.file(bench, f"{night}.psv", history(random.Random(seed), until), **labels))
    chance.shuffle(told)
    return told


@pytest.mark.parametrize("seed", range(8))
def test_short_cuts_leave_the_ledger_that_the_writer_would(bench, monkeypatch, seed):
    def after_each(folder):
        with Ledger(bench.folder / folder) as ledger, ledger.writing():
            clerk = Clerk(ledger)
            return [clerk.take(source) or clerk.contents() for source in told]

    told = nightly(bench, seed)
    monkeypatch.setattr(settle, "JOBS_PER_INSERT", 5)
    quick = after_each("quick")
    monkeypatch.setattr(listings, "write_plain_cases", lambda *_: {})
    assert quick == after_each("plain")


def test_only_the_jobs_that_changed_overnight_go_through_the_writer(bench, monkeypatch):
    known = [job_rows(number) for number in range(1, 50)]
    bench.load(listing(*known, job_rows(50, state="RUNNING")), "--compute", "a", name="monday.psv")
    written, write = [], Writer.write
    monkeypatch.setattr(Writer, "write", lambda *given, **named: written.append(given[2]) or write(*given, **named))
    said = bench.load(listing(*known, job_rows(50), job_rows(51)), "--compute", "a", "--format=csv", name="tuesday.psv")
    assert [job.scheduler_job for jobs in written for job in jobs] == ["50"]
    assert [said.stdout.count(f",{change},") for change in ("unchanged", "updated", "new")] == [49, 1, 1]


def test_a_figure_that_is_zero_in_every_job_is_stored(bench):
    bench.load(listing(*(job_rows(number, wait=0) for number in range(1, 300))), "--run", "all")
    assert [job["pending_seconds"] for job in bench.jobs()] == [0] * 299


@pytest.mark.parametrize("order", [("trace.txt", "jobs.psv"), ("jobs.psv", "trace.txt")])
def test_the_allocations_of_a_runs_tasks_join_it_together(bench, monkeypatch, order):
    tasks = [task(number) for number in range(1, 41)]
    bench.write("trace.txt", trace(tasks))
    bench.write("jobs.psv", listing(*map(allocation_of, tasks)))
    bench("import", order[0])
    added, add = [], Writer.add
    monkeypatch.setattr(Writer, "add", lambda *given: added.append(len(given[2])) or add(*given))
    bench("import", order[1])
    assert (bench.only_run()["jobs"], added) == (40, [40])
