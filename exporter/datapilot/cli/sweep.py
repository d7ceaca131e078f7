"""datapilot sweep"""

import os
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import click

from datapilot import settings
from datapilot.cli import measuring, options, output
from datapilot.cli.output import Column
from datapilot.errors import DatapilotError
from datapilot.importing.progress import progress_bar
from datapilot.model.labels import GROUP_LABELS, RUN_LABELS
from datapilot.model.records import Labels
from datapilot.model.units import counted
from datapilot.probe.context import DELIVERY_KEYS
from datapilot.sweep import executors, trials
from datapilot.sweep.definition import Definition, read_definition
from datapilot.sweep.state import State
from datapilot.sweep.trials import Trial

INTERRUPTED_STATUS = 130
KEYS = (*RUN_LABELS, "repeat", "input", "cpus", "memory_bytes", "threads", "status", "exit_code", "log")
COLUMNS = (
    *(Column(name, name.capitalize()) for name in RUN_LABELS),
    Column("repeat", "Repeat", "count"),
    Column("status", "Status"),
)


@click.command("sweep")
@click.argument("file", metavar="FILE")
@click.option("--dry-run", is_flag=True, help="List the trials in their order, and run none.")
@click.option("--sbatch", is_flag=True, help="Submit each trial to Slurm.")
@click.option(
    "--parallel", type=click.IntRange(min=1), metavar="N", help="With --sbatch, trials queued at once.  [default: 1]"
)
@click.option("--restart", is_flag=True, help="Run the trials that have succeeded again, too.")
@click.option("--keep-files", is_flag=True, help="Keep each trial's folder.")
@measuring.flags(*DELIVERY_KEYS)
@options.table_format
def command(
    file: str,
    dry_run: bool,
    sbatch: bool,
    parallel: int | None,
    restart: bool,
    keep_files: bool,
    flags: dict[str, str],
    table_format: str,
) -> None:
    """Run and measure a command over the grid in a YAML file, in shuffled order.

    Each trial becomes a run, for `datapilot compare`. Start the same sweep again to carry on after
    an interruption: only the trials that have not succeeded are run.
    """
    if parallel and not sbatch:
        raise click.UsageError("--parallel needs --sbatch: trials that share a machine would slow each other")
    sweep, config = read_definition(file), settings.read_config()
    # Trials start in the file's folder, where another datapilot.yaml may be.
    os.environ["DATAPILOT_CONFIG"] = os.path.abspath(path) if (path := settings.config_path()) else ""
    flags = {"data_dir": settings.default_data_dir()} | settings.with_variables(config, DELIVERY_KEYS) | flags
    flags |= {key: os.path.abspath(flags[key]) for key in settings.PATH_KEYS if key in flags}
    given = {"compute": "slurm" if sbatch else "local"} | settings.with_variables(config, GROUP_LABELS)
    state = State(sweep)
    destination = flags.get("server") or settings.spool_dir(flags["data_dir"], flags.get("spool_dir"))
    planned = trials.plan(sweep, Labels(**options.checked_labels(**given)), state.folder, destination)
    if not sbatch:
        _check_this_machine(sweep)
    if not restart:
        state.refuse_changed_steps(planned)
    if dry_run:
        rows = [_row(t, state, "to run" if restart or state.exit_status(t) != 0 else None) for t in planned]
        output.print_rows(rows, KEYS, COLUMNS, table_format)
        output.say(f"Would run {sum(row['status'] == 'to run' for row in rows):,} of {counted(len(rows), 'trial')}.")
        return

    def script_of(trial: Trial) -> str:
        return trials.script(sweep, trial, flags, state.outcome(trial), state.run_id_file(trial), keep_files=keep_files)

    try:
        with state.held() as lock:
            state.forget(planned if restart else [])
            state.note_steps()
            to_run = [trial for trial in planned if state.exit_status(trial) != 0]
            if sbatch:
                ended = executors.Slurm(sweep, state, flags).run(to_run, script_of, parallel or 1)
            else:
                ended = executors.run_locally(to_run, script_of, state, lock)
            _follow(ended, state, len(planned) - len(to_run), len(planned), leaves_jobs=sbatch)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DatapilotError(f"cannot run the sweep: {error.filename or state.folder}: {error.strerror}") from None
    output.print_rows([_row(trial, state) for trial in planned], KEYS, COLUMNS, table_format)
    _conclude(planned, state)


def _check_this_machine(sweep: Definition) -> None:
    if (most := max(sweep.cpus, default=0)) > (usable := len(executors.usable_cpus())):
        raise DatapilotError(f"the grid asks for {most} CPUs, and only {usable} can be used here. See --sbatch.")
    for storage in sweep.storage:
        if not (storage.path.is_dir() and os.access(storage.path, os.W_OK)):
            raise DatapilotError(f"storage {storage.label}: {storage.path} is not a folder that you can write to")
    if len(sweep.memory_mebibytes) > 1:
        output.say("Without --sbatch, memory is not limited. The command is only told it, in SWEEP_MEMORY_MB.")


def _follow(ended: Iterator[Trial], state: State, done: int, total: int, *, leaves_jobs: bool) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    if done:
        output.say(f"{done:,} of {counted(total, 'trial')} succeeded earlier; --restart would run those again.")
    try:
        with progress_bar() as bar:
            task = bar.add_task("Sweeping", total=total, completed=done)
            for count, trial in enumerate(ended, done + 1):
                result = "succeeded" if state.exit_status(trial) == 0 else f"failed; see {state.log(trial)}"
                place = f"{trial.labels.pipeline}, {trial.labels.compute} / {trial.labels.storage}"
                line = f"[{count}/{total}] {trial.labels.run} ({place}) {result}"
                bar.console.print(line, markup=False, emoji=False, highlight=False, soft_wrap=True)
                bar.advance(task)
    except KeyboardInterrupt:
        jobs = " Jobs already submitted carry on." if leaves_jobs else ""
        output.say(f"Interrupted.{jobs} Start the same sweep again to run the rest.")
        sys.exit(INTERRUPTED_STATUS)


def _row(trial: Trial, state: State, status: str | None = None) -> dict[str, Any]:
    row = trial._asdict() | trial.labels._asdict() | {"memory_bytes": trial.memory_bytes}
    row |= {"input": trial.input and str(trial.input.path), "status": status}
    if status is None:
        code = state.exit_status(trial)
        row |= {"status": "succeeded" if code == 0 else "failed", "exit_code": code, "log": str(state.log(trial))}
    return row


def _conclude(planned: Sequence[Trial], state: State) -> None:
    if failed := sum(state.exit_status(trial) != 0 for trial in planned):
        raise DatapilotError(f"{failed:,} of {counted(len(planned), 'trial')} failed. Start it again to retry them.")
    output.say(f"{counted(len(planned), 'trial')} succeeded. `datapilot compare` ranks their settings.")
