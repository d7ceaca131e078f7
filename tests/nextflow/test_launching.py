"""What `datapilot run` adds to a command. No Nextflow is started."""

import os
import shlex
import subprocess

import pytest

from datapilot.probe.nextflow.command_line import recognise
from datapilot.probe.nextflow.trace_settings import FULL_TRACE, with_trace
from tests.support.tools import PROJECT, tool

OURS = ["-c", str(FULL_TRACE), "-with-trace", "ours.txt"]
THEIRS_TURNED_ON = ["-with-trace"]
NF_CORE = 'trace {\n    file = "${params.outdir}/pipeline_info/trace_${suffix}.txt"\n    enabled = true\n}'


@pytest.mark.parametrize(
    ("command", "is_launch"),
    [
        ("nextflow run main.nf", True),
        ("/opt/bin/nextflow-24.10.0-dist -log x -q run nf-core/rnaseq", True),
        ("nextflow main.nf", True),
        ("env NXF_VER=24.10.0 nextflow run .", True),
        ("conda run -n nextflow nextflow run .", True),
        ("nextflow log run", False),
        ("nextflow -version", False),
        ("docker run image nextflow run main.nf", False),
        ("ssh head nextflow run main.nf", False),
        ("echo nextflow run", False),
    ],
)
def test_only_a_launch_on_this_host_is_recognised(command, is_launch):
    assert (recognise(command.split()) is not None) == is_launch


@pytest.mark.parametrize(
    ("arguments", "files", "added"),
    [
        ("p/main.nf", {}, OURS),
        ("p", {"p/nextflow.config": "// trace.enabled = true\n/* trace {\nenabled = true } */"}, OURS),
        ("p", {"nextflow.config": "trace { enabled = false; file = 'old.txt' }\nreport.enabled = true"}, OURS),
        ("p", {"p/nextflow.config": "includeConfig 'conf/a.config'", "p/conf/a.config": "x = 1"}, OURS),
        ("p -with-trace", {}, []),
        ("p", {"p/nextflow.config": NF_CORE}, []),
        ("p", {"home/config": NF_CORE}, []),
        ("p -c a,b", {"a": "", "b": NF_CORE}, []),
        ("p", {"p/nextflow.config": "profiles { t { includeConfig 'c/t' } }", "p/c/t": NF_CORE}, []),
        ("p", {"nextflow.config": "trace.enabled = params.trace"}, THEIRS_TURNED_ON),
        ("p", {"nextflow.config": 'includeConfig "${params.base}/site.config"'}, THEIRS_TURNED_ON),
        ("p", {"nextflow.config": "includeConfig 'https://example.org/site.config'"}, THEIRS_TURNED_ON),
        ("p", {"nextflow.config": "includeConfig 'nextflow.config'"}, THEIRS_TURNED_ON),
        ("nf-core/rnaseq --template p", {}, THEIRS_TURNED_ON),
    ],
)
def test_a_trace_is_added_only_where_the_user_can_have_none(site, monkeypatch, arguments, files, added):
    monkeypatch.chdir(site.folder)
    monkeypatch.setenv("NXF_HOME", "home")
    for name, text in {"p/main.nf": "", **files}.items():
        site.write(name, text)
    command = ["nextflow", "run", *arguments.split()]
    assert with_trace(recognise(command), "ours.txt").words == [*command, *added]


def test_settings_in_a_pipe_are_left_for_nextflow_and_those_after_capital_c_are_all(site, monkeypatch):
    monkeypatch.chdir(site.folder)
    os.mkfifo("pipe")
    site.write("nextflow.config", NF_CORE)
    site.write("only", "")
    assert with_trace(recognise(shlex.split("nextflow -C pipe run p")), "t").words[5:] == THEIRS_TURNED_ON
    assert with_trace(recognise(shlex.split("nextflow -C only run p")), "t").words == [
        *("nextflow", "-C", "only", "-C", str(FULL_TRACE), "run", "p", "-with-trace", "t")
    ]


def test_the_strict_parser_takes_all_that_is_shipped(site):
    files = [
        FULL_TRACE,
        site.write("printed.config", site("nextflow-config").stdout),
        *(PROJECT / "examples/nextflow" / name for name in ("main.nf", "nextflow.config")),
    ]
    loose = site.write("loose.config", "def stamp = 1\ntrace.file = stamp")
    command = [tool("nextflow-parser"), PROJECT / "tests/nextflow/StrictParser.java", *files, loose]
    errors = dict(map(str.split, subprocess.check_output(command, env=site.environment, text=True).splitlines()))
    assert errors.pop(loose.name) != "0"
    assert errors == {file.name: "0" for file in files}


def test_a_run_that_measured_nothing_says_so(site):
    assert "no job was measured" in site("run", "--", "true").stderr
    assert "no job was measured" not in site("run", "--", "datapilot", "job", "--", "true").stderr
    assert not list(site.spool_dir.glob("*.tmp"))
