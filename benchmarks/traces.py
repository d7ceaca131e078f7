"""Made-up raw Nextflow traces, with the fields of the shipped settings."""

import random
import re
from importlib.resources import files
from pathlib import Path

from benchmarks.ledgers import FIRST_START, STEPS

CONFIG = files("datapilot.probe.nextflow") / "datapilot.config"
FIELDS = re.findall(r"fields = '(.*)'", CONFIG.read_text())[0].split(",")


def trace(number: int, jobs: int) -> str:
    """The same number gives the same trace, and no two numbers share a job."""
    rng = random.Random(number)
    lines = ["\t".join(FIELDS)]
    for task in range(jobs):
        process = f"NFCORE_RNASEQ:RNASEQ:{STEPS[task * len(STEPS) // jobs]}"
        submit = (FIRST_START + 3600 * number) * 1000 + task * 997
        start = submit + rng.randrange(30_000)
        work = rng.randrange(1000, 900_000)
        complete = start + work + rng.randrange(1, 9000)
        row = {
            "task_id": task + 1,
            "hash": f"{rng.getrandbits(8):02x}/{rng.getrandbits(24):06x}",
            "process": process,
            "name": f"{process} (sample_{task})",
            "status": "COMPLETED",
            "exit": 0,
            "attempt": 1,
            "error_action": "-",
            "hostname": f"node{task % 16}",
            "cpus": 4,
            "submit": submit,
            "start": start,
            "complete": complete,
            "duration": complete - submit,
            "realtime": work,
            "%cpu": rng.randrange(4000) / 10,
        }
        lines.append("\t".join(str(row[f]) if f in row else str(rng.getrandbits(31)) for f in FIELDS))
    return "\n".join(lines) + "\n"


def write_traces(folder: Path, runs: int, jobs: int) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"run-{number}.txt" for number in range(runs)]
    for number, path in enumerate(paths):
        path.write_text(trace(number, jobs))
    return paths
