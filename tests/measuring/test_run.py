"""`datapilot run` without mounts: labels, outcome, file sizes, and Nextflow's trace and hooks."""

import os
import re
import subprocess

import pytest

from datapilot.probe.files import FileCounter
from tests.support.tools import wait_for

HEADER = "task_id\thash\tname\tstatus\tsubmit\tduration\trealtime\n"


def row(task, status="COMPLETED", task_id=None):
    return f"{task_id or task}\tab/00000{task}\tALIGN ({task})\t{status}\t170000000000{task}\t{task}500\t{task}000\n"


def test_jobs_inherit_the_run_from_any_folder(site):
    del site.environment["DATAPILOT_DATA_DIR"]
    site.write("datapilot.yaml", "data_dir: data\ncompute: hpc\n")
    script = "sleep 0.3; cd /; datapilot job --step A -- true; datapilot job --step B -- true"
    result = site("run", "--pipeline", "rna seq", "--samples", "8", "--", "sh", "-ec", script)

    ((name, run),) = site.runs().items()
    assert re.fullmatch(r"rna seq-\d{8}-\d{6}", name)
    assert f"run {name} succeeded" in result.stderr
    assert [run[key] for key in ("compute", "samples", "status", "jobs")] == ["hpc", "8", "succeeded", 2]
    assert run["wall_seconds"] > 0.3 + run["work_seconds"]


def test_the_command_decides_the_outcome(site):
    site("run", "--run", "tolerant", "--", "sh", "-c", "datapilot job -- false; true")
    site("run", "--run", "strict", "--", "sh", "-c", "datapilot job -- true; exit 3", check=False)
    assert {n: (r["status"], r["compared"]) for n, r in site.runs().items()} == {
        "tolerant": ("succeeded", True),
        "strict": ("failed", False),
    }


def test_two_runs_of_one_name_stay_apart(site):
    for _ in range(2):
        site("run", "--run", "nightly", "--", "datapilot", "job", "--", "true")
    assert {name: run["jobs"] for name, run in site.runs().items()} == {"nightly": 1, "nightly-2": 1}


def test_a_run_neither_adopts_earlier_jobs_of_its_name_nor_takes_a_jobs_labels(site):
    site("job", "--run", "r", "--", "true")
    result = site("run", "--run", "r", "--storage", "s3", "--", "datapilot", "job", "--storage", "nfs", "--", "true")
    assert "--storage nfs is ignored" in result.stderr
    assert {name: (run["jobs"], run["storage"]) for name, run in site.runs().items()} == {
        "r": (1, "unknown"),
        "r-2": (1, "s3"),
    }


def test_a_job_that_knows_only_the_name_joins_the_run(site):
    site("run", "--run", "r", "--", "env", "-u", "DATAPILOT_RUN_ID", "datapilot", "job", "--run", "r", "--", "true")
    assert {name: run["jobs"] for name, run in site.runs().items()} == {"r": 1}


def test_each_file_counts_once_in_the_first_role_that_has_it(site):
    site.write("data-in/a.fq", "x" * 1000)
    site.write("data-in/b.fq", "x" * 2000)
    site.write("reference.fa", "x" * 50_000)
    script = """
        mkdir -p work/1 work/2 results
        ln -s "$PWD/data-in/a.fq" "$PWD/reference.fa" work/1; ln data-in/b.fq work/2/b.fq
        head -c 30 /dev/zero > work/1/scratch; ln work/1/scratch work/2/scratch; ln -s .. work/1/loop
        head -c 400 /dev/zero > work/1/linked.bam; ln -s ../work/1/linked.bam results/linked.bam
        head -c 500 /dev/zero > work/2/hard.bam; ln work/2/hard.bam results/hard.bam; ln -s . results/loop
        head -c 6 /dev/zero > work/2/copied.txt; cp work/2/copied.txt results
    """
    paths = ("--inputs", "data-in/*.fq", "--inputs", "data-in", "--intermediates", "work", "--outputs", "results")
    site("run", "--run", "r", *paths, "--", "sh", "-ec", script)
    scrape = site.metrics()
    sizes = {s.labels["role"]: s.value for s in scrape.where("datapilot_run_file_size_bytes")}
    counts = {s.labels["role"]: s.value for s in scrape.where("datapilot_run_files")}
    assert sizes == {"input": 3000, "output": 906, "intermediate": 36}
    assert counts == {"input": 2, "output": 3, "intermediate": 2}
    assert site.runs()["r"]["caveats"] == "nothing_measured"


def test_one_roles_folder_may_lie_inside_anothers(tmp_path):
    for name, size in (("sheet.csv", 1), ("work/part", 20), ("work/results/table", 300)):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"x" * size)
    patterns = {"input": tmp_path, "intermediate": tmp_path / "work", "output": tmp_path / "work/results"}
    found = FileCounter({role: [str(path)] for role, path in patterns.items()}).measure()
    assert {f.role: f.size_bytes for f in found} == {"input": 1, "intermediate": 20, "output": 300}


def test_a_missing_folder_has_no_size_and_deleted_inputs_keep_theirs(site):
    site.write("in/a", "x" * 70)
    result = site("run", "--run", "r", "--inputs", "in", "--outputs", "typo", "--", "sh", "-c", "sleep 1; rm -r in")
    run = site.runs()["r"]
    assert [run[key] for key in ("input_bytes", "output_bytes", "intermediate_bytes")] == [70, None, None]
    assert run["caveats"] == "sizes_incomplete nothing_measured"
    assert "nothing at typo" in result.stderr


def test_a_trace_is_followed_as_it_grows_and_a_later_import_adds_nothing(site):
    process = site.start("run", "--run", "r", "--", "sh", "-c", 'cat > "$DATAPILOT_TRACE"', stdin=-1, bufsize=0)
    process.stdin.write((HEADER + row(1) + row(2)[:-3]).encode())
    wait_for(lambda: site.runs().get("r", {}).get("jobs"))
    assert [site.runs()["r"][key] for key in ("status", "jobs", "work_seconds")] == ["running", 1, 1]
    process.communicate((row(2)[-3:] + row(3)).encode())

    before = site.runs()
    assert [before["r"][key] for key in ("status", "jobs", "work_seconds")] == ["succeeded", 3, 6]
    site("import", *site.folder.glob("trace-r-*.txt"))
    assert site.runs() == before


def test_an_earlier_runs_trace_is_not_this_runs(site):
    site.write("trace.txt", HEADER + row(1))
    result = site("run", "--run", "r", "--trace", "trace.txt", "--", "true")
    assert site.runs()["r"]["jobs"] == 0
    assert "no tasks were written to trace.txt" in result.stderr


def test_a_resume_inside_one_run_counts_each_job_once(site):
    site.write("first", HEADER + row(1) + row(2, "FAILED"))
    site.write("second", HEADER + row(1, "CACHED", task_id=2) + row(3, task_id=1))
    script = "cp first trace-1.txt; cp second trace-2.txt"
    site("run", "--run", "r", "--", "sh", "-c", script, "-with-trace")
    assert [site.runs()["r"][key] for key in ("jobs", "work_seconds")] == [3, 6]


def test_a_bad_trace_is_reported_and_fails_nothing(site):
    site.write("bad", HEADER + row(1).replace("1500", "soon"))
    result = site("run", "--trace", "t.txt", "--", "cp", "bad", "t.txt")
    assert "t.txt, line 2: duration 'soon'" in result.stderr


def test_a_job_wrapped_inside_a_traced_task_is_not_counted_again(site):
    script = 'eval "$DATAPILOT_HOOK"; NXF_TASK_WORKDIR=. datapilot job -- echo ran'
    assert site("run", "--run", "r", "--", "sh", "-c", script).stdout == "ran\n"
    assert site.runs()["r"]["jobs"] == 0


def test_the_shipped_trace_fields_leave_no_measure_missing(site):
    names = re.search(r"fields = '(.*)'", site("nextflow-config").stdout)[1].split(",")
    cells = {"status": "COMPLETED", "name": "A (1)", "process": "A", "exit": "0", "error_action": "-"}
    site.write("trace.txt", "\t".join(names) + "\n" + "\t".join(cells.get(name, "1") for name in names) + "\n")
    assert site("import", "trace.txt").stderr.splitlines() == ["Read 1 file: 1 run, 1 job."]
    assert not {"script", "env"} & set(names)


@pytest.mark.parametrize("search_path", [os.defpath, "/nowhere"])
def test_the_hook_cannot_fail_a_task(site, search_path):
    label = 'it\'s $(touch hacked) `a` "run"'
    hook = site("run", "--run", label, "--spool-dir", "/proc/no", "--", "printenv", "DATAPILOT_HOOK").stdout
    # A mount is pretended, so that the hook goes on to a snapshot that cannot be stored.
    task = f"set -euo pipefail; grep() {{ true; }}\n{hook}\necho task; {hook}"
    result = subprocess.run(
        ["/bin/bash", "-c", task],
        env={"PATH": search_path},
        cwd=site.folder,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "task\n", "")
    assert not (site.folder / "hacked").exists()
