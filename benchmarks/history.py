"""A cluster's history: ten million jobs in 200,000 runs, and a tenth of that to show the growth.

It needs about 6 GB in the temporary folder. HISTORY_RUNS=2000,20000 chooses other sizes.
"""

import csv
import os
import random
import resource
import statistics
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import requests

from benchmarks import ledgers, traces
from benchmarks.scale import job_report, new_site, scrape, timed
from datapilot.store.ledger import Ledger
from datapilot.store.reports import write_reports
from datapilot.store.settle import settle
from datapilot.wire import codec
from tests.importing.files import cached, task, trace
from tests.slurm.listings import T, job_rows, listing
from tests.support.site import Exporter, Site

JOBS_PER_RUN, MADE_RUNS = 50, 2000
LISTED_JOBS, KNOWN_TASKS, FAILED_JOB_CHANCE = 200_000, 20_000, 0.03
UPDATES = 200
RESUMES, TASKS_PER_LAUNCH = 100, 10


def grow(data_dir: Path, runs: int) -> None:
    """Copy the first runs until there are so many, each copy an earlier year's, with hashes of its own."""
    with Ledger(data_dir) as ledger:
        ledger.db.execute("PRAGMA cache_size = -2000000")
        for copy in range(ledger.db.execute("SELECT count(*) FROM runs").fetchone()[0] // MADE_RUNS, runs // MADE_RUNS):
            earlier = {moment: f"{moment} - {copy * 3600 * MADE_RUNS}" for moment in ("started_at", "ended_at")}
            dated = ", ".join(f"'$.{moment}', {value}" for moment, value in earlier.items())
            moved = f"{{}} + {copy * 10 * MADE_RUNS + 10**6}"
            changes = {
                "runs": {"id": moved.format("id"), "summary": f"json_set(summary, {dated})", **earlier}
                | {name: f"{name} || '.{copy}'" for name in ("run", "run_id", "given_name")},
                "jobs": {
                    "run": moved.format("run"),
                    "fingerprint": "lower(hex(randomblob(1)) || '/' || hex(randomblob(3)))",
                },
                "steps": {"run": moved.format("run")},
            }
            with ledger.writing() as db:
                for table, changed in changes.items():
                    columns = [changed.get(row[1], row[1]) for row in db.execute(f"PRAGMA table_info({table})")]
                    made = f"{'id' if table == 'runs' else 'run'} <= {MADE_RUNS}"
                    db.execute(f"INSERT INTO {table} SELECT {', '.join(columns)} FROM {table} WHERE {made}")


def best_of_three(action: Callable[[], object]) -> float:
    return min(timed(action) for _ in range(3))


def page_time(exporter: Exporter, path: str) -> None:
    def answer() -> int:
        response = requests.get(exporter.url + path, timeout=600)
        response.raise_for_status()
        return len(response.content)

    first, again = timed(answer), best_of_three(answer)
    ended = codec.encode([job_report(0, f"ended-{time.time_ns()}", "completed")])
    requests.post(f"{exporter.url}/api/v1/records", ended, timeout=600).raise_for_status()
    print(
        f"{path}: {first:.2f} s at first, then {again:.2f} s, and {timed(answer):.2f} s after a run ended;"
        f" {answer() / 1e6:.1f} MB (target: 1 s, 5 MB)"
    )


def views(site: Site, run: str = "run-7") -> None:
    began = time.perf_counter()
    with site.serving() as exporter:
        scrape(exporter)
        started = time.perf_counter() - began
        for path in ("/", f"/runs/{run}"):
            page_time(exporter, path)
        peak = int(Path(f"/proc/{exporter.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    print(f"exporter: first scrape after {started:.1f} s; {peak / 1e6:.0f} MB (target: 5 s, 400 MB)")
    for command in (("--version",), ("runs", "list"), ("compare",), ("compare", "--measure", "read_bytes")):
        print(f"{' '.join(command)}: {best_of_three(lambda: site(*command)):.2f} s (target: 1 s)")  # noqa: B023


def views_of_single_jobs() -> None:
    for names in (500, LISTED_JOBS):
        with new_site() as site:
            rows = (job_rows(n + 1, f"tool{n % names}", submit=T + n, work=n % 5000) for n in range(LISTED_JOBS))
            site("import", site.write("jobs.psv", listing(*rows)), timeout=3000)
            print(f"-- {LISTED_JOBS:,} runs of one job, with {names:,} names", flush=True)
            views(site, "slurm-7")


def longest_waits(exporter: Exporter, work: Callable[[], object]) -> tuple[float, float]:
    """The slowest scrape and the slowest push while the work goes on."""
    done, slowest = threading.Event(), {}

    def repeat(name: str, action: Callable[[int], object]) -> None:
        turn, slowest[name] = 0, 0.0
        while not done.wait(0.25):
            turn += 1
            slowest[name] = max(slowest[name], timed(lambda: action(turn)))  # noqa: B023

    def push(turn: int) -> None:
        body = codec.encode([job_report(0, "beside", "running", turn)])
        requests.post(f"{exporter.url}/api/v1/records", body, timeout=600).raise_for_status()

    threads = [
        threading.Thread(target=repeat, args=own) for own in (("scrape", lambda _: scrape(exporter)), ("push", push))
    ]
    for thread in threads:
        thread.start()
    work()
    done.set()
    for thread in threads:
        thread.join()
    return slowest["scrape"], slowest["push"]


def accounted(number: int, jobs_per_run: int, **cells: object) -> list[dict]:
    """A job and its batch step, each with figures of its own, since a cell that repeats is parsed only once."""
    rng = random.Random(number)
    work, sizes = rng.randrange(1, 5000), [rng.getrandbits(bits) for bits in (30, 20, 22, 28)]
    job, batch = job_rows(
        number,
        **{
            "name": f"tool{number % 500}",
            "state": "FAILED" if rng.random() < FAILED_JOB_CHANCE else "COMPLETED",
            "submit": T + number % 10**6,
            "wait": rng.randrange(900),
            "work": work,
            "Comment": f"run=r{number // jobs_per_run}" if jobs_per_run > 1 else "",
            "NodeList": f"n{rng.randrange(200)}",
            "TotalCPU": f"{work // 120:02}:{rng.randrange(60):02}.{rng.randrange(1000):03}",
        }
        | cells,
    )
    taken_in = "cpu=00:00:30,energy=0,fs/disk={},mem={}K,pages=0,vmem={}K".format(*sizes)
    return [job, batch | {"TRESUsageInTot": taken_in, "TRESUsageOutTot": f"energy=0,fs/disk={sizes[3]}"}]


def importing_sacct(site: Site) -> None:
    def take(title: str, rows: Iterable[list[dict]]) -> None:
        path = site.write("jobs.psv", listing(*rows))
        jobs = path.read_text().count("|batch|")
        with path.open() as file:
            bare = timed(lambda: sum(1 for _ in csv.reader(file, delimiter="|")))
        took = timed(lambda: site("import", path, timeout=3000))
        print(f"sacct, {title}: {jobs / took:,.0f} jobs/s, {took / bare:.0f} times a bare csv pass (target: 20,000)")

    def numbers(turn: int) -> range:
        return range(10**6 + turn * LISTED_JOBS, 10**6 + (turn + 1) * LISTED_JOBS)

    take(f"{JOBS_PER_RUN} jobs a run", (accounted(number, JOBS_PER_RUN) for number in numbers(0)))
    for title in ("each job a run", "the same listing again"):
        take(title, (accounted(number, 1) for number in numbers(1)))

    tasks = [task(number) for number in range(1, KNOWN_TASKS + 1)]
    site("import", site.write("trace.txt", trace(tasks)))
    in_folders = ({"submit": one["submit"] // 1000, "WorkDir": f"/work/{one['hash']}{'0' * 24}"} for one in tasks)
    take("a known run's tasks", (accounted(n, 1, **cells) for n, cells in zip(numbers(2), in_folders, strict=False)))

    many = listing(*(accounted(number, 1) for number in numbers(3)))
    few = listing(*(accounted(number, JOBS_PER_RUN) for number in numbers(4)))
    traces.write_traces(site.folder / "traces", LISTED_JOBS // 500, 500)
    paths = (site.write("many.psv", many), site.write("few.psv", few), "traces")
    with site.serving() as exporter:
        scrape(exporter)
        for path in paths:
            # The scrapes just after an import have the most to do.
            waits = longest_waits(exporter, lambda: (site("import", path, timeout=3000), time.sleep(5)))  # noqa: B023
            print(f"beside {Path(path).name}: slowest scrape {waits[0]:.2f} s, push {waits[1]:.2f} s (target: 1 s)")


def live_updates(data_dir: Path, name: str) -> None:
    def update(reports: list) -> float:
        began = time.process_time()
        with ledger.writing() as db:
            write_reports(db, reports, time.time())
            settle(db)
        return time.process_time() - began

    with Ledger(data_dir) as ledger:
        costs = {}
        for jobs in (100, 100_000):
            run = f"{name}-{jobs}"
            update(
                [job_report(number, run, "completed") for number in range(jobs)] + [job_report(jobs, run, "running")]
            )
            turns = (
                [job_report(jobs + 1 + turn // 10, run, "completed" if turn % 10 == 9 else "running", turn)]
                for turn in range(UPDATES)
            )
            costs[jobs] = statistics.fmean(map(update, turns))
    small, large = (f"{cost * 1000:.1f} ms" for cost in costs.values())
    print(f"one update to a live run: {small} at 100 jobs, {large} at 100,000 (target: within 2 times)")


def resumes() -> None:
    seconds = {}
    for kind in ("unrelated", "resumed"):
        with new_site() as site:
            for launch in range(RESUMES):
                numbers = range(1, (launch + 1) * TASKS_PER_LAUNCH + 1)
                first_in = {
                    number: (number - 1) // TASKS_PER_LAUNCH if kind == "resumed" else launch for number in numbers
                }
                tasks = [task(number, launch=first, work=number) for number, first in first_in.items()]
                reused = [one if first_in[one["task_id"]] == launch else cached(one) for one in tasks]
                site.write(f"traces/launch-{launch:03}.txt", trace(reused))
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            site("import", "traces")
            seconds[kind] = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    ratio = seconds["resumed"] / seconds["unrelated"]
    print(f"a chain of {RESUMES} resumes: {ratio:.1f} times the CPU of as many unrelated rows (target: 3)")


def page_of_a_large_run() -> None:
    with new_site() as site:
        ledgers.fill(site.data_dir, 1, 100_000)
        for shape in ("a name each", "one name"):
            with site.serving() as exporter:
                print(f"-- one run of 100,000 jobs, with {shape}")
                page_time(exporter, "/runs/run-0")
            with Ledger(site.data_dir) as ledger, ledger.writing() as db:
                db.execute("UPDATE jobs SET name = 'align'")


def main() -> None:
    resumes()
    page_of_a_large_run()
    views_of_single_jobs()
    for runs in map(int, os.environ.get("HISTORY_RUNS", "20000,200000").split(",")):
        with new_site() as site:
            ledgers.fill(site.data_dir, MADE_RUNS, JOBS_PER_RUN)
            grow(site.data_dir, runs)
            size = (site.data_dir / "ledger.sqlite").stat().st_size
            print(f"-- {runs * JOBS_PER_RUN:,} jobs in {runs:,} runs; ledger {size / 1e9:.1f} GB", flush=True)
            views(site)
            live_updates(site.data_dir, "live")
            importing_sacct(site)


if __name__ == "__main__":
    main()
