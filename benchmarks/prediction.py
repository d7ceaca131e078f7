"""How well jobs are predicted on public data that did not choose the constants, and how fast.

Run it with: python -m benchmarks.prediction

Each pipeline of the Lotaru traces is scored with the constants that do best on the two others. The remaining data
sets are scored with the constants that ship, and must never be used to choose any.
"""

import csv
import gzip
import itertools
import random
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from click.testing import CliRunner

from datapilot.analysis.prediction import step_model
from datapilot.analysis.prediction.history import MEMORY, PLANNED, WORK, Example, Place, Plan, job_examples
from datapilot.analysis.prediction.jobs import predict_jobs
from datapilot.analysis.prediction.predictor import Estimate
from datapilot.cli import datapilot
from datapilot.store.ledger import Ledger
from datapilot.store.steps import short_name
from tests.support.tools import CORPUS

MACHINES = ("a1", "a2", "n1", "n2", "c2")
PIPELINES = ("bacass", "atacseq", "chipseq")
TRAINING_SETS = ("train-1", "train-2")
KNOWN_BEFORE = ("pipeline", "compute", "step", *PLANNED)
FOR_ERRORS = (
    {"LEAN": (0, 2, 4), "JOBS_PER_NEIGHBOUR": (8, 3, 1)},
    {"LEVELLING": (0, 1, 3)},
)
FOR_INTERVALS = {"DRIFT": (0.05, 0.15, 0.3), "OTHER_DATA": (0, 0.1, 0.2)}
"""The constants of `step_model` are chosen from these, a group at a time."""
MANY_JOBS = 100_000

Row = dict[str, Any]
Split = tuple[list[Row], list[Row]]
"""The history, and the jobs to predict."""
Baseline = Callable[[list[Row], list[Row], str], list[float]]
Constants = tuple[tuple[str, float], ...]


class Outcome(NamedTuple):
    """Of one estimate. A refusal counts as a miss."""

    pipeline: str
    measure: str
    error: float
    baseline_error: float
    held: bool


def _datapilot(folder: Path, *arguments: object) -> str:
    command = [*map(str, arguments), "--data-dir", str(folder / "data"), "--spool-dir", str(folder / "spool")]
    result = CliRunner().invoke(datapilot, command, catch_exceptions=False)
    if result.exit_code:
        raise RuntimeError(result.output)
    return result.stdout


def _write(path: Path, rows: Sequence[Row], columns: Sequence[str]) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, [name for name in columns if name in rows[0]], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path


def _plan(row: Row) -> Plan:
    place = Place(row.get("compute", "here"))
    return Plan(row.get("pipeline", "p"), row["step"], place, **{name: row.get(name) for name in PLANNED})


def outcomes(splits: Iterable[Split], baseline: Baseline, constants: Constants = ()) -> list[Outcome]:
    found = []
    for history, jobs in splits:
        with mock.patch.dict(vars(step_model), constants):
            answers = predict_jobs([Example(0, _plan(row), row) for row in history], list(map(_plan, jobs)))
        for measure, estimates in ((WORK, [a.work for a in answers]), (MEMORY, [a.memory for a in answers])):
            if not (known := [row for row in history if measure in row]):
                continue
            for job, estimate, naive in zip(jobs, estimates, baseline(known, jobs, measure), strict=True):
                if actual := job.get(measure):
                    value, low, high = estimate[:3] if isinstance(estimate, Estimate) else [float("inf")] * 3
                    errors = (abs(value / actual - 1), abs(naive / actual - 1))
                    found.append(Outcome(job.get("pipeline", ""), measure, *errors, low <= actual <= high))
    return found


def scores(found: Iterable[Outcome]) -> dict[str, tuple[int, float, float, float]]:
    """By measure: the number of jobs, the two median errors, and the share within its interval."""
    by_measure = defaultdict(list)
    for outcome in found:
        by_measure[outcome.measure].append(outcome[2:])
    return {
        measure: (len(own), statistics.median(errors), statistics.median(naive), statistics.fmean(held))
        for measure, own in by_measure.items()
        for errors, naive, held in [zip(*own, strict=True)]
    }


def _grouped(rows: Sequence[Row], *columns: str) -> dict[tuple[Any, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row.get(column) for column in columns)].append(row)
    return groups


def line_or_median(history: list[Row], jobs: list[Row], measure: str) -> list[float]:
    """For each step and place: least squares on input size where the two correlate well, and else the median."""
    columns, lines = ("pipeline", "step", "compute"), {}
    for key, rows in _grouped(history, *columns).items():
        sizes, costs = [row.get("input_bytes", 0) for row in rows], [row[measure] for row in rows]
        is_linear = len(set(sizes)) > 1 and len(set(costs)) > 1 and statistics.correlation(sizes, costs) > 0.75
        lines[key] = tuple(statistics.linear_regression(sizes, costs)) if is_linear else (0, statistics.median(costs))
    overall = (0, statistics.median(row[measure] for row in history))
    chosen = (lines.get(tuple(map(job.get, columns)), overall) for job in jobs)
    return [slope * job.get("input_bytes", 0) + intercept for job, (slope, intercept) in zip(jobs, chosen, strict=True)]


def one_factor_per_machine(history: list[Row], jobs: list[Row], measure: str) -> list[float]:
    """The line or median on `local`, times the median ratio of the other pipelines' jobs to theirs on `local`."""
    local = {(r["pipeline"], r["step"], r["sample"]): r[measure] for r in history if r["compute"] == "local"}
    ratios = defaultdict(list)
    for row in history:
        if there := local.get((row["pipeline"], row["step"], row["sample"])):
            ratios[row["compute"]].append(row[measure] / there)
    factors = {machine: statistics.median(own) for machine, own in ratios.items()}
    on_local = line_or_median(history, [job | {"compute": "local"} for job in jobs], measure)
    return [cost * factors[job["compute"]] for job, cost in zip(jobs, on_local, strict=True)]


def lotaru_rows() -> Iterator[Row]:
    for path in sorted((CORPUS / "nextflow/sets/lotaru").glob("*.csv")):
        pipeline, machine = path.stem.split("-")
        for row in csv.DictReader(path.read_text().splitlines()):
            yield {
                "set": row["Label"],
                "sample": int(row["WorkflowInputSize"]),
                "pipeline": pipeline,
                "compute": machine,
                "step": row["Task"],
                "input_bytes": int(row["TaskInputSizeUncompressed"]),
                "cpus": float(row["cpus"]),
                "memory_bytes": float(row["memory"]),
                WORK: float(row["Realtime"]) / 1000,
                MEMORY: float(row["peak_rss"]),
            }


@cache
def lotaru() -> list[Split]:
    """Each of two sets of small inputs predicts the full-sized ones."""
    by_set = _grouped(list(lotaru_rows()), "set")
    return [(by_set[name,], by_set["test",]) for name in TRAINING_SETS]


@cache
def known_machine(constants: Constants) -> list[Outcome]:
    """On one machine no pipeline informs another, so all can be predicted at once."""
    by_machine = [[_grouped(rows, "compute") for rows in split] for split in lotaru()]
    splits = ((history[machine,], jobs[machine,]) for history, jobs in by_machine for machine in MACHINES)
    return outcomes(splits, line_or_median, constants)


def new_machine(pipeline: str, *, shares_tools: bool) -> Iterator[Split]:
    """The pipeline has run only on `local`. Two of the three share most tools, which would flatter the result."""

    def named(row: Row) -> Row:
        return row if shares_tools else row | {"step": f"{row['pipeline']}_{short_name(row['step'])}"}

    for history, jobs in lotaru():
        shown = [named(row) for row in history if row["pipeline"] != pipeline or row["compute"] == "local"]
        yield shown, [named(job) for job in jobs if job["pipeline"] == pipeline and job["compute"] in MACHINES]


def chosen_without(pipeline: str | None) -> Constants:
    # The start must not be what ships, which all three pipelines chose.
    chosen: dict[str, float] = {"LEVELLING": 1, "DRIFT": 0, "OTHER_DATA": 0}

    def misfit(group: dict[str, Any], tried: dict[str, float]) -> float:
        found = scores(one for one in known_machine(tuple(sorted(tried.items()))) if one.pipeline != pipeline).values()
        return sum(abs(held - step_model.LEVEL) if group is FOR_INTERVALS else error for _, error, _, held in found)

    for group in (*FOR_ERRORS, FOR_INTERVALS):
        candidates = (chosen | dict(zip(group, values, strict=True)) for values in itertools.product(*group.values()))
        chosen = min((misfit(group, tried), n, tried) for n, tried in enumerate(candidates))[2]
    return tuple(sorted(chosen.items()))


def galaxy() -> Iterator[Split]:
    """A fifth of the jobs, drawn at random, is held out."""
    with gzip.open(CORPUS / "slurm/runtime/galaxy-bwa-mem.csv.gz", "rt") as file:
        rows = [
            {
                "step": "bwa_mem",
                "compute": row["destination_id"],
                "input_bytes": round(float(row["fastq_input1"]) + float(row["fastq_input2"] or 0)),
                "cpus": float(row["galaxy_slots"]) if row["galaxy_slots"] else None,
                WORK: float(row["runtime"]),
            }
            for row in csv.DictReader(file)
        ]
    random.Random(1).shuffle(rows)
    yield rows[len(rows) // 5 :], [row for row in rows[: len(rows) // 5] if row[WORK]]


def rnaseq() -> Iterator[Split]:
    """Nextflow traces, which have no input sizes. Each of the three repeats is held out in turn."""
    rows = [
        {"run": path.stem, "compute": path.stem[:-2], "step": row["process"]}
        | {WORK: float(row["realtime"]) / 1000, MEMORY: float(row["peak_rss"])}
        for path in sorted((CORPUS / "nextflow/sets/rnaseq-storage").glob("*.csv"))
        for row in csv.DictReader(path.read_text().splitlines())
    ]
    for repeat in "123":
        yield [r for r in rows if r["run"][-1] != repeat], [r for r in rows if r["run"][-1] == repeat and r[WORK]]


def threads_sweep() -> Iterator[Split]:
    """Snakemake benchmarks of two pipelines, which have no input sizes. Each number of threads is held out in turn."""
    with (CORPUS / "snakemake/threads-sweep-cluster.csv").open() as file:
        rows = [
            {"pipeline": f"{row['pipeline']} {row['run_type']}", "step": row["rule"], WORK: float(row["s"])}
            | {"threads": float(row["threads_per_rule"])}
            | ({MEMORY: float(row["max_rss"]) * 2**20} if row["max_rss"].replace(".", "").isdigit() else {})
            for row in csv.DictReader(file)
        ]
    for threads in sorted({row["threads"] for row in rows}):
        yield [row for row in rows if row["threads"] != threads], [row for row in rows if row["threads"] == threads]


def time_many_jobs(steps: int) -> str:
    """Processor time on generated jobs, in four places, with every step asked about."""
    chance = random.Random(1)
    rows = []
    for number in range(MANY_JOBS):
        run, size = number // 1000, round(chance.lognormvariate(20, 1))
        work = (20 + size / 1e7) * (1 + run % 4) * chance.lognormvariate(0, 0.1)
        labels = {"run": f"r{run}", "pipeline": "p", "compute": f"c{run % 4}", "step": f"S{number % steps}"}
        rows.append(labels | {"input_bytes": size, "cpus": 4, WORK: round(work, 2), MEMORY: 2**28 + size // 3})
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        moments = [time.process_time()]
        _datapilot(folder, "import", _write(folder / "history.csv", rows, ("run", *KNOWN_BEFORE, WORK, MEMORY)))
        moments.append(time.process_time())
        with Ledger(folder / "data") as ledger, ledger.reading() as db:
            history = job_examples(db)
        predict_jobs(history, [example.plan for example in history[:1000]])
        moments.append(time.process_time())
        _datapilot(folder, "predict", "--jobs", _write(folder / "jobs.csv", rows[:4000], KNOWN_BEFORE), "--format=csv")
        moments.append(time.process_time())
    importing, fitting, whole = (moments[n + 1] - moments[n] for n in range(3))
    return (
        f"{MANY_JOBS:,} jobs of {steps:,} steps: reading and fitting {fitting:.1f} s (target 30 s); the whole command,"
        f" with its held-out errors, {whole:.1f} s; importing them took {importing:.1f} s"
    )


def _print(title: str, found: Iterable[Outcome]) -> None:
    for measure, (jobs, error, naive, held) in scores(found).items():
        print(f"{title:44}{measure:28}{jobs:6,}{error:8.1%}{naive:10.1%}{held:8.1%}", flush=True)


def main() -> None:
    cases: dict[str, list[Outcome]] = defaultdict(list)
    for pipeline in PIPELINES:
        constants = chosen_without(pipeline)
        print(f"Without {pipeline}: {dict(constants)}", flush=True)
        cases["known machine"] += (one for one in known_machine(constants) if one.pipeline == pipeline)
        for title, shares_tools in (("new machine", False), ("new machine, shared tools", True)):
            cases[title] += outcomes(
                new_machine(pipeline, shares_tools=shares_tools), one_factor_per_machine, constants
            )
    print(f"With all three, to ship: {dict(chosen_without(None))}")
    print(f"{'':72}{'jobs':>6}{'error':>8}{'baseline':>10}{'held':>8}")
    for title, found in cases.items():
        _print(f"Lotaru, {title}", found)
        for pipeline in PIPELINES:
            _print(f"  {pipeline}", (one for one in found if one.pipeline == pipeline and one.measure == WORK))
    for title, splits in (("Galaxy BWA-MEM", galaxy), ("rnaseq traces", rnaseq), ("Threads sweep", threads_sweep)):
        _print(title, outcomes(splits(), line_or_median))
    print(time_many_jobs(50))


if __name__ == "__main__":
    main()
