"""The examples' pipeline gives the same figures on Slurm, Snakemake and cwltool."""

import shutil

import pytest

from tests.support.slurm import slurm_cluster
from tests.support.tools import PROJECT

NUMBERS_BYTES = sum(len(f"{number}\n") for number in range(1, 1_000_001))
BATCH_SCRIPT = """
for sample in a b; do
    datapilot job --step generate -- seq 1000000 > $sample.txt
    datapilot job --step pack -- gzip -1 < $sample.txt > $sample.txt.gz
done
datapilot job --step checksum -- cksum a.txt.gz b.txt.gz > listing.txt
"""
ENGINES = ("slurm", "snakemake", "cwltool")


def test_three_engines_stand_side_by_side_with_the_same_io(site):
    site.environment |= {"DATAPILOT_PIPELINE": "numbers", "DATAPILOT_STORAGE": "local", "DATAPILOT_SAMPLES": "2"}
    with slurm_cluster() as cluster:
        environment = site.environment | {"DATAPILOT_COMPUTE": "slurm"}
        job = cluster.submit(BATCH_SCRIPT, env=environment, cwd=site.folder)
        shutil.copy(PROJECT / "examples/snakemake/Snakefile", site.folder)
        site("snakemake", "--compute", "snakemake", "--", "--cores=2")
        site("cwl", "--compute", "cwltool", "--", PROJECT / "examples/cwl/workflow.cwl")
        cluster.wait(job)

    scrape = site.metrics()
    compared = scrape.where("datapilot_run_info", pipeline="numbers", storage="local", samples="2", compared="true")
    assert sorted(run.labels["compute"] for run in compared) == sorted(ENGINES)
    # Each sample's numbers and their packed form are written once and read once.
    moved = 2 * (NUMBERS_BYTES + (site.folder / "a.txt.gz").stat().st_size)
    for metric in ("datapilot_job_read_bytes_total", "datapilot_job_written_bytes_total"):
        totals = []
        for engine in ENGINES:
            series = scrape.where(metric, compute=engine)
            assert sorted(s.labels["step"] for s in series) == ["checksum", "generate", "generate", "pack", "pack"]
            totals.append(sum(sample.value for sample in series))
        assert max(totals) <= 1.05 * min(totals)
        assert totals == pytest.approx([moved] * 3, rel=0.05)
