"""The shell script of one trial: make its folders, run and measure the steps, and remove the folders."""

import json
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from datapilot.probe.context import RUN_ID_VARIABLE, WALL_FILE_VARIABLE
from datapilot.sweep.definition import Definition, variable_of
from datapilot.sweep.state import State
from datapilot.sweep.trials import Trial

PYTHON = (sys.executable, "-P", "-m")
# The trap makes the shell wait for `datapilot run`, so that an interrupted run is recorded and its files go.
_SCRIPT = """#!/bin/sh
{exports}
trap 'interrupted=yes' INT TERM HUP
interrupted= status=1
tidy() {{
    {tidy}
}}
if cd {home} && {{ tidy; {prepare}; }} </dev/null && [ -z "$interrupted" ]; then
    {run} </dev/null
    status=$?
fi
{afterwards}
[ -n "$interrupted" ] && [ $status != 0 ] || echo $status >{outcome}
exit $status
"""


class _Files(NamedTuple):
    """A trial's places as its command sees them, and what makes and removes them."""

    outputs: Path
    inputs: Path | None
    prepare: list[str]
    tidy: list[str]
    mount: str | None = None


def _in_folder(trial: Trial, storage: Path, source: Path | None) -> _Files:
    outputs, staged = storage / f"sweep-{trial.key}", storage / f"sweep-{trial.key}-inputs"
    if source is None:
        return _Files(outputs, None, [_line("mkdir", outputs)], [_line("rm", "-rf", outputs)])
    prepare = [_line("mkdir", outputs, staged), _line("cp", "-RL", source, staged / source.name)]
    # A copy of a read-only folder could not be removed.
    prepare.append(_line("chmod", "-R", "u+w", staged))
    return _Files(outputs, staged / source.name, prepare, [_line("rm", "-rf", outputs, staged)])


def _on_remote(trial: Trial, remote: str, source: Path | None, mount_point: Path) -> _Files:
    own = f"{remote}{'' if remote.endswith((':', '/')) else '/'}sweep-{trial.key}"
    prepare = [_line("rclone", "mkdir", f"{own}/outputs")]
    prepare += [_line("rclone", "copyto", "--copy-links", source, f"{own}/inputs/{source.name}")] if source else []
    purge = f"! {_line('rclone', 'lsf', own)} >/dev/null 2>&1 || {_line('rclone', 'purge', own)}"
    tidy = [purge, f"{_line('rmdir', mount_point)} 2>/dev/null"]
    inputs = source and mount_point / "inputs" / source.name
    return _Files(mount_point / "outputs", inputs, prepare, tidy, f"{own}={mount_point}")


def _line(*words: object) -> str:
    return shlex.join(map(str, words))


def _variables(trial: Trial, inputs: Path | None, outputs: Path, work: Path | None) -> dict[str, str]:
    """What the command is told. Values never become part of its text, so none can be taken for shell code."""
    point = trial.point
    values = {
        "input": inputs,
        "dir": outputs,
        "work": work,
        "repeat": trial.repeat,
        "cpus": point.cpus,
        "memory_mb": point.memory_mebibytes,
        "threads": point.threads or point.cpus,
        "pipeline": point.pipeline,
        "compute": trial.compute.label,
        "storage": trial.storage.label,
        "samples": trial.labels.samples,
        **dict(point.parameters),
    }
    return {variable_of(name): str(value) for name, value in values.items() if value is not None}


def script(sweep: Definition, trial: Trial, flags: Mapping[str, str], state: State, *, keep_files: bool) -> str:
    """`flags` are for `datapilot run`. The script writes its exit status to the state, unless it is interrupted."""
    source, storage = trial.point.input and trial.point.input.path, trial.storage
    to_stage = source if sweep.stages_inputs else None
    if storage.remote:
        files = _on_remote(trial, storage.remote, to_stage, state.mount_point(trial))
    else:
        files = _in_folder(trial, storage.path or state.folder, to_stage)
    inputs, prepare, tidy = files.inputs or source, files.prepare, files.tidy
    work = (sweep.work or state.folder) / f"sweep-{trial.key}-work" if sweep.uses_work_folder else None
    if work:
        prepare, tidy = [*prepare, _line("mkdir", work)], [*tidy, _line("rm", "-rf", work)]
    # A fresh mount has nothing in memory.
    if sweep.page_cache != "untouched" and not (files.mount and files.inputs):
        prepare = [*prepare, _line(*PYTHON, "datapilot.sweep.page_cache", sweep.page_cache, inputs)]

    measured = {"inputs": inputs, "intermediates": work, "outputs": files.outputs, "mount": files.mount}
    options = {**flags, **state.labels(trial)._asdict()}
    options |= {name: str(value) for name, value in measured.items() if value}
    variables = storage.variables() | {WALL_FILE_VARIABLE: str(state.wall_file(trial))}
    run = [*PYTHON, "datapilot", "run", *(f"--{key.replace('_', '-')}={value}" for key, value in options.items())]
    run += (f"--tag={key}={value}" for key, value in (*sweep.tags.items(), *trial.point.parameters))
    exported = _variables(trial, inputs, files.outputs, work)
    return _SCRIPT.format(
        exports="\n".join(f"export {name}={shlex.quote(value)}" for name, value in exported.items()),
        tidy="\n    ".join(tidy),
        home=shlex.quote(str(sweep.path.parent)),
        prepare=" && ".join(prepare),
        run=" ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
        + f" {shlex.join([*run, '--', '/bin/sh', '-c', _steps(sweep, trial, state)])}",
        afterwards=":" if keep_files else "tidy </dev/null",
        outcome=shlex.quote(str(state.outcome(trial))),
    )


def _steps(sweep: Definition, trial: Trial, state: State) -> str:
    facts = {"cpus": trial.point.cpus, "memory_bytes": trial.memory_bytes, "threads": trial.point.threads}
    facts["states_its_wait"] = any("nextflow" in text for text in sweep.steps.values())
    known = json.dumps({name: value for name, value in facts.items() if value})
    steps = [shlex.join([*PYTHON, "datapilot.sweep.step", known, *step]) for step in sweep.steps.items()]
    # A bucket keeps no empty folder.
    folder = ['mkdir -p "$SWEEP_DIR"'] if trial.storage.remote else []
    return f'echo "${RUN_ID_VARIABLE}" >{shlex.quote(str(state.run_id_file(trial)))}; {" && ".join(folder + steps)}'
