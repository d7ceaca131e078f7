"""A sweep's trials: their labels, their order, and the script that runs one."""

import hashlib
import itertools
import json
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from datapilot.errors import InputError
from datapilot.model.labels import checked_label
from datapilot.model.records import Labels
from datapilot.probe.context import RUN_ID_VARIABLE
from datapilot.sweep.definition import MEBIBYTE, Definition, Input, Storage

T = TypeVar("T")
PYTHON = (sys.executable, "-P", "-m")
# The trap makes the shell wait for `datapilot run`, so that an interrupted run is recorded and its files go.
_SCRIPT = """#!/bin/sh
{exports}
trap 'interrupted=yes' INT TERM HUP
interrupted= status=1
if cd {home} && rm -rf "$SWEEP_DIR" && mkdir "$SWEEP_DIR"; then
    {run} </dev/null
    status=$?
    {tidy}
fi
[ -n "$interrupted" ] && [ $status != 0 ] || echo $status >{outcome}
exit $status
"""


class Trial(NamedTuple):
    """One repeat of one point of the grid."""

    labels: Labels
    repeat: int
    input: Input | None
    cpus: int | None
    memory_mebibytes: int | None
    threads: int | None
    folder: Path
    """Empty when the trial starts."""
    key: str
    """The same whenever the sweep is started again, however the grid has grown."""

    @property
    def memory_bytes(self) -> int | None:
        return self.memory_mebibytes and self.memory_mebibytes * MEBIBYTE


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:12]


def plan(sweep: Definition, defaults: Labels, default_folder: Path, destination: str) -> list[Trial]:
    """Every trial, in the order to run them. `destination` stands for the ledger that will hold the runs."""
    points = itertools.product(
        range(1, sweep.repeats + 1),
        _or_unset(sweep.inputs),
        _or_unset(sweep.cpus),
        _or_unset(sweep.memory_mebibytes),
        _or_unset(sweep.threads),
        sweep.storage or [Storage(defaults.storage, default_folder)],
    )
    trials = []
    for repeat, source, cpus, memory, threads, storage in points:
        # Runs are averaged by their labels, so whatever the grid varies must show in one.
        settings = {"cpus": cpus, "memory": memory and _memory_text(memory), "threads": threads}
        place = " ".join(
            [sweep.compute or defaults.compute, *(f"{name}={value}" for name, value in settings.items() if value)]
        )
        is_one_of_several = source is not None and source.samples is None and len(sweep.inputs) > 1
        pipeline = f"{sweep.pipeline} {source.name}" if source and is_one_of_several else sweep.pipeline
        group = (pipeline, place, storage.label, (source and source.samples) or sweep.samples or defaults.samples)
        key = digest(sweep.path, destination, group, source and source.path, storage.path, repeat)
        try:
            labels = Labels(*map(checked_label, Labels._fields, (f"{sweep.pipeline}-{key[:8]}-{repeat}", *group)))
        except ValueError as error:
            raise InputError(sweep.path, f"with the grid's settings added, {error}") from None
        trials.append(Trial(labels, repeat, source, cpus, memory, threads, storage.path / f"sweep-{key}", key))
    # Each repeat is shuffled on its own: a busy hour then falls on all points alike, and so does an early stop.
    return sorted(trials, key=lambda trial: (trial.repeat, digest(sweep.seed, trial.labels[1:], trial.repeat)))


def _or_unset(axis: Sequence[T]) -> Sequence[T | None]:
    return [*axis] or [None]


def _memory_text(mebibytes: int) -> str:
    return f"{mebibytes}M" if mebibytes % 1024 else f"{mebibytes // 1024}G"


def variables(trial: Trial) -> dict[str, str]:
    """What the command is told. Values never become part of its text, so none can be taken for shell code."""
    values = {
        "SWEEP_INPUT": trial.input and trial.input.path,
        "SWEEP_DIR": trial.folder,
        "SWEEP_CPUS": trial.cpus,
        "SWEEP_MEMORY_MB": trial.memory_mebibytes,
        "SWEEP_THREADS": trial.threads or trial.cpus,
        "SWEEP_REPEAT": trial.repeat,
    }
    return {name: str(value) for name, value in values.items() if value is not None}


def script(
    sweep: Definition, trial: Trial, flags: Mapping[str, str], outcome: Path, run_id_file: Path, *, keep_files: bool
) -> str:
    """`flags` are for `datapilot run`. The script writes its exit status to `outcome`, unless it is interrupted."""
    facts = {"cpus": trial.cpus, "memory_bytes": trial.memory_bytes, "threads": trial.threads}
    known = json.dumps({name: value for name, value in facts.items() if value})
    steps = (shlex.join([*PYTHON, "datapilot.sweep.step", known, *step]) for step in sweep.steps.items())
    options = {**flags, **trial.labels._asdict(), "outputs": str(trial.folder)}
    if trial.input:
        options["inputs"] = str(trial.input.path)
    run = [*PYTHON, "datapilot", "run", *(f"--{key.replace('_', '-')}={value}" for key, value in options.items())]
    note_run = f'echo "${RUN_ID_VARIABLE}" >{shlex.quote(str(run_id_file))}'
    return _SCRIPT.format(
        exports="\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables(trial).items()),
        home=shlex.quote(str(sweep.path.parent)),
        run=shlex.join([*run, "--", "/bin/sh", "-c", f"{note_run}; {' && '.join(steps)}"]),
        tidy=":" if keep_files else 'rm -rf "$SWEEP_DIR"',
        outcome=shlex.quote(str(outcome)),
    )
