"""datapilot sweep"""

import os
import shlex
import signal
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from datapilot import settings
from datapilot.analysis.prices import Prices, configured_prices
from datapilot.cli import measuring, options, output
from datapilot.cli.output import Column
from datapilot.errors import DatapilotError
from datapilot.importing.progress import progress_bar
from datapilot.model.labels import GROUP_LABELS, RUN_LABELS
from datapilot.model.records import Labels
from datapilot.model.units import counted, readable
from datapilot.probe.context import DELIVERY_KEYS
from datapilot.store.ledger import FILE_NAME
from datapilot.store.settle import settled
from datapilot.sweep import checks
from datapilot.sweep.definition import CAMPAIGN_TAG, Definition, read_definition
from datapilot.sweep.executors import Executor, Slurm
from datapilot.sweep.forecast import Forecast
from datapilot.sweep.schedules import Fixed, Racing, described, schedule_of
from datapilot.sweep.script import script
from datapilot.sweep.state import State
from datapilot.sweep.trials import Grid, Trial

INTERRUPTED_STATUS = 130
KEYS = (
    *(*RUN_LABELS, "repeat", "input", "cpus", "memory_bytes", "threads", "status", "exit_code", "log"),
    *("parameters", "wall_seconds", "expected_seconds", "expected_cost"),
)


@click.command("sweep")
@click.argument("file", metavar="FILE")
@click.option("--dry-run", is_flag=True, help="List the trials with their expected time and cost, and run none.")
@click.option("--sbatch", is_flag=True, help="Submit each trial to Slurm.")
@click.option("--parallel", type=click.IntRange(min=1), metavar="N", help="Trials in Slurm at once.  [default: 1]")
@click.option("--restart", is_flag=True, help="Run the trials that have succeeded again, too.")
@click.option("--keep-files", is_flag=True, help="Keep each trial's folders.")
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
    sweep, config = read_definition(file), settings.read_config()
    if sbatch and sweep.points[0].compute:
        raise click.UsageError("the grid's compute says which trials go to Slurm, so leave out --sbatch")
    # Trials start in the file's folder, where another datapilot.yaml may be.
    os.environ["DATAPILOT_CONFIG"] = os.path.abspath(path) if (path := settings.config_path()) else ""
    flags = {"data_dir": settings.default_data_dir()} | settings.with_variables(config, DELIVERY_KEYS) | flags
    flags |= {key: os.path.abspath(settings.expanded(flags[key])) for key in settings.PATH_KEYS if key in flags}
    given = {"compute": "slurm" if sbatch else "local"} | settings.with_variables(config, GROUP_LABELS)
    state = State(sweep)
    destination = flags.get("server") or settings.spool_dir(flags["data_dir"], flags.get("spool_dir"))
    grid = Grid(sweep, Labels(**options.checked_labels(**given)), state.folder, sbatch, destination)
    schedule, slurm, one_of_each = schedule_of(grid, state), Slurm(sweep, state, flags), grid.round(1)
    if parallel and all(trial.compute.sbatch is None for trial in one_of_each):
        raise click.UsageError("--parallel needs --sbatch: trials that share a machine would slow each other")
    for warning in checks.check(sweep, one_of_each, slurm, is_dry_run=dry_run):
        output.say(warning)
    if not restart:
        state.refuse_changes(schedule.begun())
    forecast = Forecast(state, schedule.begun())
    if dry_run:
        prices = configured_prices()
        _read_history(forecast, flags, prices, one_of_each)
        _foretell(schedule, state, forecast, prices, table_format, afresh=restart)
        return

    try:
        with state.held() as lock:
            state.forget(schedule.begun() if restart else [])
            state.note_steps()
            script_of = partial(script, sweep, flags=flags, state=state, keep_files=keep_files)
            _follow(schedule, Executor(state, lock, slurm, script_of, parallel or 1, flags), forecast)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DatapilotError(f"cannot run the sweep: {error.filename or state.folder}: {error.strerror}") from None
    _print([_row(trial, state) for trial in schedule.trials], Column("wall_seconds", "Wall", "seconds"), table_format)
    _conclude(sweep, schedule, state)


def _read_history(forecast: Forecast, flags: Mapping[str, str], prices: Prices | None, trials: Sequence[Trial]) -> None:
    """With a server, the ledger is on another host. Where there is none yet, a dry run makes none."""
    place = options.Place(Path(flags["data_dir"]), Path(settings.spool_dir(flags["data_dir"], flags.get("spool_dir"))))
    if "server" not in flags and (
        os.path.exists(place.data_dir / FILE_NAME) or os.path.exists(place.data_dir / "spool")
    ):
        with place.ledger() as ledger, settled(ledger) as db:
            forecast.read(db, prices, trials)


def _foretell(
    schedule: Fixed | Racing,
    state: State,
    forecast: Forecast,
    prices: Prices | None,
    table_format: str,
    *,
    afresh: bool,
) -> None:
    rows, to_run = [], []
    for trial in schedule.foreseen(afresh=afresh):
        if afresh or not schedule.is_done(trial):
            seconds, cost, _ = forecast.of(trial)
            row = _settings(trial, state.labels(trial, of_next_start=True))
            rows.append(row | {"status": "to run", "expected_seconds": seconds, "expected_cost": cost})
            to_run.append(trial)
        else:
            rows.append(_row(trial, state))
    _print(rows, Column("expected_seconds", "Expected", "seconds"), table_format)
    output.say(
        " ".join([f"Would run {len(to_run):,} of {counted(len(rows), 'trial')}.", *forecast.sentences(to_run, prices)])
    )
    if isinstance(schedule, Racing) and to_run:
        output.say(f"More follow until there is a verdict, within a budget of {schedule.budget}.")


def _follow(schedule: Fixed | Racing, executor: Executor, forecast: Forecast) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    state, begun = executor.state, schedule.begun()
    if done := sum(map(schedule.is_done, begun)):
        how = "ended" if isinstance(schedule, Racing) else "succeeded"
        output.say(f"{done:,} of {counted(len(begun), 'trial')} {how} earlier; --restart would run those again.")
    if isinstance(schedule, Racing):
        output.say(f"Running until there is a verdict, within a budget of {schedule.budget}.")
    waiting = dict.fromkeys(trial for trial in schedule.trials if state.exit_status(trial) != 0)
    try:
        with progress_bar() as bar:
            task = bar.add_task("Sweeping", total=schedule.total, completed=done)
            say = partial(bar.console.print, markup=False, emoji=False, highlight=False, soft_wrap=True)
            for news in schedule.run(executor.run):
                if isinstance(news, str):
                    say(news)
                    continue
                done += 1
                waiting.pop(news, None)
                forecast.learn(news)
                place = f"{done}/{schedule.total}" if schedule.total else done
                left = forecast.seconds(waiting) if executor.at_once == 1 else None
                outlook = f"; about {readable(left, 'seconds')} to go" if left else ""
                say(f"[{place}] {state.labels(news).run} ({described(news.group)}) {_result(news, state, outlook)}")
                bar.advance(task)
    except KeyboardInterrupt:
        jobs = " Jobs already submitted carry on." if executor.slurm.active else ""
        output.say(f"Interrupted.{jobs} Start the same sweep again to run the rest.")
        sys.exit(INTERRUPTED_STATUS)


def _result(trial: Trial, state: State, outlook: str) -> str:
    if state.exit_status(trial) != 0:
        return f"failed; see {state.log(trial)}"
    seconds = state.wall_seconds(trial)
    return f"succeeded{'' if seconds is None else ' in ' + readable(seconds, 'seconds')}{outlook}"


def _settings(trial: Trial, labels: Labels) -> dict[str, Any]:
    point = trial.point
    row = labels._asdict() | {"repeat": trial.repeat, "input": point.input and str(point.input.path)}
    row |= {"cpus": point.cpus, "memory_bytes": trial.memory_bytes, "threads": point.threads}
    return row | {"parameters": dict(point.parameters) or None}


def _row(trial: Trial, state: State) -> dict[str, Any]:
    code = state.exit_status(trial)
    outcome = {"status": "succeeded" if code == 0 else "failed", "exit_code": code, "log": str(state.log(trial))}
    return _settings(trial, state.labels(trial)) | outcome | {"wall_seconds": state.wall_seconds(trial)}


def _print(rows: Sequence[dict[str, Any]], time: Column, table_format: str) -> None:
    parameters = [Column(f"tag:{key}", key) for row in rows[:1] for key in row["parameters"] or ()]
    labels = [Column(name, name.capitalize()) for name in RUN_LABELS]
    columns = [*labels, *parameters, Column("repeat", "Repeat", "count"), Column("status", "Status"), time]
    flat = (row | {f"tag:{key}": value for key, value in (row["parameters"] or {}).items()} for row in rows)
    output.print_rows(flat, KEYS, columns, table_format)


def _conclude(sweep: Definition, schedule: Fixed | Racing, state: State) -> None:
    for verdict in schedule.verdicts():
        output.say(verdict)
    trials = counted(len(schedule.trials), "trial")
    if failed := sum(state.exit_status(trial) != 0 for trial in schedule.trials):
        remedy = "--restart begins the race anew" if isinstance(schedule, Racing) else "Start it again to retry them"
        raise DatapilotError(f"{failed:,} of {trials} failed. {remedy}.")
    compare = shlex.join(["datapilot", "compare", "--tag", f"{CAMPAIGN_TAG}={sweep.tags[CAMPAIGN_TAG]}"])
    output.say(f"{trials} succeeded. `{compare}` ranks their settings.")
    for key, _ in sweep.points[0].parameters:
        output.say(
            f"Its means mix the values of {key}. Add `--by {key}` to rank those, or `--tag {key}=VALUE` for one."
        )
