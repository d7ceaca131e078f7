"""Files as Nextflow would write them, made from plain numbers, and a ledger to import them into."""

import csv
import json
import zlib
from datetime import UTC, datetime
from pathlib import Path

from click.testing import CliRunner

from datapilot.cli import datapilot
from datapilot.errors import DatapilotError
from datapilot.readers import read
from datapilot.tables.source import ReadOptions, Source

T0 = 1_729_173_600_123  # 2024-10-17 14:00:00.123 UTC
DEFAULT = ("task_id", "hash", "native_id", "name", "status", "exit", "submit", "duration", "realtime", "%cpu")
DEFAULT += ("peak_rss", "peak_vmem", "rchar", "wchar")
FULL = (*DEFAULT, "process", "attempt", "error_action", "start", "complete", "syscr")


def without(columns, *names):
    return tuple(column for column in columns if column not in names)


def task(number, name=None, *, launch=0, at=None, work=10_000, **fields):
    """One task in raw units. It waits 2 s and sets up for 1 s. `at` and `work` are in milliseconds."""
    name = name or f"MAIN:ALIGN (s{number})"
    submit = T0 + launch * 86_400_017 + (number * 1001 if at is None else at)
    digits = f"{zlib.crc32(f'{launch}/{number}'.encode()):08x}"
    return {
        "task_id": number,
        "hash": f"{digits[:2]}/{digits[2:]}",
        "native_id": 900 + number,
        "name": name,
        "process": name.partition(" (")[0],
        "status": "COMPLETED",
        "exit": 0,
        "attempt": 1,
        "submit": submit,
        "start": submit + 2000,
        "complete": submit + 3000 + work,
        "duration": 3000 + work,
        "realtime": work,
        "%cpu": 150.0,
        "peak_rss": number * 2**20,
        "peak_vmem": number * 2**21,
        "rchar": 3 * 2**20,
        "wchar": 1536,
        "syscr": 70,
    } | fields


def failed(number, name=None, **fields):
    return task(number, name, **{"status": "FAILED", "exit": 137} | fields)


def cached(earlier, number=None):
    return earlier | {"status": "CACHED", "task_id": number or earlier["task_id"]}


def human_span(milliseconds):
    if milliseconds < 1000:
        return f"{milliseconds}ms"
    if milliseconds < 60_000:
        return f"{round(milliseconds / 1000, 1):g}s"
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    parts = zip((minutes // 1440, minutes // 60 % 24, minutes % 60, seconds), "dhms", strict=True)
    return " ".join(f"{amount}{unit}" for amount, unit in parts if amount)


def human_size(size):
    power = max(size.bit_length() - 1, 0) // 10
    return f"{round(size / 1024**power, 1):g} {['B', 'KB', 'MB', 'GB', 'TB', 'PB'][power]}" if size else "0"


def _human(column, value, zone):
    if column in ("submit", "start", "complete"):
        return f"{datetime.fromtimestamp(value // 1000, zone):%Y-%m-%d %H:%M:%S}.{value % 1000:03}"
    if column in ("duration", "realtime"):
        return human_span(value)
    if column in ("peak_rss", "peak_vmem", "rchar", "wchar"):
        return human_size(value)
    return f"{value}%" if column == "%cpu" else value


def trace(tasks, columns=FULL, *, separator="\t", human=False, zone=UTC):
    def cell(column, value):
        return "-" if value is None else str(_human(column, value, zone) if human else value)

    rows = [columns, *([cell(column, one.get(column)) for column in columns] for one in tasks)]
    return "".join(separator.join(row) + "\n" for row in rows)


def report(tasks, name="calm_curie", *, succeeded=True, script_id=""):
    """With `tasks` None, a report above report.maxTasks."""
    listed = tasks and [{field: "-" if value is None else str(value) for field, value in t.items()} for t in tasks]
    data = json.dumps(listed).replace("/", "\\/").replace("'", "\\'")
    return (
        f"<!DOCTYPE html>\n<title>[{name}] Nextflow Workflow Report</title>\n"
        f"<p>Workflow execution completed {'' if succeeded else 'un'}successfully!</p>\n"
        '<dt>Workflow session</dt>\n<dd class="wide"><code>0a1b-2c3d</code></dd>\n'
        f'<dt>Script ID</dt>\n<dd class="wide"><code>{script_id}</code></dd>\n'
        "<script>if (window.data == null) {}</script>\n"
        f'<script>window.data = {{ "trace":\n{data}, "summary":[] }};</script>\n'
    )


class Bench:
    """Runs the commands in this process, in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def write_work_folder(self, tasks, name="work"):
        for one in tasks:
            folder = f"{name}/{one['hash']}{'0' * 24}"
            figures = f"realtime={one['realtime']}\n%cpu=1500\nrchar={one['rchar']}\nsyscw=5\npeak_rss=2048\nvmem=\n"
            self.write(f"{folder}/.command.trace", f"nextflow.trace/v2\n{figures}")
            self.write(f"{folder}/.command.run", f"#!/bin/bash\n# NEXTFLOW TASK: {one['name']}\n")
        return self.folder / name

    def __call__(self, *arguments, status=0, env=None):
        environment = {"DATAPILOT_DATA_DIR": str(self.folder / "data")} | (env or {})
        result = CliRunner().invoke(datapilot, list(map(str, arguments)), env=environment)
        if result.exception and not isinstance(result.exception, SystemExit | DatapilotError):
            raise result.exception
        assert result.exit_code == status, (result.output, result.exception)
        return result

    def load(self, content, *flags, name="trace.txt", status=0):
        """Write a file and import it."""
        return self("import", self.write(name, content), *flags, status=status)

    def runs(self):
        return {row["run"]: row for row in json.loads(self("runs", "list", "--format", "json").stdout)}

    def only_run(self):
        (run,) = self.runs().values()
        return run

    def compared(self):
        return {name for name, run in self.runs().items() if run["compared"]}

    def jobs(self):
        shown = self("runs", "show", self.only_run()["run"], "--format", "json")
        return json.loads(shown.stdout)["job_details"]

    def read(self, content, timezone=UTC):
        (launch,) = self.read_all(content, timezone)
        return launch

    def read_all(self, content, timezone=UTC):
        return read(Source(self.write("read.txt", content)), ReadOptions(timezone))


def expected_rows(path: Path):
    if not path.exists():
        return []
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))
