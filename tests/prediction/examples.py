"""Histories made by a known rule, so that the right answer is known too."""

import csv
import io
import json
import random

from datapilot.analysis.prediction.history import MEMORY, WORK, Example, Place, Plan

MB, GIB = 10**6, 2**30
HERE = Place("here", "disk")


def align_seconds(size):
    return 30 + 2 * size / MB


def example(seconds, step="ALIGN", place=HERE, pipeline="p", run=0, **planned):
    return Example(run, Plan(pipeline, step, place, **planned), {WORK: seconds})


def csv_of(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def job_table(pipeline="p", compute="here", slowness=1):
    """Six runs. ALIGN follows `align_seconds` and uses 1.5 of its 8 CPUs; INDEX takes 100 s and half a GiB."""
    chance, rows = random.Random(pipeline + compute), []
    for number in range(6):
        size = 50 * MB * (number + 1)
        shared = {"run": f"{pipeline}-{compute}-{number}", "pipeline": pipeline, "compute": compute}
        shared |= {"input_bytes": size, "cpus": 8, "memory_bytes": 32 * GIB}
        for step, seconds, peak in (("ALIGN", align_seconds(size), GIB + 4 * size), ("INDEX", 100, GIB // 2)):
            work = round(seconds * slowness * chance.uniform(0.99, 1.01), 2)
            rows.append(shared | {"step": step, WORK: work, MEMORY: peak, "cpu_seconds": round(1.5 * work, 2)})
    return rows


def run_table(pipeline, compute, walls, samples=8):
    return [
        {"run": f"{pipeline}-{compute}-{samples}-{number}", "pipeline": pipeline, "compute": compute}
        | {"samples": samples, "started_at": "2024-05-01T10:00:00Z", "wall_seconds": wall, WORK: 3 * wall, MEMORY: GIB}
        for number, wall in enumerate(walls)
    ]


def rows_of(result):
    return json.loads(result.stdout)
