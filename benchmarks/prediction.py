"""How well `datapilot predict --jobs` does on public data, after `datapilot import` of a job table, and how fast.

Run it with: python -m benchmarks.prediction [--validation]

With --validation no test row of the Lotaru tables is used. Judge any change to the method by that alone.
"""

import csv
import gzip
import io
import random
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from click.testing import CliRunner

from datapilot.analysis.prediction.history import job_examples
from datapilot.analysis.prediction.jobs import predict_jobs
from datapilot.cli import datapilot
from datapilot.store.ledger import Ledger
from tests.support.tools import CORPUS

MACHINES = ("a1", "a2", "n1", "n2", "c2")
PIPELINES = ("bacass", "atacseq", "chipseq")
TRAINING_SETS = ("train-1", "train-2")
CUTS = (0.75, 0.37, 0.18)
"""Validation ends the history at these shares of the largest input that both training sets have."""
KNOWN_BEFORE = ("pipeline", "compute", "storage", "step", "job", "input_bytes", "cpus", "memory_bytes")
WORK, MEMORY = "work_seconds", "peak_resident_memory_bytes"
MANY_JOBS = 100_000

Row = dict[str, Any]
Split = tuple[list[Row], list[Row]]
"""The history, and the jobs to predict."""
Baseline = Callable[[list[Row], list[Row]], list[float]]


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


def _import(folder: Path, history: Sequence[Row]) -> None:
    _datapilot(folder, "import", _write(folder / "history.csv", history, ("run", *KNOWN_BEFORE, WORK, MEMORY)))


def _predict(folder: Path, jobs: Sequence[Row]) -> list[Row]:
    """The table that the command is given holds no outcomes."""
    path = _write(folder / "jobs.csv", jobs, KNOWN_BEFORE)
    return list(csv.DictReader(io.StringIO(_datapilot(folder, "predict", "--jobs", path, "--format", "csv"))))


def score(splits: Iterator[Split], baseline: Baseline) -> dict[str, float]:
    """Median relative errors, and the shares of outcomes within their intervals, over all splits together."""
    seen = defaultdict(list)
    for history, jobs in splits:
        with tempfile.TemporaryDirectory() as folder:
            _import(Path(folder), history)
            answers = _predict(Path(folder), jobs)
        for job, answer, naive in zip(jobs, answers, baseline(history, jobs), strict=True):
            seen["baseline"].append(abs(naive / job[WORK] - 1))
            for name, measure, prefix in (("work", WORK, ""), ("memory", MEMORY, "memory_")):
                if job.get(measure):
                    # A refusal counts as a miss.
                    keys = (f"predicted_{measure}", f"{prefix}low", f"{prefix}high")
                    value, low, high = (float(answer[key] or "inf") for key in keys)
                    seen[f"{name} error"].append(abs(value / job[measure] - 1))
                    seen[f"{name} held"].append(low <= job[measure] <= high)
    summary = {name: (statistics.fmean if "held" in name else statistics.median)(seen[name]) for name in seen}
    return summary | {"jobs": len(seen["baseline"])}


def _grouped(rows: Sequence[Row], *columns: str) -> dict[tuple[Any, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row.get(column) for column in columns)].append(row)
    return groups


def line_or_median(history: list[Row], jobs: list[Row]) -> list[float]:
    """For each step and place: least squares on input size where the two correlate well, and else the median."""
    columns, lines = ("pipeline", "step", "compute", "storage"), {}
    for key, rows in _grouped(history, *columns).items():
        sizes, times = [row.get("input_bytes", 0) for row in rows], [row[WORK] for row in rows]
        is_linear = len(set(sizes)) > 1 and len(set(times)) > 1 and statistics.correlation(sizes, times) > 0.75
        lines[key] = tuple(statistics.linear_regression(sizes, times)) if is_linear else (0, statistics.median(times))
    overall = (0, statistics.median(row[WORK] for row in history))
    chosen = (lines.get(tuple(map(job.get, columns)), overall) for job in jobs)
    return [slope * job.get("input_bytes", 0) + intercept for job, (slope, intercept) in zip(jobs, chosen, strict=True)]


def one_factor_per_machine(history: list[Row], jobs: list[Row]) -> list[float]:
    """The line or median on `local`, times the median ratio of the other pipelines' jobs to theirs on `local`."""
    local = {(row["pipeline"], row["step"], row["sample"]): row[WORK] for row in history if row["compute"] == "local"}
    ratios = defaultdict(list)
    for row in history:
        if there := local.get((row["pipeline"], row["step"], row["sample"])):
            ratios[row["compute"]].append(row[WORK] / there)
    factors = {machine: statistics.median(own) for machine, own in ratios.items()}
    on_local = line_or_median(history, [job | {"compute": "local"} for job in jobs])
    return [seconds * factors[job["compute"]] for job, seconds in zip(jobs, on_local, strict=True)]


def lotaru_rows() -> Iterator[Row]:
    for path in sorted((CORPUS / "nextflow/sets/lotaru").glob("*.csv")):
        pipeline, machine = path.stem.split("-")
        for row in csv.DictReader(path.read_text().splitlines()):
            yield {
                "set": row["Label"],
                "sample": int(row["WorkflowInputSize"]),
                "run": f"{path.stem}-{row['WorkflowInputSize']}",
                "pipeline": pipeline,
                "compute": machine,
                "step": row["Task"],
                # The size on which the baselines that set the targets were measured.
                "input_bytes": int(row["TaskInputSizeUncompressed"]),
                "cpus": row["cpus"],
                "memory_bytes": row["memory"],
                WORK: float(row["Realtime"]) / 1000,
                MEMORY: float(row["peak_rss"]),
            }


def lotaru_tests() -> list[Split]:
    by_set = _grouped(list(lotaru_rows()), "set")
    return [(by_set[name,], by_set["test",]) for name in TRAINING_SETS]


def lotaru_validation() -> list[Split]:
    """The two training sets come from different data. The smaller inputs of each predict the other's larger ones."""
    steps = _grouped([row for row in lotaru_rows() if row["set"] in TRAINING_SETS], "pipeline", "step").values()
    splits: dict[tuple[str, float], Split] = {(name, share): ([], []) for name in TRAINING_SETS for share in CUTS}
    for rows in steps:
        top = min(max(row["sample"] for row in rows if row["set"] == name) for name in TRAINING_SETS)
        for (name, share), (history, jobs) in splits.items():
            history.extend(row for row in rows if row["set"] == name and row["sample"] < share * top)
            jobs.extend(row for row in rows if row["set"] != name and 0.8 < row["sample"] / (share * top) < 12)
    return list(splits.values())


def same_machine(splits: Sequence[Split]) -> Iterator[Split]:
    for history, jobs in splits:
        for machine in MACHINES:
            yield _grouped(history, "compute")[machine,], _grouped(jobs, "compute")[machine,]


def new_machine(splits: Sequence[Split]) -> Iterator[Split]:
    """The other pipelines contribute their training rows only."""
    for history, jobs in splits:
        for pipeline in PIPELINES:
            shown = [row for row in history if row["pipeline"] != pipeline or row["compute"] == "local"]
            yield shown, [job for job in jobs if job["pipeline"] == pipeline and job["compute"] in MACHINES]


def galaxy() -> Iterator[Split]:
    """A fifth of the jobs, drawn at random, is held out."""
    with gzip.open(CORPUS / "slurm/runtime/galaxy-bwa-mem.csv.gz", "rt") as file:
        rows = [
            {
                "step": "bwa_mem",
                "compute": row["destination_id"],
                "input_bytes": round(float(row["fastq_input1"]) + float(row["fastq_input2"] or 0)),
                "cpus": row["galaxy_slots"],
                WORK: float(row["runtime"]),
            }
            for row in csv.DictReader(file)
        ]
    random.Random(1).shuffle(rows)
    yield rows[len(rows) // 5 :], [row for row in rows[: len(rows) // 5] if row[WORK]]


def rnaseq() -> Iterator[Split]:
    """Nextflow traces, which have no input sizes. Each of the three repeats is held out in turn."""
    rows = [
        {"run": path.stem, "storage": path.stem[:-2], "step": row["process"], "job": row["name"]}
        | {WORK: float(row["realtime"]) / 1000, MEMORY: float(row["peak_rss"])}
        for path in sorted((CORPUS / "nextflow/sets/rnaseq-storage").glob("*.csv"))
        for row in csv.DictReader(path.read_text().splitlines())
    ]
    for repeat in "123":
        yield [r for r in rows if r["run"][-1] != repeat], [r for r in rows if r["run"][-1] == repeat and r[WORK]]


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
        _import(folder, rows)
        moments.append(time.process_time())
        with Ledger(folder / "data") as ledger, ledger.reading() as db:
            history = job_examples(db)
        predict_jobs(history, [example.plan for example in history[:1000]])
        moments.append(time.process_time())
        _predict(folder, rows[:4000])
        moments.append(time.process_time())
    importing, fitting, whole = (moments[n + 1] - moments[n] for n in range(3))
    return (
        f"{MANY_JOBS:,} jobs of {steps:,} steps: reading and fitting {fitting:.1f} s (target 30 s); the whole command,"
        f" with its held-out errors, {whole:.1f} s; importing them took {importing:.1f} s"
    )


def main() -> None:
    validating = "--validation" in sys.argv[1:]
    splits = lotaru_validation() if validating else lotaru_tests()
    cases = {
        "Lotaru, same machine (target 6%)": (same_machine(splits), line_or_median),
        "Lotaru, new machine (target 13%)": (new_machine(splits), one_factor_per_machine),
        "Galaxy BWA-MEM": (galaxy(), line_or_median),
        "rnaseq traces": (rnaseq(), line_or_median),
    }
    print(f"Lotaru's {'training' if validating else 'test'} rows. A 90% interval should hold 85 to 95%.")
    for title, case in cases.items():
        found = score(*case)
        figures = ", ".join(f"{name} {value:.2%}" for name, value in found.items() if name != "jobs")
        print(f"{title}, {found['jobs']:,} jobs: {figures}", flush=True)
    for steps in () if validating else (50, 1000):
        print(time_many_jobs(steps), flush=True)


if __name__ == "__main__":
    main()
