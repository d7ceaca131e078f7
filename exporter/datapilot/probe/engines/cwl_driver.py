"""cwltool's own command line, with hooks that measure each step.

The wrapper goes in at the last moment, around the process that cwltool starts, so that logs, cache
keys and provenance are as without it, and a container's client is the wrapper's own command.
"""

import importlib
import inspect
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

from datapilot.probe import child
from datapilot.probe.engines import inline
from datapilot.probe.engines.wrapping import Step, Subprocess, size_of
from datapilot.probe.job import ENGINE_VARIABLE

STEP_ATTRIBUTE = "datapilot_step"
MIB = 2**20


def main() -> None:
    sys.argv[0] = "cwltool"
    command_line = importlib.import_module("cwltool.main")
    reused: list[Step] = []
    try:
        _install(reused)
        os.environ[ENGINE_VARIABLE] = "cwltool"
    except (ImportError, AttributeError) as error:
        child.warn(f"this version of cwltool cannot be measured per step ({error})")
    try:
        sys.exit(command_line.run())
    finally:
        inline.record_reused(reused, "leave out --cachedir to run every step")


def _install(reused: list[Step]) -> None:
    module: Callable[[str], Any] = importlib.import_module
    jobs, tools, shortname = (
        module("cwltool.job"),
        module("cwltool.command_line_tool"),
        module("cwltool.process").shortname,
    )
    execute, make_jobs = jobs.JobBase._execute, tools.CommandLineTool.job
    if not inspect.isfunction(execute):
        raise AttributeError("it is compiled; install it with `pip install --no-binary cwltool cwltool`")
    # cwltool reads the output of its own `docker stats`.
    starter = Subprocess(lambda options: options.get("stdout") != subprocess.PIPE)

    def named_jobs(tool: Any, job_order: Any, callbacks: Any, runtime_context: Any) -> Iterator[Any]:
        # A job's own name has a number added in a scatter.
        step = runtime_context.name or shortname(tool.tool.get("id", "job"))
        for job in make_jobs(tool, job_order, callbacks, runtime_context):
            if isinstance(job, tools.CallbackJob):
                reused.append(Step(step, step))
            elif job is not None:
                setattr(job, STEP_ATTRIBUTE, step)
            yield job

    def execute_measured(job: Any, runtime: list[str], *arguments: Any, **options: Any) -> None:
        # With --provenance, this is the job's id there.
        activity = next(filter(None, (getattr(a, "process_run_id", None) for a in (*arguments, *options.values()))), "")
        fingerprint = str(activity).removeprefix("urn:uuid:") or None
        with starter.running(lambda: _described(job, runtime)._replace(fingerprint=fingerprint)):
            execute(job, runtime, *arguments, **options)

    jobs.subprocess, jobs.JobBase._execute, tools.CommandLineTool.job = starter, execute_measured, named_jobs


def _described(job: Any, runtime: list[str]) -> Step:
    """`runtime` is the container's command line up to its image, or empty."""
    entries = [entry for _, entry in job.pathmapper.items()]
    literals = sum(len(entry.resolved.encode()) for entry in entries if entry.type.startswith("Create"))
    files = size_of(e.resolved for e in entries if not e.type.startswith("Create") and not e.resolved.startswith("_:"))
    # Without a requirement, cwltool's figures are only its defaults.
    asked = job.get_requirement("ResourceRequirement")[0] or {}
    resources = job.builder.resources
    failing = (*job.temporaryFailCodes, *job.permanentFailCodes)
    return Step(
        getattr(job, STEP_ATTRIBUTE, job.name),
        job.name,
        facts={
            "input_bytes": None if files is None else files + literals,
            "cpus": resources["cores"] if "coresMin" in asked or "coresMax" in asked else None,
            "memory_bytes": resources["ram"] * MIB if "ramMin" in asked or "ramMax" in asked else None,
        },
        image=runtime[-1] if runtime else None,
        statuses=dict.fromkeys(failing, "failed") | dict.fromkeys(job.successCodes, "completed"),
    )


if __name__ == "__main__":
    main()
