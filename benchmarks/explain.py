"""`explain` on one large run, and its expected ends for real runs that are replayed."""

import os
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import fmean

from benchmarks.traces import trace
from datapilot.analysis.explanation.progress import course_of, estimate
from datapilot.readers.nextflow import trace as trace_reader
from datapilot.tables.source import ReadOptions, Source
from tests.support.tools import CORPUS, DATAPILOT

JOBS, REPEATS = 100_000, 3
MOMENTS = (0.25, 0.5, 0.75)


def seconds_of(folder: str, *arguments: str) -> tuple[float, float]:
    """Elapsed and CPU."""
    began = time.monotonic()
    process = subprocess.Popen([DATAPILOT, *arguments, "--data-dir=data"], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"datapilot {' '.join(arguments)} failed")
    return time.monotonic() - began, usage.ru_utime + usage.ru_stime


def speed() -> None:
    print(f"One run of {JOBS:,} jobs, one in a hundred failed. Best of {REPEATS}; the target is 2 s.")
    lines = trace(0, JOBS).splitlines(keepends=True)
    lines[1::100] = [line.replace("COMPLETED\t0", "FAILED\t137") for line in lines[1::100]]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "trace.txt").write_text("".join(lines))
        seconds_of(folder, "import", "trace.txt", "--run=r")
        for command in ("explain r", "explain r --format=json", "runs show r"):
            elapsed, cpu = map(min, zip(*(seconds_of(folder, *command.split()) for _ in range(REPEATS)), strict=True))
            print(f"{command:<26}{elapsed:5.2f} s, {cpu:5.2f} s of CPU", flush=True)


def _timeline(path: Path, slowness: float = 1) -> list[tuple[float, str, float, float]]:
    """Each job's end, step, Work and submission, in seconds since the run's start."""
    (launch,) = trace_reader.read(Source(path), ReadOptions())
    times = [(job, job.submitted_at or 0, job.ended_at or 0) for job in launch.jobs]
    start = min(began for _, began, _ in times)
    return [
        ((ended - start) * slowness, job.step, job.measures["work_seconds"], (began - start) * slowness)
        for job, began, ended in times
    ]


def replay(paths: list[Path], slowness: float) -> None:
    timelines = {path: _timeline(path) for path in paths}
    courses = {path: course_of(max(jobs)[0], [job[:3] for job in jobs]) for path, jobs in timelines.items()}
    for moment in MOMENTS:
        errors, baselines, widths, held = [], [], [], 0
        for path in paths:
            jobs = _timeline(path, slowness)
            wall = max(jobs)[0]
            now = moment * wall
            earlier = [course for other, course in courses.items() if other != path and other.name[:3] == path.name[:3]]
            done = Counter(step for ended, step, _, _ in jobs if ended <= now)
            quiet_since = max((began for ended, _, _, began in jobs if began <= now < ended), default=now)
            _, _, expected, earliest, latest = estimate(earlier, done, 0, quiet_since, now, resumed=False)
            errors.append(abs((expected or now) - wall) / wall)
            baselines.append(abs(fmean(course.wall_seconds for course in earlier) - wall) / wall)
            widths.append(((latest or now) - (earliest or now)) / wall)
            held += (earliest or now) <= wall <= (latest or now)
        print(
            f"  at {moment:.0%}: error {fmean(errors):5.1%}, baseline {fmean(baselines):5.1%};"
            f" the interval held {held} of {len(paths)} ends, and was {fmean(widths):.0%} of wall time wide"
        )


def main() -> None:
    speed()
    if not (paths := sorted((CORPUS / "nextflow/sets/rnaseq-storage").glob("*.csv"))):
        print("No replay: the corpus of public files is not beside the checkout.")
        return
    for slowness, title in ((1, "as they ran"), (1.5, "stretched to 1.5 times their length")):
        print(f"The rnaseq runs {title}, each from the other two of its storage")
        replay(paths, slowness)


if __name__ == "__main__":
    main()
