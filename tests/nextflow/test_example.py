"""The example pipeline by the one line: here and on Slurm, on a disk and on Azure Blob, and through to Prometheus."""

import hashlib
import runpy
import subprocess
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from types import SimpleNamespace

import psutil
import pytest

from tests.grafana.conftest import without_rules
from tests.grafana.viewer import View
from tests.nextflow.support import COLUMNS, RAW_TRACE, bare, by_attempt, container, jobs_of, nextflow_site, rows_of
from tests.support.rclone import azurite, use_release
from tests.support.site import prometheus
from tests.support.slurm import slurm_cluster
from tests.support.tools import DATAPILOT, PROJECT, tool, wait_for

pytestmark = pytest.mark.timeout(600)
EXAMPLE = PROJECT / "examples/nextflow"
PLACES = ("local-disk", "local-azure", "slurm-disk", "slurm-azure")
ATTEMPTS = {
    ("INDEX", 1): "completed",
    ("CHECK (sample1)", 1): "completed",
    ("CHECK (sample2)", 1): "completed",
    ("CHECK (damaged)", 1): "failed",
    ("ALIGN (sample1)", 1): "completed",
    ("ALIGN (sample2)", 1): "failed",
    ("ALIGN (sample2)", 2): "completed",
    ("MERGE", 1): "completed",
}
QUICK_POLLS = "executor.pollInterval = '1 s'\n"
SECTIONS = {
    "main": (
        "Run Time Spent",
        "Run IO",
        "Run Rclone IO",
        "Pipeline Input/Output File Sizes",
        "Pipeline Input/Output File Counts",
    ),
    "additional": (
        "STAR Align",
        "Run IO Operations",
        "Run Rclone IO Operations",
        "Run Memory Usage",
        "Run Context Switches",
    ),
    "consistency": ("Job Status", "Job Attempts"),
}


def digests(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def with_data(folder, ledger=None):
    for program in ("bwa", "samtools"):
        tool(program)
    site = nextflow_site(folder)
    runpy.run_path(str(EXAMPLE / "make_data.py"))["main"](folder / "data/reads")
    site.data_dir = ledger or folder / "ledger"
    site.environment["DATAPILOT_DATA_DIR"] = str(site.data_dir)
    return site


@contextmanager
def kernel_counts(site):
    """The last rchar and wchar that the kernel gave for each of the site's mount daemons."""
    counts, stop = {}, threading.Event()

    def watch():
        while not stop.wait(0.05):
            for process in psutil.process_iter():
                with suppress(psutil.Error):
                    if process in counts or (process.name().startswith("rclone") and is_ours(process)):
                        used = process.io_counters()
                        counts[process] = (used.read_chars, used.write_chars)

    def is_ours(process):
        return {"mount", str(site.folder / "remote")} <= set(process.cmdline())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield counts
    finally:
        stop.set()
        watcher.join()


@pytest.fixture(scope="module")
def cluster():
    with slurm_cluster() as started:
        yield started


@pytest.fixture(scope="module")
def bare_outputs(tmp_path_factory):
    site = with_data(tmp_path_factory.mktemp("bare"))
    bare(site, "run", EXAMPLE / "main.nf")
    assert "20000 + 0 primary mapped" in (site.folder / "data/results/all.flagstat").read_text()
    return digests(site.folder / "data/results")


def launch(place, site, cluster):
    compute, storage = place.split("-")
    flags = ["--run", place, "--pipeline", "example", "--compute", compute, "--storage", storage, "--samples", "2"]
    options = ["-profile", "slurm"] if compute == "slurm" else []
    settings = QUICK_POLLS if compute == "slurm" else ""
    if place == "slurm-azure":
        # As on many real clusters: containers, no inherited environment, and a trace of the pipeline's own.
        settings += container(site.folder / "image") + "process.clusterOptions = '--export=PATH,RCLONE_CONFIG'\n"
        settings += RAW_TRACE + "trace.enabled = true\ntrace.file = 'trace-own.txt'\n"
    site.write("nextflow.config", settings)
    prefix = cluster.command(cwd=site.folder) if compute == "slurm" else []
    if compute == "slurm":
        site.environment = cluster.environment(site.environment)

    with ExitStack() as stack:
        if storage == "azure":
            use_release(site, "rclone-current")
            rclone = stack.enter_context(azurite(site, prefix))
            rclone("copy", site.folder / "data", "az:box")
            _move_remote_into_a_file(site)
            flags += ["--mount", f"az:box={site.folder / 'remote'}"]
            options += ["--data", site.folder / "remote"]
        counts = stack.enter_context(kernel_counts(site)) if storage == "azure" else {}
        command = [*prefix, DATAPILOT, "run", *flags, "--", "nextflow", "run", EXAMPLE / "main.nf", *options]
        result = subprocess.run(
            command, env=site.environment, cwd=site.folder, capture_output=True, text=True, timeout=500, check=False
        )
        assert result.returncode == 0, result.stdout + result.stderr
        if storage == "azure":
            rclone("copy", "az:box/results", site.folder / "data/results")
    (trace,) = site.folder.glob("trace-*.txt")
    return SimpleNamespace(
        site=site, said=result.stderr, rows=rows_of(trace), trace=trace, daemons=list(counts.values())
    )


def _move_remote_into_a_file(site):
    """Jobs without the environment find it there."""
    prefix = "RCLONE_CONFIG_AZ_"
    names = [name for name in site.environment if name.startswith(prefix)]
    lines = [f"{name.removeprefix(prefix).lower()} = {site.environment.pop(name)}" for name in names]
    site.environment["RCLONE_CONFIG"] = str(site.write("rclone.conf", "\n".join(["[az]", *lines, ""])))


@pytest.fixture(scope="module")
def runs(tmp_path_factory, request):
    """`runs(place)` runs the example there, once. All share one ledger."""
    ledger, done = tmp_path_factory.mktemp("ledger"), {}

    def run(place):
        if place not in done:
            cluster = request.getfixturevalue("cluster") if place.startswith("slurm") else None
            done[place] = launch(place, with_data(tmp_path_factory.mktemp(place), ledger), cluster)
        return done[place]

    return run


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize("place", PLACES)
def test_the_outputs_are_those_of_a_bare_run(runs, place, bare_outputs):
    run = runs(place)
    assert digests(run.site.folder / "data/results") == bare_outputs
    assert [line for line in run.said.splitlines() if "succeeded after" not in line] == []


@pytest.mark.parametrize("place", PLACES)
def test_every_task_has_the_figures_of_nextflows_trace(runs, place):
    run = runs(place)
    jobs = by_attempt(jobs_of(run.site, place))
    assert {key: job["status"] for key, job in jobs.items()} == ATTEMPTS
    assert len(run.rows) == len(jobs)
    for row in run.rows:
        job = jobs[row["name"], int(row["attempt"])]
        stated = {column: None if row[field] == "-" else int(row[field]) for field, column in COLUMNS.items()}
        if not stated["virtual_memory_bytes"]:
            # The task was over before Nextflow's first sample, and these zeros mean unknown.
            stated |= {column: None for column in stated if "memory" in column or "switches" in column}
        assert {column: job[column] for column in stated} == stated
        assert [job[key] for key in ("exit_code", "cpus", "memory_bytes")] == [
            int(row[f]) for f in ("exit", "cpus", "memory")
        ]
        if row["status"] == "COMPLETED":
            assert job["work_seconds"] == int(row["realtime"]) / 1000
            assert job["cpu_seconds"] == pytest.approx(job["work_seconds"] * float(row["%cpu"]) / 100)
        if place.startswith("local"):
            assert job["full_seconds"] == (int(row["complete"]) - int(row["submit"])) / 1000
    assert (jobs["CHECK (damaged)", 1]["on_failure"], jobs["ALIGN (sample2)", 1]["on_failure"]) == ("ignore", "retry")


@pytest.mark.parametrize("place", PLACES)
def test_tasks_and_the_run_have_the_sizes_of_their_files(runs, place):
    site = runs(place).site
    jobs, data = by_attempt(jobs_of(site, place)), site.folder / "data"

    def size(pattern):
        return sum(path.stat().st_size for path in data.glob(pattern))

    assert [jobs["INDEX", 1][key] for key in ("input_bytes", "output_bytes")] == [
        size("reads/*.fa"),
        size("results/index/*"),
    ]
    assert jobs["CHECK (sample1)", 1]["input_bytes"] == size("reads/sample1*")
    assert jobs["ALIGN (sample1)", 1]["input_bytes"] == jobs["CHECK (sample1)", 1]["output_bytes"] + size(
        "results/index/*"
    )
    assert jobs["MERGE", 1]["output_bytes"] == size("results/all.*")
    assert site.runs()[place]["input_bytes"] == size("reads/*")
    assert site.runs()[place]["intermediate_bytes"] > size("results/all.*")


@pytest.mark.parametrize("place", PLACES[2:])
def test_on_slurm_the_node_and_the_times_are_slurms(runs, place, cluster):
    run = runs(place)
    cluster.wait(*(row["native_id"] for row in run.rows))
    before = jobs_of(run.site, place)
    for row in run.rows:
        asked = ("sacct", "-XnP", "--format=Submit,Start,End,NodeList", f"--jobs={row['native_id']}")
        *times, node = cluster.run("env", "SLURM_TIME_FORMAT=%s", *asked).strip().split("|")
        submitted, started, ended = map(int, times)
        job = by_attempt(before)[row["name"], int(row["attempt"])]
        assert (job["node"], seconds(job["started_at"]), job["pending_seconds"]) == (node, started, started - submitted)
        assert seconds(job["ended_at"]) == pytest.approx(max(ended, started + job["work_seconds"]), abs=0.001)
        assert job["full_seconds"] == pytest.approx(job["pending_seconds"] + job["execution_seconds"])

    listing = run.site.write("sacct.txt", cluster.sacct(*(row["native_id"] for row in run.rows)))
    known = set(run.site.runs())
    run.site("import", listing, run.trace)
    assert set(run.site.runs()) == known
    times = ("pending_seconds", "execution_seconds", "node")
    after = by_attempt(jobs_of(run.site, place))
    assert {key: [job[c] for c in times] for key, job in after.items()} == {
        key: [job[c] for c in times] for key, job in by_attempt(before).items()
    }


@pytest.mark.parametrize("place", PLACES[1::2])
def test_rclones_figures_are_the_kernels(runs, place):
    run = runs(place)
    shown = run.site.show(place)
    # One for the launch, and on Slurm one for each job.
    assert len(run.daemons) == (1 + len(ATTEMPTS) if place.startswith("slurm") else 1)
    for column, kernels in zip(("read", "written"), zip(*run.daemons, strict=True), strict=True):
        # After its last reading a daemon only lists files and stops.
        assert shown[f"rclone_{column}_bytes"] == pytest.approx(sum(kernels), rel=0.05)
    data = run.site.folder / "data"
    assert shown["rclone_transferred_bytes"] >= sum(path.stat().st_size for path in data.rglob("*") if path.is_file())


def test_all_twelve_sections_have_data_in_prometheus(runs, tmp_path):
    site, *_ = (runs(place).site for place in PLACES)
    with site.serving() as exporter, prometheus(tmp_path, exporter, adjust=without_rules) as server:
        for dashboard, sections in SECTIONS.items():
            # Other panels have a row even when they find nothing, to say so.
            panels = [shown for shown in View(server, dashboard).panels() if shown.title.endswith("exact figures")]
            for section in sections:
                queries = [query for shown in panels if shown.row.startswith(section) for query in shown.queries]
                assert any(query.run(server.url) for query in queries), section
        for place in PLACES:
            reads = sum(int(row["rchar"]) for row in runs(place).rows if row["rchar"] != "-")
            assert server.query(f'sum(datapilot_job_read_bytes_total{{run="{place}"}})') == [({}, reads)]


def test_a_run_that_is_killed_and_resumed_counts_each_task_once(tmp_path, cluster, bare_outputs):
    site = with_data(tmp_path)
    site.environment = cluster.environment(site.environment)
    site.write("nextflow.config", QUICK_POLLS)
    # Options for the cluster are no part of a task's hash.
    hold = site.write("hold.config", "process { withName: MERGE { clusterOptions = '--hold' } }")
    command = ("--", "nextflow", "run", EXAMPLE / "main.nf", "-profile", "slurm")
    on_the_node = {"env": site.environment, "cwd": site.folder}

    def statuses():
        return Counter(job["status"] for job in jobs_of(site, "killed")) if "killed" in site.runs() else None

    with cluster.running(DATAPILOT, "run", "--run", "killed", *command, "-c", hold, **on_the_node) as wrapper:
        wait_for(lambda: statuses() == Counter(completed=5, failed=2, pending=1), "MERGE to wait", seconds=200)
        (nextflow,) = (process for process in wrapper.children() if process.name() == "java")
        nextflow.kill()
        wait_for(lambda: not wrapper.is_running(), "the end of the run")
    cluster.run(DATAPILOT, "run", "--run", "resumed", *command, "-resume", **on_the_node)

    assert digests(site.folder / "data/results") == bare_outputs
    killed, resumed = jobs_of(site, "killed"), jobs_of(site, "resumed")
    done = Counter(job["job"] for job in (*killed, *resumed) if job["status"] == "completed")
    assert done == {name: 1 for (name, _), status in ATTEMPTS.items() if status == "completed"}
    assert [job["job"] for job in killed if job["status"] == "lost"] == ["MERGE"]
    assert [(site.runs()[name]["status"], site.runs()[name]["compared"]) for name in ("killed", "resumed")] == [
        ("failed", False),
        ("succeeded", True),
    ]
    # The genome was an input of INDEX alone, which the second run passed over.
    assert site.runs()["resumed"]["input_bytes"] is None
    first = {job["job"]: job for job in killed if job["status"] == "completed"}
    cached = [job for job in resumed if job["status"] == "cached"]
    assert len(cached) == len({job["job"] for job in cached}) == 4
    for job in cached:
        same = ("node", "pending_seconds", "full_seconds", "read_bytes", "output_bytes")
        assert [job[column] for column in same] == [first[job["job"]][column] for column in same]
