"""`datapilot cwl` on real cwltool, and `import` of the provenance of the same launch."""

import json
import os
import shutil
from pathlib import Path

import psutil
import pytest
import yaml

from tests.engines.support import IMAGE, MIB, in_both_orders, jobs_of
from tests.support.site import Site


def tool(command, inputs=None, **more):
    return {"class": "CommandLineTool", "baseCommand": command, "inputs": inputs or {}, "outputs": {}} | more


def step(run, given=None, **more):
    return {"run": run, "in": given or {}, "out": list(run["outputs"])} | more


COPY = tool(
    ["dd", "status=none"],
    {"file": "stdin", "folder": "Directory"},
    outputs={"copy": "stdout"},
    requirements={"ResourceRequirement": {"coresMin": 1, "ramMin": 300}},
)
INNER = {
    "class": "Workflow",
    "inputs": {},
    "outputs": {"seen": {"type": "File", "outputSource": "look/seen"}},
    "steps": {
        "look": step(
            tool(
                "env",
                outputs={"seen": "stdout"},
                stdout="seen",
                requirements={"EnvVarRequirement": {"envDef": {"PYTHONHOME": "/nowhere"}}},
            )
        )
    },
}
WORKFLOW = {
    "cwlVersion": "v1.2",
    "class": "Workflow",
    "requirements": {"ScatterFeatureRequirement": {}, "SubworkflowFeatureRequirement": {}},
    "inputs": {"files": "File[]", "folder": "Directory"},
    "outputs": {"seen": {"type": "File", "outputSource": "inner/seen"}},
    "steps": {
        "copy": step(COPY, {"file": "files", "folder": "folder"}, scatter="file"),
        "inner": step(INNER),
        "tolerant_1": step(tool("false", successCodes=[1])),
        "broken": step(tool(["sh", "-c", "exit 3"], {"after": "File[]"}), {"after": "copy/copy"}),
    },
}
INPUTS = {
    "files": [{"class": "File", "path": name} for name in ("one", "two")],
    "folder": {"class": "Directory", "path": "folder"},
}
OUTCOMES = {
    "copy": ("copy", "completed"),
    "copy_2": ("copy", "completed"),
    "look": ("look", "completed"),
    "tolerant_1": ("tolerant_1", "completed"),
    "broken": ("broken", "failed"),
}


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("cwl"))
    for name, size in (("one", 2 * MIB), ("two", 4 * MIB), ("folder/a", 100), ("folder/deep/b", 11)):
        site.write(name, bytes(size))
    site.write("workflow.cwl", json.dumps(WORKFLOW))
    site.write("inputs.yml", yaml.safe_dump(INPUTS))
    arguments = ("--on-error=continue", "--provenance=provenance", "workflow.cwl", "inputs.yml")
    site.result = site("cwl", "--run", "r", "--", *arguments, check=False)
    return site


def test_steps_have_cwltools_outcomes_and_their_own_figures(launched):
    assert launched.result.returncode == 1
    jobs = {job.name: job for job in jobs_of(launched, "r")}
    assert {name: (job.step, job.status) for name, job in jobs.items()} == OUTCOMES
    assert (jobs["tolerant_1"].exit_code, jobs["broken"].exit_code) == (1, 3)
    for name, size in (("copy", 2 * MIB), ("copy_2", 4 * MIB)):
        exact = {"written_bytes": size, "input_bytes": size + 111, "cpus": 1, "memory_bytes": 300 * MIB}
        assert exact.items() <= jobs[name].measures.items()
    assert "memory_bytes" not in jobs["look"].measures


def test_the_host_is_described_and_no_instance_type_is_guessed(launched):
    details = jobs_of(launched, "r")[0].details
    assert details.keys() == {"cpu_model", "host_cores", "host_memory_bytes"}
    assert (details["host_cores"], details["host_memory_bytes"]) == (psutil.cpu_count(), psutil.virtual_memory().total)
    assert details["cpu_model"].split()[-1].rpartition(":")[2] in Path("/proc/cpuinfo").read_text()


def test_a_step_has_only_the_environment_that_cwl_gives_it(launched):
    seen = Path(json.loads(launched.result.stdout)["seen"]["path"]).read_text()
    assert {line.partition("=")[0] for line in seen.splitlines()} == {"HOME", "PATH", "TMPDIR", "PYTHONHOME"}


def test_the_provenance_folder_tells_the_same_story(launched, site):
    folder = launched.folder / "provenance"
    site("import", folder)
    assert "unchanged" in site("import", folder / "metadata/provenance/primary.cwlprov.json").stdout
    assert site.runs()["provenance"]["status"] == "failed"
    measured = {job.name: job for job in jobs_of(launched, "r")}
    imported = jobs_of(site, "provenance")
    assert {job.name: (job.step, job.status) for job in imported} == OUTCOMES
    for job in imported:
        assert job.measures["input_bytes"] == measured[job.name].measures["input_bytes"]
        assert job.started_at <= measured[job.name].started_at < measured[job.name].ended_at <= job.ended_at
        assert "cpu_seconds" not in job.measures


@pytest.mark.parametrize("has_steps", [True, False])
def test_importing_the_provenance_of_a_measured_launch_adds_nothing(site, tmp_path, has_steps):
    writer = tool(["head", "-c", str(MIB), "/dev/zero"], stdout="out")
    flow = {"class": "Workflow", "inputs": {}, "outputs": {}, "steps": {"a": step(writer), "b": step(writer)}}
    site.write("main.cwl", json.dumps((flow if has_steps else writer) | {"cwlVersion": "v1.2"}))
    site("cwl", "--run", "r", "--", "--provenance=provenance", "main.cwl")
    for ledger in in_both_orders(site, tmp_path, site.folder / "provenance"):
        assert list(ledger.runs()) == ["r"]
        assert [job.measures["written_bytes"] for job in jobs_of(ledger, "r")] == [MIB] * (1 + has_steps)


def test_provenance_that_lacks_a_part(launched, bench):
    folder = shutil.copytree(launched.folder / "provenance", bench.folder / "provenance")
    shutil.rmtree(folder / "data")
    shutil.rmtree(folder / "metadata/logs")
    assert "outcomes are unknown" in bench("import", folder).stderr
    assert {job["input_bytes"] for job in bench.jobs() if job["step"] == "copy"} == {None}
    os.unlink(next(folder.glob("metadata/provenance/workflow*.json")))
    assert "which is not beside it" in bench("import", folder, status=1).stderr


def test_a_step_in_podman_is_measured_from_its_container(site, podman):
    requirements = {"DockerRequirement": {"dockerImageId": IMAGE}}
    site.write("burn.cwl", json.dumps(tool(["/workload", "0.5", "100"], cwlVersion="v1.2", requirements=requirements)))
    arguments = ("--", "--podman", "--disable-pull", "--cachedir=cache", "burn.cwl")
    site("cwl", "--run", "r", "--instance-type", "c5.xlarge", *arguments, env=podman)
    (job,) = jobs_of(site, "r")
    assert (job.step, job.details["image"], job.details["instance_type"]) == ("burn.cwl", IMAGE, "c5.xlarge")
    assert 0.5 <= job.measures["cpu_seconds"] < 1.5
    assert job.measures["peak_resident_memory_bytes"] == pytest.approx(100 * MIB, rel=0.05)
    assert job.measures["network_sent_bytes"] == 0

    site("cwl", "--run", "again", *arguments, env=podman)
    assert [(job.step, job.status) for job in jobs_of(site, "again")] == [("burn.cwl", "cached")]
