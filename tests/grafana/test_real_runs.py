"""Six published nf-core/rnaseq runs, from their traces to the dashboards' panels."""

import csv

import pytest

from tests.grafana.campaign import FOLD_ALL, mean_and_error
from tests.grafana.conftest import without_rules
from tests.grafana.viewer import View
from tests.support.site import Site, prometheus
from tests.support.tools import CORPUS, needs_corpus

pytestmark = needs_corpus
TRACES = CORPUS / "nextflow/sets/rnaseq-storage"


def seconds_of_work(trace):
    return sum(int(row["realtime"]) for row in csv.DictReader(trace.read_text().splitlines())) / 1000


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("rnaseq"))
    rows = [
        f"{trace},{trace.stem},rnaseq,k8s,{trace.stem.partition('-')[0]},39" for trace in sorted(TRACES.glob("*.csv"))
    ]
    site(
        "import",
        "--manifest",
        site.write("runs.csv", "\n".join(["path,run,pipeline,compute,storage,samples", *rows, ""])),
    )
    return site


def with_time_for_a_large_scrape(config):
    without_rules(config)
    config["global"]["scrape_interval"] = "8s"


@pytest.mark.parametrize(("flags", "job_series"), [(("--series-budget", "200000"), 6 * 1269), (FOLD_ALL, 6 * 2)])
def test_the_dashboards_give_the_published_figures(imported, tmp_path, transform, flags, job_series):
    with (
        imported.serving(*flags) as exporter,
        prometheus(tmp_path, exporter, adjust=with_time_for_a_large_scrape) as server,
    ):
        assert server.query("count(datapilot_job_work_seconds)") == [({}, job_series)]
        main = View(server, "main", transform=transform)
        rows = main.rows("Work: exact figures")
        assert {row["Storage"]: (row["Mean"], row["Standard error"], row["Runs (n)"]) for row in rows} == {
            "ceph": pytest.approx((406_000.6, 5_528.35, 3), abs=0.05),
            "nfs": (pytest.approx(1_504_804, abs=0.5), pytest.approx(40_245.9, abs=0.05), 3),
        }
        for row, storage in zip(rows, ("ceph", "nfs"), strict=True):
            sums = [seconds_of_work(trace) for trace in TRACES.glob(f"{storage}-*.csv")]
            assert (row["Mean"], row["Standard error"]) == pytest.approx(mean_and_error(sums), rel=1e-9)
        bars = main.find("Work + SE: rnaseq, 39 samples")
        assert main.rows_of(bars)[-1]["k8s / nfs"] == pytest.approx(418, abs=0.01)
        assert set(main.settings(bars, "unit").values()) == {"suffix: h"}
        assert main.settings(main.find("Work: exact figures"), "unit")["Mean"] == "dthms"
        for run, minutes, hours in (("ceph-3", 181.128, 230.000), ("nfs-1", 413.006, 247.680)):
            summary = View(server, "run", run=run).series(run)
            assert (summary["Wall time"] / 60, summary["CPU"] / 3600) == pytest.approx((minutes, hours), abs=0.0005)
        assert View(server, "additional").values["step"] == "STAR_ALIGN_IGENOMES"
