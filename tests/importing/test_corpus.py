"""Files that real Nextflow runs wrote, against totals worked out by a separate script."""

import shutil
from statistics import mean, stdev

import pytest

from tests.importing.files import expected_rows
from tests.support.tools import CORPUS, needs_corpus

pytestmark = needs_corpus
NEXTFLOW = CORPUS / "nextflow"
NATIVE = [row for row in expected_rows(NEXTFLOW / "expected.tsv") if not row["file"].startswith(("sets/lot", "weblog"))]
TOTALS = {
    "realtime_s": "work_seconds",
    "duration_s": "full_seconds",
    "rchar_bytes": "read_bytes",
    "wchar_bytes": "written_bytes",
    "max_peak_rss_bytes": "peak_resident_memory_bytes",
}


@pytest.mark.parametrize("expected", NATIVE, ids=lambda row: row["file"])
def test_totals_match(bench, expected):
    bench("import", NEXTFLOW / expected["file"])
    if expected["file"] == "traces/header-only.txt":
        assert bench.runs() == {}
        return
    run = bench.only_run()
    assert run["jobs"] == int(expected["rows"])
    for status in ("completed", "cached", "failed", "aborted"):
        assert run[f"{status}_jobs"] == int(expected[status])
    for theirs, ours in TOTALS.items():
        # Each human size is rounded to whole bytes.
        slack = run["jobs"] if ours.endswith("bytes") else 0.001
        assert run[ours] == (None if expected[theirs] == "-" else pytest.approx(float(expected[theirs]), abs=slack))


def test_storage_campaign_gives_the_published_figures(bench):
    folder = NEXTFLOW / "sets/rnaseq-storage"
    manifest = bench.write("runs.csv", f"path,storage\n{folder}/ceph-*.csv,ceph\n{folder}/nfs-*.csv,nfs\n")
    bench("import", "--manifest", manifest)
    runs = bench.runs()
    for storage, figures in (("ceph", (406_000.6, 5_528.4)), ("nfs", (1_504_804.1, 40_245.9))):
        work = [run["work_seconds"] for run in runs.values() if run["storage"] == storage and run["compared"]]
        assert (mean(work), stdev(work) / 3**0.5) == pytest.approx(figures, abs=0.1)
    for name, figures in (("ceph-3", (181.128, 230.0)), ("nfs-1", (413.006, 247.68))):
        run = runs[name]
        assert (run["wall_seconds"] / 60, run["cpu_seconds"] / 3600) == pytest.approx(figures, abs=0.0005)
        assert run["work_seconds"] + run["setup_seconds"] + run["pending_seconds"] == pytest.approx(run["full_seconds"])


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("files", "jobs", "work"),
    [
        (("traces/rnaseq-default.txt", "reports/rnaseq-24.04.html"), 218, 1020.045),
        (("traces/old-18.10-rss-vmem.txt", "reports/old-18.10.html"), 3, 2.471),
        (("traces/new-26.04.txt", "reports/new-26.04.html"), 1, 686.118),
    ],
)
def test_trace_and_report_make_one_run_with_the_exact_figures(bench, files, jobs, work, step):
    for name in [*files[::step], *files]:
        bench("import", shutil.copy(NEXTFLOW / name, bench.folder))
    assert (bench.only_run()["jobs"], bench.only_run()["work_seconds"]) == (jobs, pytest.approx(work))


def test_a_real_resume_stays_out_of_the_means(bench):
    bench("import", NEXTFLOW / "traces/rnaseq-resumed.txt", NEXTFLOW / "traces/rnaseq-default.txt")
    assert (len(bench.runs()), bench.compared()) == (2, {"rnaseq-default"})


def test_real_outcomes(bench):
    bench("import", NEXTFLOW / "traces/retried-raw-semicolon.txt", NEXTFLOW / "traces/failed-run-raw-comma.csv")
    assert bench.compared() == {"retried-raw-semicolon"}
    assert bench.runs()["failed-run-raw-comma"]["status"] == "failed"


@pytest.mark.parametrize(
    ("name", "figures"),
    [("v2-2021", (12.001, 12.001 * 0.983, 340_036 * 1024)), ("legacy", (0.422, 0, 3136 * 1024))],
)
def test_task_traces(bench, name, figures):
    bench("import", NEXTFLOW / f"command-trace/{name}.txt")
    run = bench.only_run()
    assert (run["work_seconds"], run["cpu_seconds"], run["peak_resident_memory_bytes"]) == pytest.approx(figures)
