"""Snakemake's own command line, with hooks that measure each job.

Snakemake has no public hook that both wraps a command and names its rule, so these replace a few
of its functions. Wherever a job runs, it is started there by the local executor. The Snakemake
processes that this one spawns, for `run:` rules and on cluster nodes, come back to this module.
"""

import contextlib
import importlib
import importlib.metadata
import inspect
import json
import os
import runpy
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

import psutil

from datapilot import settings
from datapilot.probe import child, context, host
from datapilot.probe.engines import inline
from datapilot.probe.engines.snakemake_benchmarks import Benchmarks
from datapilot.probe.engines.wrapping import Step, Subprocess, size_of
from datapilot.probe.job import ENGINE_VARIABLE

MODULE = "datapilot.probe.engines.snakemake_driver"
SPAWNED_FLAG = "--datapilot-spawned="
# The token is left out, because these go on a command line.
PASSED_ON = (*map(settings.variable_name, context.KEYS), context.RUN_ID_VARIABLE, host.INSTANCE_TYPE_VARIABLE)
ASKED_FOR_NO_MEMORY = "asked-for-no-memory"
"""A spawned Snakemake gives every job a default, which the one that scheduled it did not."""
MIB = 2**20


def main() -> None:
    is_spawned = len(sys.argv) > 1 and sys.argv[1].startswith(SPAWNED_FLAG)
    inherited = json.loads(bytes.fromhex(sys.argv.pop(1).removeprefix(SPAWNED_FLAG))) if is_spawned else {}
    asked_for_memory = not inherited.pop(ASKED_FOR_NO_MEMORY, False)
    os.environ.update(inherited)
    sys.argv[0] = "snakemake"
    hooks = _Hooks(is_spawned, asked_for_memory)
    try:
        hooks.install()
        os.environ[ENGINE_VARIABLE] = "snakemake"
    except Exception as error:  # noqa: BLE001 - the workflow must run on any version
        child.warn(
            f"Snakemake {importlib.metadata.version('snakemake')} cannot be measured per job, as 8 and 9 can ({error});"
            " running it unchanged"
        )
    try:
        runpy.run_module("snakemake", run_name="__main__")
    finally:
        with _optional("cannot finish recording the jobs"):
            hooks.finish()


@contextlib.contextmanager
def _optional(what: str) -> Iterator[None]:
    """Another version of Snakemake may lack anything that is asked of it in here."""
    try:
        yield
    except Exception as error:  # noqa: BLE001 - measuring never fails a job
        child.warn(f"{what} ({error})")


def _named(job: Any) -> Step:
    wildcards = ", ".join(f"{name}={value}" for name, value in (job.wildcards_dict or {}).items())
    return Step(job.rule.name, f"{job.rule.name} ({wildcards})" if wildcards else job.rule.name)


def _described(job: Any, asked_for_memory: bool) -> Step:
    mebibytes = job.resources.get("mem_mib") if asked_for_memory else None
    methods = {method.name for method in job.dag.workflow.deployment_settings.deployment_method}
    return _named(job)._replace(
        attempt=job.attempt,
        log=next((os.path.abspath(path) for path in job.log), None),
        facts={
            "cpus": job.threads,
            "threads": job.threads,
            "memory_bytes": mebibytes * MIB if isinstance(mebibytes, int) else None,
            "input_bytes": size_of(map(str, job.input)),
        },
        image=job.container_img_url if "APPTAINER" in methods else None,
        # Snakemake ends a service once its consumers are done.
        statuses={128 + signal.SIGTERM: "completed"} if job.is_service else {},
    )


class _Hooks:
    def __init__(self, is_spawned: bool, asked_for_memory: bool) -> None:
        self._is_spawned, self._asked_for_memory = is_spawned, asked_for_memory
        # Snakemake reads the output of its own questions, such as for an interpreter's version.
        self._subprocess = Subprocess(lambda options: options.get("stdout") != subprocess.PIPE)
        self._benchmarks = Benchmarks()
        self._workflows: list[Any] = []
        self._fetched: list[Any] = []

    def install(self) -> None:
        module: Callable[[str], Any] = importlib.import_module
        # Its modules import each other, and load only in this order.
        module("snakemake.cli")
        executor = module("snakemake.executors.local").Executor
        shell, benchmark = module("snakemake.shell"), module("snakemake.benchmark")
        replacements = (
            (executor, "cached_or_run", self._around_job),
            (module("snakemake_interface_executor_plugins.executors.real").RealExecutor, "format_job_exec", _spawn),
            (module("snakemake.workflow").Workflow, "execute", self._around_workflow),
            (benchmark, "benchmarked", self._around_benchmark),
            (benchmark, "write_benchmark_records", self._benchmarks.around_writing),
            (shell, "sp", lambda _: self._subprocess),
        )
        # All are looked up first, so that a missing one leaves Snakemake as it was.
        if list(inspect.signature(executor.cached_or_run).parameters)[:3] != ["self", "job", "run_func"]:
            raise AttributeError("it starts its jobs in another way")
        self._spawn_job = executor.spawn_job
        for owner, name, new in [(owner, name, make(getattr(owner, name))) for owner, name, make in replacements]:
            setattr(owner, name, new)

    def _around_job(self, original: Callable[..., None]) -> Callable[..., None]:
        def cached_or_run(executor: Any, job: Any, run: Callable[..., None], *arguments: Any, **options: Any) -> None:
            has_run = False

            def run_measured(*given: Any, **named: Any) -> None:
                nonlocal has_run
                has_run = True
                with self._measuring(job, is_handed_on=getattr(run, "__func__", None) is self._spawn_job):
                    run(*given, **named)

            original(executor, job, run_measured, *arguments, **options)
            if not has_run:
                self._fetched.append(job)

        return cached_or_run

    @contextlib.contextmanager
    def _measuring(self, job: Any, *, is_handed_on: bool) -> Iterator[None]:
        started: list[Step] = []

        def next_command() -> Step:
            started.append(step._replace(id=os.urandom(12).hex()))
            return started[-1]

        is_measured = False
        with contextlib.ExitStack() as stack:
            with _optional("cannot measure a job; running it unmeasured"):
                if not (is_handed_on or job.is_norun):
                    # A shadow rule changes folder, so its inputs are sized before that.
                    step = _described(job, self._asked_for_memory)
                    if job.is_run or job.is_template_engine:
                        alone = self._is_spawned and len(list(job.dag.needrun_jobs(exclude_finished=False))) == 1
                        stack.enter_context(inline.measured(next_command(), alone=alone))
                    else:
                        stack.enter_context(self._subprocess.running(next_command))
                    is_measured = True
            yield
        if is_measured and not started:
            child.warn(f"the job {step.name} is not measured: Snakemake started it in an unknown way")
        with _optional("importing a job's benchmark file would count the job again"):
            self._benchmarks.tie(started)

    def _around_benchmark(self, original: Callable[..., Any]) -> Callable[..., Any]:
        """A rule's `benchmark:` file must describe the job, not its wrapper."""

        @contextlib.contextmanager
        def benchmarked(pid: int | None = None, *arguments: Any, **options: Any) -> Iterator[Any]:
            wrapper = self._subprocess.latest
            job_pid = wrapper.job_pid() if wrapper and wrapper.pid == pid else None
            with contextlib.ExitStack() as stack:
                try:
                    record = stack.enter_context(original(job_pid or pid, *arguments, **options))
                except psutil.NoSuchProcess:
                    record = stack.enter_context(original(pid, *arguments, **options))
                yield record

        return benchmarked

    def _around_workflow(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def execute(workflow: Any, *arguments: Any, **options: Any) -> Any:
            self._workflows.append(workflow)
            return original(workflow, *arguments, **options)

        return execute

    def finish(self) -> None:
        self._benchmarks.deliver()
        if self._is_spawned:
            return
        reused = self._fetched
        for dag in (workflow.dag for workflow in self._workflows if workflow.dag is not None):
            reused += (job for job in dag.jobs if not (job.is_norun or dag.needrun(job) or dag.finished(job)))
        inline.record_reused(list(map(_named, reused)), "--forceall runs every job")


def _spawn(original: Callable[..., str]) -> Callable[..., str]:
    def format_job_exec(executor: Any, job: Any, *arguments: Any, **options: Any) -> str:
        command = original(executor, job, *arguments, **options)
        with _optional(f"a job of {job.name} is not measured"):
            return _through_this_module(command, executor.get_python_executable(), job)
        return command

    return format_job_exec


def _through_this_module(command: str, python: str, job: Any) -> str:
    if python not in (sys.executable, shlex.quote(sys.executable)):
        raise ValueError("its node does not share this Python installation")
    if (start := f"{python} -m snakemake") not in command:
        raise ValueError("its executor starts Snakemake in an unknown way")
    inherited: dict[str, object] = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
    with contextlib.suppress(AttributeError):
        inherited[ASKED_FOR_NO_MEMORY] = job.resources.get("mem_mib") is None
    # Hexadecimal survives whatever quoting an executor puts around the command.
    return command.replace(start, f"{python} -m {MODULE} {SPAWNED_FLAG}{json.dumps(inherited).encode().hex()}", 1)


if __name__ == "__main__":
    main()
