import pytest

from datapilot.analysis.consistency import findings
from datapilot.store.summary import summaries
from tests.report.examples import MIB, START, daemon, job, run
from tests.report.reading import database


def found(site, check, *runs):
    site.spool([report for reports in runs for report in reports])
    with database(site) as db:
        return {f.run.labels.run: f.detail for f in findings(summaries(db)) if f.check == check}


def working(name, seconds, **labels):
    return run(name, job("a", at=None, work_seconds=seconds), **labels)


@pytest.mark.parametrize(
    ("seconds", "outliers"),
    [
        pytest.param([50, 51, 100], {"2": "Work 100.0 s, median 51.0 s"}, id="one of three"),
        pytest.param([50, 52, 48, 51, 10], {"4": "Work 10.0 s, median 50.0 s"}, id="too fast"),
        pytest.param([50, 50, 50, 50, 55], {}, id="slightly off a steady group"),
        pytest.param([20, 40, 60, 80, 100], {}, id="a wide group"),
        pytest.param([50, 500], {}, id="either of two could be the odd one"),
        pytest.param([0.01, 0.01, 0.5], {}, id="too brief to matter"),
    ],
)
def test_outliers(site, seconds, outliers):
    assert found(site, "outlier", *(working(str(n), value) for n, value in enumerate(seconds))) == outliers


def test_other_providers_and_failed_runs_are_no_outliers(site):
    steady = [working(f"steady-{n}", 50) for n in range(3)]
    odd = [working("elsewhere", 500, storage="blob"), working("failed", 5, status="failed")]
    assert found(site, "outlier", *steady, *odd) == {}


def test_a_run_cut_short_stands_out_even_as_its_providers_only_run(site):
    def of(name, count, **labels):
        return run(name, *(job(f"job-{n}") for n in range(count)), **labels)

    retried = run("retried", job("a", "failed"), job("a", attempt=2, at=START + 9), job("b"), job("c", "cached"))
    runs = (retried, of("cut", 2, storage="blob"), of("smaller input", 1, samples="2"))
    assert found(site, "fewer_jobs", *runs) == {"cut": "2 jobs, usually 3"}


def test_one_run_with_extra_jobs_does_not_make_the_rest_short(site):
    runs = (run("a", job("x")), run("b", job("x")), run("extra", job("x"), job("y")))
    assert found(site, "fewer_jobs", *runs) == {}


def test_disk_counters_are_near_zero_only_where_known_and_there_was_io(site):
    runs = (
        run("gpfs", job("a", written_bytes=900 * MIB, disk_written_bytes=4096)),
        run("disk", job("a", written_bytes=900 * MIB, disk_written_bytes=800 * MIB)),
        run("unmeasured", job("a", written_bytes=900 * MIB)),
        run("idle", job("a", written_bytes=100, disk_written_bytes=0)),
        run("mount", job("a"), daemon(1, read_bytes=64 * MIB, disk_read_bytes=0)),
    )
    assert found(site, "disk_near_zero", *runs) == {"gpfs": "4.0 KiB of 900.0 MiB written"}
    assert found(site, "rclone_disk_near_zero", *runs) == {"mount": "0 B of 64.0 MiB read"}
