"""Many writers, full and read-only disks, wrong clocks, and a Prometheus that lost its data."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import requests

from datapilot.model.records import Job, Labels, Report, Run
from datapilot.wire import codec
from tests.support.site import Samples, prometheus
from tests.support.tools import DATAPILOT, free_port, require, running, wait_for


def job(number, run="r", **fields):
    return Report(
        Labels(run), Job(str(number), f"j{number}", "S", "completed", {"read_bytes": number})._replace(**fields)
    )


def push(url, reports):
    return requests.post(f"{url}/api/v1/records", codec.encode(reports), timeout=120)


def test_64_writers_at_once(site):
    def write(writer):
        for number in range(writer * 10, writer * 10 + 10):
            # Each record goes both ways, and also by way of the next writer.
            site.spool([job(number)])
            assert push(exporter.url, [job(number), job((number + 10) % 640)]).ok
        if writer % 16 == 0:
            site("job", "--run", "wrapped", "--", "true")
            site.runs()

    with site.serving() as exporter, ThreadPoolExecutor(64) as pool:
        list(pool.map(write, range(64)))
    runs = site.runs()
    assert (runs["r"]["jobs"], runs["r"]["read_bytes"], runs["wrapped"]["jobs"]) == (640, sum(range(640)), 4)
    assert list(site.spool_dir.iterdir()) == []


@contextmanager
def serving_with_mounts(site, script, *flags):
    """An exporter in a mount namespace. Yields its URL, and a way to run a shell script in there."""
    require(subprocess.run(["unshare", "-rm", "true"], check=False).returncode == 0, "mount namespaces")
    address = f"127.0.0.1:{free_port()}"
    command = ["unshare", "-rm", "sh", "-ec", f'{script}; exec "$@"', "sh", DATAPILOT, "serve", *flags]
    with running([*command, "--web.listen-address", address], site.folder / "log", env=site.environment) as process:
        wait_for(lambda: requests.get(f"http://{address}/-/ready", timeout=30).ok, "the exporter")
        enter = ["nsenter", f"--target={process.pid}", "--user", "--mount", "--preserve-credentials", "sh", "-c"]
        yield f"http://{address}", lambda inner: subprocess.run([*enter, inner], capture_output=True, check=False)


def read_bytes(url):
    return sum(Samples.parse(requests.get(f"{url}/metrics", timeout=60).text).values("datapilot_job_read_bytes_total"))


def test_a_full_disk_acknowledges_nothing_and_loses_nothing(site):
    site.data_dir.mkdir()
    site.spool_dir = site.folder / "spool"
    mount = f"mount -t tmpfs -o size=8m none {site.data_dir}"
    with serving_with_mounts(site, mount, "--spool-dir", site.spool_dir) as (url, inside):
        assert push(url, [job(1)]).ok
        assert read_bytes(url) == 1
        inside(f"cat /dev/zero > {site.data_dir}/filler")
        site.spool(map(job, range(1000, 2000)))
        refused = push(url, map(job, range(2000, 3000)))
        assert (refused.status_code, "full" in refused.text) == (503, True)
        wait_for(lambda: "full" in requests.get(f"{url}/-/ready", timeout=30).text)
        assert len(list(site.spool_dir.glob("*.jsonl"))) == 1
        assert read_bytes(url) == 1, "what is already stored is still served"

        inside(f"rm {site.data_dir}/filler")
        assert push(url, map(job, range(2000, 3000))).ok
        wait_for(lambda: read_bytes(url) == 1 + sum(range(1000, 3000)))


@pytest.mark.parametrize("is_served", [True, False])
def test_a_ledger_on_a_full_disk_is_still_read_and_backed_up(site, is_served):
    served = site.folder / "served"
    full = served if is_served else site.folder / "idle"
    for folder in {served, full}:
        folder.mkdir()
    mount = f"mount -t tmpfs -o size=8m none {full}"
    with serving_with_mounts(site, mount, "--data-dir", served, "--spool-dir", site.folder / "unused") as (url, inside):
        command = (
            f"{DATAPILOT} {{}} --data-dir {full} --spool-dir {site.folder / 'unused' if is_served else site.spool_dir}"
        )
        if is_served:
            # Stored, and not yet added to its run's totals.
            assert push(url, [job(1)]).ok
        else:
            site.spool([job(1)])
            assert inside(command.format("runs list")).returncode == 0
        inside(f"cat /dev/zero > {full}/filler")
        site.spool([job(2)])
        assert requests.get(f"{url}/metrics", timeout=60).ok
        for arguments in ("metrics", "runs list", f"ledger backup {site.folder}/backup.sqlite"):
            result = inside(command.format(arguments))
            assert result.returncode == 0, result.stderr
    site("ledger", "restore", "backup.sqlite", "--data-dir", "restored")
    assert "succeeded" in site("runs", "show", "r", "--data-dir", "restored").stdout


def test_a_read_only_spool_is_taken_in_once(site):
    site.spool(map(job, range(100)))
    (site.spool_dir / "junk.jsonl").write_text("junk")
    with serving_with_mounts(site, f"mount --bind -o ro {site.spool_dir} {site.spool_dir}") as (url, _):
        assert [read_bytes(url) for _ in range(3)] == [sum(range(100))] * 3
        assert Samples.parse(requests.get(f"{url}/metrics", timeout=60).text).one("datapilot_exporter_spool_files") == 2
    assert (site.folder / "log").read_text().count("cannot remove stored files") == 1


@pytest.mark.parametrize("skew", [-3600, 3600])
def test_a_nodes_wrong_clock_changes_no_total_and_hides_no_failure(site, skew):
    now = time.time()
    there = {"started_at": now + skew - 10, "measures": {"work_seconds": 10}}
    site.spool(
        [
            Report(Labels("r"), Run("failed", now - 30, now)),
            job(1, status="failed", ended_at=now + skew, **there),
            job(2, ended_at=now + skew, **there),
            job(3, "live", status="running", **there)._replace(process="elsewhere/1/1", lost_after=120),
        ]
    )
    scrape = site.metrics()
    assert sum(scrape.values("datapilot_job_work_seconds", run="r")) == 20
    assert scrape.one("datapilot_run_wall_seconds", run="r") == 30
    assert now - 1 <= scrape.one("datapilot_job_failure_timestamp_seconds") <= time.time()
    assert scrape.one("datapilot_job_info", run="live", status="running") == 1


def test_a_wiped_prometheus_is_whole_after_one_scrape(site):
    site.spool(job(number, f"run{number % 4}") for number in range(40))
    expected = {f"run{run}": sum(range(run, 40, 4)) for run in range(4)}
    with site.serving("--series-budget", "25") as exporter:
        for life in ("first", "after-the-wipe"):
            with prometheus(site.folder / life, exporter) as server:
                history = requests.get(f"{server.url}/api/v1/query", {"query": "up[5m]"}, timeout=60).json()
                first_scrape = next(at for at, up in history["data"]["result"][0]["values"] if up == "1")
                answer = server.query("sum by (run) (datapilot_job_read_bytes_total)", time=first_scrape + 0.001)
                assert {labels["run"]: value for labels, value in answer} == expected
