"""The agent, against stand-ins for Slurm's commands that give the answers which a real cluster rarely does."""

import os
import sys

import pytest

from datapilot.errors import DatapilotError
from datapilot.probe.agent.answers import QUEUE_FIELDS, parse_pids, parse_queue
from datapilot.probe.agent.scheduler import Scheduler, Warnings
from tests.slurm.listings import T, job_rows, listing, stored
from tests.support.tools import DATAPILOT, running, wait_for

HEADER = "PID      JOBID    STEPID   LOCALID GLOBALID\n"
BATCH = 4294967291
# Prints the file that is named after its arguments, or fails if there is none.
SCONTROL = """#!/bin/sh
cat "$(dirname "$0")/$*" 2>/dev/null || { echo 'Unable to connect to slurmstepd' >&2; exit 1; }
"""
SQUEUE = f"""#!{sys.executable} -IS
import sys
print(open(sys.argv[0] + ".answer").read().replace("~", sys.argv[-1].rpartition(":")[2]), end="")
"""


def row(job=7, **cells):
    usual = {"JobID": job, "ArrayJobID": job, "ArrayTaskID": "N/A", "State": "FAILED", "exit_code": "0:0"}
    usual |= {"RestartCnt": 0, "SubmitTime": T, "StartTime": T + 5, "EndTime": "NONE", "TimeUsed": "1-02:03:04"}
    usual |= {"NodeList": "n1", "tres-alloc": "cpu=2,mem=1G,node=1,gres/gpu:a100=1", "Name": "a|b\nc"}
    return "".join(f"{(usual | cells).get(field, '')}~" for field in QUEUE_FIELDS) + "\n"


@pytest.mark.parametrize(
    ("old", "new", "code"), [("0", "0:0", 0), ("768", "3:0", 3), ("9", "0:9", 137), ("253", "0:125", None)]
)
def test_both_spellings_of_an_exit_code(old, new, code):
    queue = parse_queue(row(1, exit_code=old) + row(2, exit_code=new), "~")
    assert ([job.exit_code for job in queue.jobs.values()], queue.faults) == ([code, code], set())
    assert (queue.jobs["2"].elapsed_seconds, queue.jobs["2"].name) == (93784, "a|b\nc")


@pytest.mark.parametrize("field", ["exit_code", "RestartCnt", "StartTime", "TimeUsed", "tres-alloc"])
def test_a_cell_that_cannot_be_read_is_named_and_the_job_is_kept(field):
    queue = parse_queue(row(**{field: "odd,text"}), "~")
    assert (list(queue.jobs), queue.faults) == (["7"], {f"cannot read squeue's {field} 'odd,text', so it is left out"})


@pytest.mark.parametrize("answer", ["JOBID NAME\n7 align\n", "CLUSTER: a\n" + row(), row()[:-5]])
def test_an_answer_of_another_shape_is_never_taken_for_an_empty_queue(answer):
    with pytest.raises(DatapilotError, match="cannot read the answer of squeue"):
        parse_queue(answer, "~")


def test_listpids():
    assert parse_pids(f"{HEADER}-1 4 extern 0 0\n22 4 batch 0 0\n23 4 batch - -\n30 5 0 0 0\n") == {
        "4": {22, 23},
        "5": {30},
    }
    with pytest.raises(DatapilotError, match="cannot read the answer of scontrol"):
        parse_pids('{"pids": []}')


@pytest.fixture
def node(site):
    site.write("bin/scontrol", SCONTROL).chmod(0o755)
    site.write("bin/squeue", SQUEUE).chmod(0o755)
    site.write("bin/show config", f"SlurmdSpoolDir          = {site.folder}/slurmd\n")
    (site.folder / "slurmd").mkdir()
    return {"PATH": f"{site.folder}/bin:/usr/bin:/bin", "SLURMD_NODENAME": "n1"}


def test_a_dead_step_hides_neither_other_jobs_nor_its_own_jobs_other_steps(site, node, monkeypatch, caplog):
    for name, value in node.items():
        monkeypatch.setenv(name, value)
    for step in (f"4.{BATCH}", f"5.{BATCH}", "5.0"):
        os.utime(site.write(f"slurmd/n1_{step}", ""), (T, T))
    site.write("bin/listpids 4", f"{HEADER}22 4 batch 0 0\n")
    site.write(f"bin/listpids 5.{BATCH}", f"{HEADER}30 5 batch 0 0\n")
    scheduler = Scheduler(Warnings())
    assert scheduler.pids() == scheduler.pids() == {"4": {22}, "5": {30}}
    assert caplog.text.count("fails for a step of job 5: Unable to connect") == 1


def test_a_state_from_the_future_is_reported_and_loses_no_job(site, node):
    def answer(state, **cells):
        site.write("next", row(State=state, **cells)).rename(site.folder / "bin/squeue.answer")

    def statuses():
        return [job.status for job in stored(site.folder).get("slurm-7", [])]

    log = site.folder / "log"
    answer("RUNNING")
    with running([DATAPILOT, "agent"], log, env=site.environment | node):
        wait_for(lambda: statuses() == ["running"])
        answer("HIBERNATING")
        wait_for(lambda: "unknown state 'HIBERNATING'" in log.read_text(), seconds=150)
        assert statuses() == ["running"]
        answer("FAILED", exit_code="3:0", EndTime=T + 60)
    (job,) = stored(site.folder)["slurm-7"]
    assert (job.status, job.exit_code) == ("failed", 3)


# Slurm's page "Job State Codes".
STATES = {
    "pending": "PENDING CONFIGURING EXPEDITING POWER_UP_NODE REQUEUE_FED REQUEUE_HOLD RESV_DEL_HOLD",
    "running": "RUNNING SUSPENDED COMPLETING SIGNALING STAGE_OUT STOPPED UPDATE_DB",
    "completed": "COMPLETED RESIZING",
    "failed": "BOOT_FAIL DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT LAUNCH_FAILED RECONFIG_FAIL "
    "REQUEUED SPECIAL_EXIT",
    "aborted": "CANCELLED REVOKED",
}


def test_every_current_state_is_known_to_the_agent_and_in_sacct(site):
    expected = {state: status for status, states in STATES.items() for state in states.split()}
    assert not parse_queue("".join(row(n, State=state) for n, state in enumerate(expected)), "~").faults
    rows = (job_rows(number, state, state)[:1] for number, state in enumerate(expected, 1))
    site("import", site.write("jobs.psv", listing(*rows)), "--run", "all")
    assert {job.step: job.status for job in stored(site.folder)["all"]} == expected
