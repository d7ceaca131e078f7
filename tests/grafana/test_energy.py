"""GPUs and energy appear on the dashboard of a run that has them, and on no other."""

from datapilot.model.records import Job, Labels, Report
from tests.grafana.conftest import without_rules
from tests.grafana.viewer import View
from tests.support.site import prometheus

GIB = 2**30


def hidden(view, title):
    return {name for name, is_hidden in view.settings(view.find(title), "custom.hideFrom.viz").items() if is_hidden}


def test_only_a_run_with_gpus_or_energy_shows_them(site, transform):
    plain = {"work_seconds": 3600, "cpu_seconds": 7200, "peak_resident_memory_bytes": 8 * GIB}
    on_gpu = plain | {"gpu_seconds": 1800, "peak_gpu_memory_bytes": GIB, "energy_joules": 180 * 3600}
    runs = {"gpu": on_gpu, "cpu": plain}
    site.spool([Report(Labels(run, compute=run), Job("1", "fit", "fit", "completed", runs[run])) for run in runs])
    factors = "watts_per_core: 10, watts_per_gb: 0.5, watts_per_gpu: 300, pue: 2, grams_per_kwh: 500"
    site.write("datapilot.yaml", f"energy: {{gpu: {{{factors}}}}}")
    site.runs()
    with site.serving() as exporter, prometheus(site.folder / "prometheus", exporter, adjust=without_rules) as server:
        gpu, cpu = (View(server, "run", transform=transform, run=run) for run in runs)
        columns = ("Measured energy", "Estimated energy", "Estimated CO2e")
        assert [[row.get(column) for column in columns] for row in gpu.rows("Labels and jobs")] == [[180, 348, 174]]
        assert [row["GPU time"] for row in gpu.rows("Jobs")] == [1800]
        for title, optional in (("Labels and jobs", set(columns)), ("Jobs", {"GPU time", "Peak GPU memory"})):
            assert (hidden(gpu, title), hidden(cpu, title)) == (set(), optional)
