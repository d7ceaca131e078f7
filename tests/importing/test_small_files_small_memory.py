"""A small file that would take gigabytes is refused within 300 MB, whichever reader it is meant for."""

import gzip
import json
import random
import resource
import subprocess
import sys

import pytest

from tests.importing.files import task, trace

CAP_BYTES = 300 * 10**6
READ_EACH = """
import sys
from pathlib import Path
from datapilot import readers
from datapilot.errors import InputError
from datapilot.importing.manifest import read_manifest
from datapilot.tables.source import ReadOptions, Source
from datapilot.tables.untyped import read_any_table

for path in map(Path, sys.argv[1:]):
    try:
        other = {"manifest": read_manifest, "untyped": read_any_table}.get(path.stem)
        other(path) if other else readers.read(Source(path), ReadOptions())
    except InputError as error:
        print(path.stem, error.cause)
"""
TABLES = {
    "trace": "task_id\tname\tstatus\n",
    "task": "nextflow.trace/v2\n",
    "sacct": "JobID|State|Elapsed\n",
    "benchmark": "s\th:m:s\tmax_rss\n",
    "cwl-metrics": "container_id\tstepname\tworkflow_id\n",
    "job-table": "step,work_seconds\n",
    "manifest": "path,run\n",
    "untyped": "a,b\n",
}
DOCUMENTS = {
    "report": '<title>Nextflow Workflow Report</title>window.data = {"trace":[',
    "sacct": '{"derived_exit_code":0,"jobs":[',
    "crate": '{"@context":"https://w3id.org/ro/crate/1.1/context","@graph":[',
    "provenance": '{"prefix":{"cwlprov":"https://w3id.org/cwl/prov#"},"entity":[',
    "cwl-metrics": '{"CWL-metrics":[',
    "benchmark": '{"h:m:s":0,"max_rss":0,"params":[',
    "job-table": '[{"step":"a","work_seconds":1},',
    "untyped": '[{"a":1},',
}
NOISE = random.Random(0).randbytes(1_200_000).hex()


def refusals(paths):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))

    result = subprocess.run(
        [sys.executable, "-c", READ_EACH, *paths], preexec_fn=cap, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    return dict(line.split(" ", 1) for line in result.stdout.splitlines())


@pytest.mark.parametrize(
    ("starts", "lead", "piece", "mebibytes"),
    [
        (TABLES, "", "x", 1000),
        (TABLES, NOISE, "x", 200),
        (TABLES, "", "1\n", 10),
        (DOCUMENTS, "", "{},", 100),
        (DOCUMENTS, f'"{NOISE}",', "{},", 40),
        (DOCUMENTS, "", " ", 300),
    ],
    ids=["endless line", "long line", "endless rows", "tiny objects", "tiny objects after noise", "endless space"],
)
def test_gzip(bench, starts, lead, piece, mebibytes):
    # A gzip file may be several, one after another.
    body = gzip.compress(lead.encode()) + gzip.compress(piece.encode() * (2**20 // len(piece))) * mebibytes
    found = refusals([bench.write(f"{name}.gz", gzip.compress(text.encode()) + body) for name, text in starts.items()])
    assert {name for name, cause in found.items() if "the limit" in cause} == set(starts)


def test_short_rows_under_a_wide_header(bench):
    wide = [f"c{number}" for number in range(990)]
    table = bench.write("table.csv", ",".join(["step", "work_seconds", *wide]) + "\n" + "a\n" * 900_000)
    rows = [{"step": "a", "work_seconds": 1} | dict.fromkeys(wide, 1), *[{}] * 500_000]
    found = refusals([table, bench.write("rows.json", json.dumps(rows))])
    assert {name for name, cause in found.items() if "leave out more than the limit" in cause} == {"table", "rows"}


def test_a_repetitive_real_file_is_read(bench):
    script = "\n".join(f"echo step {number} of the same long script" for number in range(300))
    tasks = [task(number, script=script) for number in range(1, 2001)]
    text = trace(tasks, ("task_id", "hash", "name", "status", "submit", "realtime", "script"))
    packed = gzip.compress(text.encode())
    assert len(text) > max(20 * 2**20, 100 * len(packed))
    assert len(bench.read(packed).jobs) == 2000
