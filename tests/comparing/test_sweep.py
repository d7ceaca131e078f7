"""datapilot sweep: its file, its order, and real trials here and on Slurm."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from datapilot.errors import DatapilotError, InputError
from datapilot.sweep.definition import read_definition
from tests.support.slurm import slurm_cluster
from tests.support.tools import DATAPILOT, PROJECT, tool, wait_for

GRID = "pipeline: p\ncommand: 'true'\ngrid:\n"


def dry_run(desk, text, *flags):
    return json.loads(desk("sweep", desk.site.write("s.yaml", text), "--dry-run", "--format", "json", *flags).stdout)


def jobs_of(desk, row):
    return json.loads(desk("export", "--level", "job", "--run", row["run"], "--format", "json").stdout)


def test_a_dry_run_shuffles_each_repeat_and_gives_every_point_labels_of_its_own(desk):
    for name in ("a.fq", "b.fq"):
        desk.site.write(name, "")
    text = GRID + "  inputs: [a.fq, b.fq]\n  cpus: [1, 64]\n  memory: [512M, 1.5 GB]\n  threads: [1, 2]\n"
    text += "  storage: {fast: /scratch, slow: /archive}\n  repeats: 2\n"
    rows = dry_run(desk, text, "--sbatch")
    points = [(row["pipeline"], row["compute"], row["storage"]) for row in rows]
    assert [row["repeat"] for row in rows] == [1] * 32 + [2] * 32
    assert len(set(points[:32])) == 32
    assert set(points[:32]) == set(points[32:])
    assert points[:32] not in (points[32:], sorted(points[:32]))
    assert ("p b.fq", "slurm cpus=64 memory=1536M threads=2", "slow") in points
    assert len({row["run"] for row in rows}) == 64
    assert dry_run(desk, text, "--sbatch") == rows
    assert dry_run(desk, text + "seed: 2\n", "--sbatch") != rows
    assert not (desk.site.folder / "s.state").exists()
    with pytest.raises(DatapilotError, match="asks for 9999 CPUs"):
        dry_run(desk, GRID + "  cpus: 9999\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("command: ls\n", "needs a pipeline"),
        ("pipeline: p\n", "needs either a command or steps"),
        ("pipeline: p\nsteps:\n  a:\n", "line 3: a '' is blank"),
        (GRID + "  cores: 2\n", "line 4: unknown name 'cores'"),
        (GRID + "  cpus:\n    - 1\n    - 0\n", "line 6: cpus '0' is not a count"),
        (GRID + "  cpus: 1,128\n", "line 4: cpus '1,128' is not a count"),
        (GRID + "  cpus: []\n", "line 4: cpus is empty"),
        (GRID + "  memory: 4096\n", "line 4: memory '4096' needs a unit"),
        (GRID + "  memory: [1G, 1024M]\n", "line 4: memory lists a value twice"),
        (GRID + "  inputs: [gone.fq]\n", "line 4: the input .*gone.fq does not exist"),
        (GRID + "  inputs: {small: s.yaml}\n", "line 4: samples must be a count"),
        (GRID + "  repeats: 5001\n  cpus: [1, 2]\n", "10,002 trials, and the limit is 10,000"),
        (GRID + "sbatch: [short]\n", "line 4: sbatch 'short' is not an option"),
    ],
)
def test_a_bad_file_is_refused_by_line(site, text, message):
    with pytest.raises(InputError, match=message):
        read_definition(str(site.write("s.yaml", text)))


def test_values_stay_text_and_a_failure_inside_a_pipe_is_retried(desk):
    site, awkward = desk.site, "it's $(touch pwned); [a].fq"
    site.write(awkward, "ACGT")
    steps = {
        "tell": 'echo "$SWEEP_INPUT|$(nproc)|$SWEEP_THREADS|$SWEEP_MEMORY_MB" >told; echo 12 >"$SWEEP_DIR/out"',
        "needy": "cat ready | cat",
    }
    grid = {"inputs": [awkward], "cpus": 1, "memory": "2G", "threads": 3, "storage": {"here": "."}, "repeats": 1}
    file = site.write("s.yaml", json.dumps({"pipeline": "p", "steps": steps, "grid": grid}))
    unlimited = {"OMP_NUM_THREADS": ""}
    failed = site("sweep", file, "--format", "json", check=False, env=unlimited)
    (row,) = json.loads(failed.stdout)
    assert (failed.returncode, row["status"], row["exit_code"]) == (1, "failed", 1)
    # A log file or CI is no terminal, and still gets the progress.
    assert f"[1/1] {row['run']} (p, {row['compute']} / here) failed; see {row['log']}" in failed.stderr
    assert "ready: No such file" in site.folder.joinpath(row["log"]).read_text()
    assert (site.folder / "told").read_text() == f"{site.folder / awkward}|1|3|2048\n"

    site.write("ready", "")
    retry, name = site("sweep", file, "--format", "json"), f"{row['run']}-2"
    assert (json.loads(retry.stdout)[0]["run"], f"[1/1] {name} (" in retry.stderr) == (name, True)
    first, second = json.loads(desk("runs", "list", "--format", "json").stdout)
    assert {run["status"]: run["run"] for run in (first, second)} == {"failed": row["run"], "succeeded": name}
    assert (second["compute"], second["input_bytes"], second["output_bytes"]) == (row["compute"], 4, 3)
    facts = {(j["step"], j["cpus"], j["memory_bytes"], j["threads"], j["input_bytes"]) for j in jobs_of(desk, second)}
    assert facts == {(step, 1, 2**31, 3, 4) for step in steps}
    assert not [*site.folder.glob("sweep-*"), *site.folder.glob("pwned")]

    assert [row["status"] for row in dry_run(desk, file.read_text())] == ["succeeded"]
    changed = file.read_text().replace("cat ready", "ls")
    with pytest.raises(DatapilotError, match="the commands have changed"):
        dry_run(desk, changed)
    assert [row["status"] for row in dry_run(desk, changed, "--restart")] == ["to run"]


def test_an_interrupted_sweep_carries_on_where_it_was(desk):
    site = desk.site
    command = "echo $SWEEP_REPEAT >>begun; if [ $SWEEP_REPEAT = 2 -a ! -e go ]; then touch go; sleep 200; fi"
    file = site.write("s.yaml", f"pipeline: p\ncommand: {command}\ngrid: {{repeats: 2}}\n")
    with site.start("sweep", file, stderr=subprocess.PIPE, text=True) as sweep:
        try:
            wait_for((site.folder / "go").exists, "the second trial")
            with pytest.raises(DatapilotError, match="already running"):
                desk("sweep", file)
        finally:
            sweep.send_signal(signal.SIGTERM)
        assert "Start the same sweep again" in sweep.stderr.read()
    assert sweep.returncode == 130
    assert "1 of 2 trials succeeded earlier" in site("sweep", file).stderr
    assert (site.folder / "begun").read_text().split() == ["1", "2", "2"]
    assert [(row["runs"], row["failed_runs"]) for row in desk.compare()] == [(2, 0)]
    listed = json.loads(desk("runs", "list", "--format", "json").stdout)
    assert [row["note"] for row in listed if row["excluded"]] == ["Its sweep was interrupted."]


def test_on_slurm_a_second_start_takes_over_the_jobs_of_the_first(desk):
    site = desk.site
    command = "echo $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_NODE >>begun; until [ -e go ]; do sleep 0.1; done"
    text = f"pipeline: p\ncommand: {command}\nsbatch: [--comment 'a b']\n"
    file = site.write("s.yaml", text + "grid: {cpus: [3, 5], memory: 700M, repeats: 1}\n")
    with slurm_cluster() as cluster:
        sweep = (DATAPILOT, "sweep", file, "--sbatch")
        pid_noting = ("sh", "-c", 'echo $$ >pid; exec "$@"', "sh")
        environment = cluster.environment(site.environment)
        with subprocess.Popen(cluster.command(*pid_noting, *sweep, cwd=site.folder), env=environment) as first:
            wait_for((site.folder / "begun").exists, "the first job", seconds=150)
            assert cluster.run("squeue", "--noheader", "--format=%k") == "a b\n"
            cluster.run("sh", "-c", f"kill {int((site.folder / 'pid').read_text())}")
        assert first.returncode == 130
        arguments = cluster.command(*sweep, "--parallel=2", "--format=json", cwd=site.folder)
        with subprocess.Popen(arguments, env=environment, stdout=subprocess.PIPE) as second:
            try:
                wait_for(lambda: (site.folder / "begun").read_text().count("\n") > 1, "the second job", seconds=150)
            finally:
                site.write("go", "")
            rows = json.load(second.stdout)
        assert second.returncode == 0

        site.write("s.yaml", text.replace("--comment 'a b'", "--partition=none"))
        refused = subprocess.run(cluster.command(*sweep), env=environment, capture_output=True, text=True, check=False)
        assert (refused.returncode, "invalid partition" in refused.stderr.lower()) == (1, True)
    assert sorted((site.folder / "begun").read_text().splitlines()) == ["3 700", "5 700"]
    for row in rows:
        (job,) = jobs_of(desk, row)
        assert (job["status"], job["cpus"], job["memory_bytes"]) == ("completed", row["cpus"], 700 * 2**20)
        assert job["pending_seconds"] is not None


def test_the_example_aligns_reads_with_real_bwa_and_samtools(desk):
    site, samtools = desk.site, tool("samtools")
    tool("bwa")
    folder = site.folder / "example"
    shutil.copytree(PROJECT / "examples/sweep", folder, ignore=shutil.ignore_patterns("data", "*.state"))
    subprocess.run([sys.executable, folder / "make_reads.py", "300"], check=True)
    assert list(read_definition(str(folder / "bwa-picard.yaml")).steps)[1:3] == ["SortSam", "MarkDuplicates"]
    smaller = re.sub(r"    (1: .*|ram: .*)\n", "", (folder / "bwa.yaml").read_text()).replace(
        "repeats: 3", "repeats: 1"
    )
    (folder / "bwa.yaml").write_text(smaller.replace("cpus: [2]", f"cpus: [{min(len(os.sched_getaffinity(0)), 2)}]"))
    site("sweep", folder / "bwa.yaml", "--keep-files")
    count = [samtools, "view", "--count", "--require-flags=PROPER_PAIR"]
    assert [int(subprocess.check_output([*count, bam])) for bam in folder.glob("data/*/sorted.bam")] == [1200, 1200]
    assert sorted((row["samples"], row["compute"][-9:]) for row in desk.compare()) == [
        ("2", "threads=1"),
        ("2", "threads=2"),
    ]
