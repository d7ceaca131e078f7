"""Snakemake's benchmark files and CWL-metrics' output, as small files of our own and from the corpus."""

import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from datapilot.errors import InputError
from datapilot.importing.engine import Importer, LocalLedger
from datapilot.importing.manifest import Entry
from datapilot.readers import read
from datapilot.store.ledger import Ledger
from datapilot.tables.source import ReadOptions, Source
from tests.engines.support import MIB
from tests.support.tools import CORPUS, needs_corpus

HEADER = "s\th:m:s\tmax_rss\tmax_vms\tmax_uss\tmax_pss\tio_in\tio_out\tmean_load\tcpu_time\n"
JSON_LINE = (
    '{"cpu_time": 9.5, "h:m:s": "0:00:10", "input_size_mb": {"a": 1.5, "b": 9.5367431640625e-07}, "io_in": "NA",'
    ' "max_rss": 4.0, "params": {"token": "secret"}, "resources": {"mem_mb": 1000}, "rule_name": "align",'
    ' "s": "10.25", "threads": 4, "wildcards": {"sample": "x"}}\n'
)
FETCHED = (
    "container_id\tstepname\thostname\tinstance_type\tcpu_total_percent\tmemory_max_usage\tmemory_cache\t"
    "blkio_total_bytes\tcontainer_image\tcontainer_elapsed_sec\tcontainer_exit_code\ttool_status\t"
    "total_inputfile_size\tworkflow_id\tworkflow_name\tworkflow_elapsed_sec\n"
    "aaaaaaaaaaaa\talign\thost\t m5.large\t250.5\t9000\t4000\t77\timg:1\t40.0\t0\tsuccess\t123\tfirst\trna.cwl\t50.0\n"
    "bbbbbbbbbbbb\tcount\thost\t m5.large\t\t\t\t\timg:2\t1.0\t0\tsuccess\t\tfirst\trna.cwl\t50.0\n"
    "cccccccccccc\talign\thost\t c5.large\t0\t0\t0\t0\timg:1\t2.0\t137\tfailed\t123\tsecond\trna.cwl\t3.0"
)
FETCHED_STEP = {"stepname": "align", "tool_status": "success", "docker_start_date": "2024-01-01T00:00:05+00:00"}
FETCHED_JSON = json.dumps(
    {
        "CWL-metrics": [
            {
                "workflow_id": "first",
                "workflow_start_date": "2024-01-01T00:00:00+00:00",
                "workflow_end_date": "2024-01-01T00:00:50+00:00",
                "steps": {"a" * 64: FETCHED_STEP | {"docker_elapsed_sec": 40.0, "input_files": {"x": 100, "y": 23}}},
            }
        ]
    }
)


def benchmark(*seconds):
    return HEADER + "".join(f"{s}\t0:00:00\t100.50\t200.00\t1\t1\t3.00\t0.25\t50.00\t7.50\n" for s in seconds)


def test_a_benchmarks_figures(bench):
    (job,) = bench.read(benchmark(12.5)).jobs
    assert job.measures == {
        "work_seconds": 12.5,
        "cpu_seconds": 7.5,
        "peak_resident_memory_bytes": 100.5 * MIB,
        "peak_virtual_memory_bytes": 200 * MIB,
        "disk_read_bytes": 3 * MIB,
        "disk_written_bytes": MIB / 4,
    }


def test_extended_json_lines(bench):
    (job,) = bench.read(JSON_LINE).jobs
    assert (job.name, job.step, job.details) == ("align (sample=x)", "align", None)
    facts = {"cpus": 4, "threads": 4, "memory_bytes": 10**9, "input_bytes": 1.5 * MIB + 1}
    assert job.measures == {"work_seconds": 10.25, "cpu_seconds": 9.5, "peak_resident_memory_bytes": 4 * MIB} | facts


@pytest.mark.parametrize(
    "cells", ["0.7\t0:00:00" + "\t0" * 8, "0.7\t0:00:00" + "\tNA" * 8, "0.01\t0:00:00" + "\t90" * 8]
)
def test_a_job_that_was_not_sampled_has_only_its_time(bench, cells):
    assert bench.read(f"{HEADER}{cells}\n").jobs[0].measures.keys() == {"work_seconds"}


def test_old_files_give_cpu_time_by_their_load(bench):
    assert bench.read("s,h:m:s,max_rss,mean_load\n10,0:00:10,5,250\n").jobs[0].measures["cpu_seconds"] == 25


def test_a_folder_is_one_run_that_can_grow(bench):
    for name, seconds in (("align/a.tsv", 1), ("align/b.benchmark", 2), ("sort/a.tsv", 1), ("index.hg38", 4)):
        bench.write(f"study/benchmarks/{name}", benchmark(seconds))
    bench.write("study/benchmarks/notes.txt", "max_rss is in MiB\n")
    bench("import", "study")
    assert "unchanged" in bench("import", "study/benchmarks").stdout
    assert {job["job"]: job["step"] for job in bench.jobs()} == {
        "align/a": "align",
        "align/b": "align",
        "sort/a": "sort",
        "index.hg38": "index",
    }
    bench.write("study/benchmarks/sort/b.tsv", benchmark(8, 16))
    assert "updated" in bench("import", "study").stdout
    assert (bench.only_run()["run"], sum(job["work_seconds"] for job in bench.jobs())) == ("study", 32)


def test_runs_with_the_same_file_names_stay_apart(bench):
    paths = [bench.write(f"{run}/{rule}.tsv", benchmark(s)) for run, rule, s in ("xa1", "xb2", "ya1", "yb3")]
    bench("import", *paths)
    assert {name: run["jobs"] for name, run in bench.runs().items()} == {"x": 2, "y": 2}


@pytest.mark.parametrize("flag", ["--storage", "--run"])
def test_a_folder_that_holds_two_stored_runs_is_refused(bench, flag):
    for run, seconds in (("x", 1), ("y", 20)):
        bench.write(f"study/{run}/benchmarks/a.tsv", benchmark(seconds))
        bench.write(f"study/{run}/benchmarks/b.tsv", benchmark(seconds * 2))
        bench("import", f"study/{run}", flag, run)
    assert "holds the jobs of two runs, 'x' and 'y'" in bench("import", "study", status=1).stderr
    assert {name: run["work_seconds"] for name, run in bench.runs().items()} == {"x": 3, "y": 60}


def test_following_a_folder_keeps_it_one_run(bench):
    with Ledger(bench.folder / "data") as ledger:
        importer = Importer(LocalLedger(ledger))
        for number in (1, 2):
            bench.write(f"live/{number}.tsv", benchmark(number))
            (run,) = importer.run([Entry(bench.folder / "live")], growing=True).runs
            assert run.jobs == number
    assert bench.runs().keys() == {"live"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (benchmark(1, "soon"), "b.tsv, line 3: s 'soon' is not a number"),
        (benchmark(-1), "b.tsv, line 2: s '-1' is negative"),
        (benchmark(1)[:-12], "b.tsv, line 2: ends in the middle of a row"),
        (JSON_LINE + JSON_LINE[:50], "b.tsv, line 2: is not valid JSON"),
    ],
)
def test_one_bad_file_refuses_its_whole_run(bench, content, message):
    bench.write("run/a.tsv", benchmark(1))
    bench.write("run/b.tsv", content)
    assert message in bench("import", "run", status=1).stderr
    assert not bench.runs()


def test_fetched_workflows_become_runs(bench):
    first, second = read(Source(bench.write("fetched.tsv", FETCHED)), ReadOptions())
    assert (first.labels.pipeline, first.labels.compute, second.labels.compute) == ("rna", "m5.large", "c5.large")
    figures = {"work_seconds": 40, "peak_cpu_cores": 2.505, "peak_resident_memory_bytes": 5000, "input_bytes": 123}
    assert [job.measures for job in first.jobs] == [figures, {"work_seconds": 1}]
    assert {"image": "img:1", "instance_type": "m5.large", "blkio_total_bytes": 77}.items() <= first.jobs[
        0
    ].details.items()
    (killed,) = second.jobs
    assert (killed.status, killed.exit_code, killed.measures) == (
        "failed",
        137,
        {"work_seconds": 2, "input_bytes": 123},
    )


def test_fetched_json_adds_to_the_same_run(bench):
    bench.load(FETCHED)
    bench.load(FETCHED_JSON, name="fetched.json")
    runs = bench.runs()
    assert {name: (run["status"], run["jobs"]) for name, run in runs.items()} == {
        "rna-first": ("succeeded", 2),
        "rna-second": ("failed", 1),
    }
    assert runs["rna-first"]["wall_seconds"] == 50


@given(st.sampled_from([benchmark(1, 2), JSON_LINE, FETCHED, FETCHED_JSON]), st.data())
def test_damage_gives_a_run_or_a_message(bench, content, data):
    start = data.draw(st.integers(0, len(content)))
    end = data.draw(st.integers(start, min(start + 12, len(content))))
    damage = data.draw(st.sampled_from(["", "\t", "\n", '"', "-", "1e999", "null", "[", "{}", "9" * 30]))
    try:
        launches = read(Source(bench.write("damaged", content[:start] + damage + content[end:])), ReadOptions())
    except InputError:
        return
    assert all(0 <= value <= 2**62 for launch in launches for job in launch.jobs for value in job.measures.values())


@needs_corpus
def test_the_corpus_of_benchmarks(bench):
    folder = CORPUS / "snakemake"
    bench("import", *(folder / name for name in ("cnakepit", "upstream", "9.27/plain", "9.27/extended")))
    bench("import", folder / "threads-sweep-cluster.csv", "--run", "sweep")
    runs = bench.runs()
    counts = {"cnakepit": 28, "upstream": 8, "plain": 5, "extended": 5, "sweep": 1758}
    assert {name: run["jobs"] for name, run in runs.items()} == counts
    tables = (
        csv.DictReader(path.read_text().splitlines(), delimiter="\t") for path in folder.glob("cnakepit/**/*.txt")
    )
    assert runs["cnakepit"]["work_seconds"] == pytest.approx(sum(float(row["s"]) for rows in tables for row in rows))


@needs_corpus
def test_the_corpus_of_cwl(bench):
    bench("import", CORPUS / "cwl-metrics")
    runs = bench.runs()
    assert {name: run["jobs"] for name, run in runs.items()} == {"KallistoWorkflow-se-48813280": 3, "cwl-8a8ff580": 2}
    assert runs["KallistoWorkflow-se-48813280"]["compute"] == "m5.2xlarge"
    assert runs["cwl-8a8ff580"]["wall_seconds"] == pytest.approx(43.770653 - 40.668935)
