"""A task's sizes, however Nextflow stages its files and submits it."""

import os

from tests.nextflow.support import jobs_of, nextflow_site
from tests.support.slurm import slurm_cluster
from tests.support.tools import DATAPILOT

WAYS = {
    "LINKED": "",
    "RELATIVE": "stageInMode 'rellink'",
    "COPIED": "stageInMode 'copy'",
    "SCRATCH": "scratch true",
    "ARRAY": "executor 'slurm'; array 2; clusterOptions '--export=NONE'",
    "MOVED": "publishDir 'moved', mode: 'move'",
}
WHERE_THE_ENVIRONMENT_IS_LOST = """process.beforeScript = "${System.getenv('DATAPILOT_HOOK') ?: 'true'}; true" """
"""As docs/guides/nextflow.md advises."""
PROCESS = """
process {name} {{
    {directives}
    input:
    val copy
    path 'sub folder/it=*'
    path folder

    output:
    path 'made'

    script: "mkdir made; head -c 30 /dev/zero > made/a; echo 1234 > .hidden; ln -s $folder link"
}}
"""


def test_inputs_and_outputs_are_sized_alike_in_every_mode(tmp_path):
    site = nextflow_site(tmp_path)
    for name, size in (("in put's.txt", 1000), ("index/a", 200), ("index/deep/b", 7000)):
        site.write(name, "x" * size)
    calls = "".join(f"{name}(copies, file(\"in put's.txt\"), file('index'))\n" for name in WAYS)
    processes = "".join(PROCESS.format(name=name, directives=directives) for name, directives in WAYS.items())
    site.write("main.nf", f"{processes}\nworkflow {{\ncopies = Channel.of(1, 2)\n{calls}}}")
    site.write("nextflow.config", "executor.pollInterval = '1 s'\n" + WHERE_THE_ENVIRONMENT_IS_LOST)
    with slurm_cluster() as cluster:
        command = (DATAPILOT, "run", "--run", "r", "--", "nextflow", "run", "main.nf")
        cluster.run(*command, env=site.environment, cwd=site.folder)

    jobs = jobs_of(site, "r")
    assert [job["input_bytes"] for job in jobs] == [8200] * 2 * len(WAYS)
    assert {job["output_bytes"] for job in jobs if job["step"] != "MOVED"} == {35}
    # A file that has gone is no file of size 0.
    assert {job["output_bytes"] for job in jobs if job["step"] == "MOVED"} <= {35, None}
    assert {job["step"]: job["node"] for job in jobs} == dict.fromkeys(WAYS, os.uname().nodename) | {"ARRAY": "n1"}
    assert site.runs()["r"]["input_bytes"] == 8200
