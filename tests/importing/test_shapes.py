"""Every shape of a trace reads like a clean one, and a doubtful one gets a message."""

import csv
import gzip
import io
from zoneinfo import ZoneInfo

import pytest

from datapilot.errors import InputError
from tests.importing.files import DEFAULT, FULL, T0, failed, report, task, trace, without

TASKS = [task(1, "MAIN:ALIGN (Zürich)", work=12_500), task(2, work=90_000), task(3, "QC", work=352)]
RAW, HUMAN = trace(TASKS), trace(TASKS, human=True)
FIRST = {
    "work_seconds": 12.5,
    "pending_seconds": 2,
    "setup_seconds": 1,
    "execution_seconds": 13.5,
    "full_seconds": 15.5,
    "cpu_seconds": 18.75,
    "peak_resident_memory_bytes": 1_048_576,
    "peak_virtual_memory_bytes": 2_097_152,
    "read_bytes": 3_145_728,
    "written_bytes": 1536,
    "read_syscalls": 70,
}


def resaved(text, **dialect):
    saved = io.StringIO()
    csv.writer(saved, **dialect).writerows(line.split("\t") for line in text.splitlines())
    return saved.getvalue()


def with_header(text, change):
    header, rows = text.split("\n", 1)
    return f"{change(header)}\n{rows}"


SAVED = {
    "as written": lambda text: text,
    "commas": lambda text: text.replace("\t", ","),
    "semicolons": lambda text: text.replace("\t", ";"),
    "long separator": lambda text: text.replace("\t", " | "),
    "quoted": lambda text: resaved(text, quoting=csv.QUOTE_ALL),
    "gzip": lambda text: gzip.compress(text.encode()),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "Windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "old Mac": lambda text: text.replace("\n", "\r"),
    "separate accents": lambda text: text.replace("ü", "u\N{COMBINING DIAERESIS}"),
    "header in words": lambda text: with_header(text, lambda header: header.replace("_", " ").title()),
    "lower case": lambda text: text.replace("COMPLETED", "completed"),
    "title": lambda text: f"Runs of October\n\n{text}",
    "blank rows": lambda text: text.replace("\n", "\n\n\t\t\n"),
    "padded rows": lambda text: text.replace("\n", "\t\t\n"),
    "code fence": lambda text: f"```\n{text}```\n",
    "no last line end": lambda text: text[:-1],
    "twice over": lambda text: text + text,
    "totals": lambda text: text + "Total" + "\t" * 8 + "102852" + "\t" * 11 + "\n",
    "units": lambda text: with_header(text, lambda header: header + "\n" + "\t" * 8 + "ms" + "\t" * 11),
}
HUMAN_ONLY = {
    "decimal commas": lambda text: text.replace("150.0%", "150,0%").replace("12.5s", "12,5s"),
    "decimal commas among commas": lambda text: text.replace("150.0%", "150,0%").replace("\t", ","),
    **{
        date: lambda text, date=date: text.replace("2024-10-17", date)
        for date in ("17/10/2024", "10/17/24", "17.10.2024", "2024/10/17", "17 Oct 2024")
    },
}


@pytest.mark.parametrize(
    "content",
    [
        *(pytest.param(save(RAW), id=f"raw, {name}") for name, save in SAVED.items()),
        *(pytest.param(save(HUMAN), id=f"human, {name}") for name, save in (SAVED | HUMAN_ONLY).items()),
        pytest.param(trace(TASKS, FULL[::-1]), id="reordered"),
        pytest.param(trace(TASKS, without(FULL, "status", "process", "duration")), id="fewer fields"),
        pytest.param(report(TASKS), id="report"),
    ],
)
def test_shape_reads_like_a_clean_trace(bench, content):
    jobs = bench.read(content).jobs
    assert [(job.name, job.step, job.status, job.measures["work_seconds"]) for job in jobs] == [
        ("ALIGN (Zürich)", "MAIN:ALIGN", "completed", 12.5),
        ("ALIGN (s2)", "MAIN:ALIGN", "completed", 90),
        ("QC", "QC", "completed", 0.352),
    ]
    assert jobs[0].measures == FIRST
    assert jobs[0].submitted_at == 1_729_173_601.124


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("position", [0, 5, len(FULL)])
def test_scripts_of_many_lines(bench, separator, position):
    script = '\n    cut -d, -f1,2 "in.csv" \\\n\n    > out\n    '
    columns = (*FULL[:position], "script", *FULL[position:])
    jobs = bench.read(trace([one | {"script": script} for one in TASKS], columns, separator=separator)).jobs
    assert [job.measures["work_seconds"] for job in jobs] == [12.5, 90, 0.352]


def test_tag_that_holds_the_separator(bench):
    (job,) = bench.read(trace([task(1, "ALIGN (a,1,b)", tag="a,1,b")], ("tag", *FULL), separator=",")).jobs
    assert (job.name, job.measures["work_seconds"]) == ("ALIGN (a,1,b)", 10)


def test_report_escapes_are_undone_pair_by_pair(bench):
    assert bench.read(report([task(1, "SAY (it's a\\'b/c)")])).jobs[0].name == "SAY (it's a\\'b/c)"


def test_old_default_fields_give_no_peaks(bench):
    (job,) = bench.read("task_id\tname\trss\tvmem\n1\tA\t3 MB\t1 GB\n").jobs
    assert job.measures == {"resident_memory_bytes": 3 * 2**20, "virtual_memory_bytes": 2**30}


def test_unknown_is_absent_and_the_setting_is_named(bench):
    said = bench.load(trace([task(1, rchar=None, wchar=0)], DEFAULT, human=True)).stderr
    run = bench.only_run()
    assert (run["work_seconds"], run["full_seconds"], run["wall_seconds"], run["written_bytes"]) == (10, 13, 13, 0)
    assert [run[key] for key in ("setup_seconds", "pending_seconds", "execution_seconds", "read_bytes")] == [None] * 4
    for part in ("Missing: Job, Job Setup, Job Pending", "start,complete", "trace.fields", "trace.raw", "All reads"):
        assert part in said


def test_nothing_is_clamped(bench):
    (job,) = bench.read(trace([task(1, at=0, start=T0 - 500, complete=T0 + 9000, duration=9000)])).jobs
    assert [job.measures[f"{part}_seconds"] for part in ("work", "setup", "pending", "full")] == [10, -0.5, -0.5, 9]


@pytest.mark.parametrize(("make", "human"), [(failed, False), (failed, True), (task, False)])
def test_a_task_that_did_not_time_itself_has_no_setup(bench, make, human):
    (job,) = bench.read(trace([make(1, work=10_234, realtime=11_234)], human=human)).jobs
    assert job.measures["execution_seconds"] == 11.234
    assert "setup_seconds" not in job.measures


@pytest.mark.parametrize(("zone", "hour"), [("UTC", 14), ("Europe/Berlin", 12), ("-05:00", 19)])
def test_time_zone_moves_the_run_and_makes_no_second_one(bench, zone, hour):
    assert "--timezone" in bench.load(HUMAN).stderr
    bench.load(HUMAN, "--timezone", zone)
    assert bench.only_run()["started_at"] == f"2024-10-17T{hour}:00:01.124Z"


def test_unknown_time_zone(bench):
    assert "is no time zone" in bench.load(HUMAN, "--timezone", "Berlin", status=2).stderr


def test_a_clock_change_never_adds_an_hour(bench):
    berlin = ZoneInfo("Europe/Berlin")
    before_the_change = 1_729_983_600_000 - T0  # 2024-10-27 01:00 in Berlin
    text = trace([task(1, at=before_the_change, work=4 * 3_600_000)], human=True, zone=berlin)
    assert bench.read(text, berlin).jobs[0].measures["setup_seconds"] == 1
    in_the_wrong_zone = bench.read(text)
    assert in_the_wrong_zone.jobs[0].measures["full_seconds"] == 14_403
    assert "setup_seconds" not in in_the_wrong_zone.jobs[0].measures
    assert any("clocks changed" in note for note in in_the_wrong_zone.shortfalls)


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (RAW.replace("\t90000\t", "\tsoon\t"), 3, "realtime 'soon' is not a number"),
        (RAW.replace("\t90000\t", "\t90.000\t"), 3, "ambiguous"),
        (RAW.replace("\t90000\t", "\t"), 3, "has 19 fields, but the header has 20"),
        (RAW.replace("\t1536\t", "\t-1\t"), 2, "negative"),
        (RAW.replace("COMPLETED", "DONE"), 2, "status 'DONE'"),
        (RAW.replace("COMPLETED", "", 1), 2, "has no status"),
        (RAW.replace(str(T0 + 1001), "1.72917E+12"), 2, "lost digits"),
        (RAW.replace(str(T0 + 1001), "1729173601"), 2, "epoch seconds"),
        (RAW.replace("wchar", "rchar"), 1, "appears twice"),
        (HUMAN.replace("2024-10-17", "01/02/2024"), 2, "day or the month first"),
        (HUMAN.replace("2024-10-17", "24-10-17"), 2, "year first or last"),
        (HUMAN.replace("14:00:01.124", "14:00"), 2, "lost its seconds"),
        (report(TASKS)[:-200], 10, "cut short"),
        (report(None), 9, "report.maxTasks"),
        ("nextflow.trace/v2\nrealtime=x\n", 2, "realtime 'x'"),
        ("sample,fastq\na,a.fq\n", 1, "not in a format"),
        (gzip.compress(RAW.encode(), mtime=0)[:-20], None, "unfinished gzip"),
        (b"PK\x03\x04....", None, "save it as CSV"),
        ("", None, "is empty"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_names_file_line_and_cause(bench, content, line, cause):
    with pytest.raises(InputError, match=r"read\.txt") as raised:
        bench.read(content)
    assert raised.value.line == line
    assert cause in raised.value.cause
