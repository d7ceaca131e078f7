"""datapilot demo"""

import os
import shlex
import sys
import tempfile
import time
from pathlib import Path

import click

from datapilot import settings
from datapilot.analysis.means import mean_of
from datapilot.cli import options, output
from datapilot.cli.output import Column
from datapilot.demo import campaign, made_up
from datapilot.importing.progress import progress_bar
from datapilot.model.units import counted
from datapilot.store.settle import settled
from datapilot.store.summary import RunSummary, summaries
from datapilot.wire import codec, spool

FINISHED_MARK = "demo-finished"
COLUMNS = (
    *(Column(name, name.capitalize()) for name in ("samples", "compute", "storage")),
    Column("runs", "Runs", "count"),
    Column("mean", "Mean wall time", "seconds"),
    Column("standard_error", "Standard error", "seconds"),
)


@click.command("demo", context_settings={"ignore_unknown_options": True})
@click.option(
    "--data-dir",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="DIR",
    help="Where to keep the demo's runs; never DATAPILOT_DATA_DIR.  [default: ~/.local/share/datapilot-demo]",
)
@click.option("--exit", "then_exit", is_flag=True, help="Stop after measuring.")
@click.option("--quick", is_flag=True, help="Only two runs for each storage, and no made-up ones.")
@click.argument("up_flags", metavar="[FLAGS OF `datapilot up`]", nargs=-1, type=click.UNPROCESSED)
def command(data_dir: Path | None, then_exit: bool, quick: bool, up_flags: tuple[str, ...]) -> None:
    """Run and measure a toy pipeline in several settings, for about a minute, then serve the figures.

    Made-up runs and prices stand beside them, so that every dashboard has something to show.
    Where the data directory already holds the demo's runs, they are served as they are.
    """
    if then_exit and up_flags:
        raise click.UsageError(f"Unexpected with --exit: {up_flags[0]}")
    # Never DATAPILOT_DATA_DIR: toy runs do not belong among real ones.
    data_dir = (data_dir or Path(f"{settings.default_data_dir()}-demo")).absolute()
    place = options.Place(data_dir, data_dir / "spool")
    if (data_dir / FINISHED_MARK).exists():
        output.say(f"The demo's runs are already in {data_dir}. Remove that folder to measure afresh.")
    else:
        _runs_in(place)
        _measure(data_dir, quick=quick)
        if not quick:
            _add_made_up_runs(place)
        (data_dir / FINISHED_MARK).touch()
    _print_comparison(_runs_in(place))
    where = f"--data-dir {shlex.quote(str(data_dir))}"
    # After `make demo`, the program is not on the user's PATH.
    program = "datapilot" if os.path.isabs(sys.argv[0]) else shlex.quote(sys.argv[0])
    output.say(
        f"\nTo look closer: {program} runs list {where}\n            or: {program} report -o demo.html {where}\n"
    )
    if not then_exit:
        sys.stdout.flush()
        if (prices := data_dir / settings.CONFIG_NAME).exists() and settings.config_path() is None:
            os.environ["DATAPILOT_CONFIG"] = str(prices)
        place_flags = ("--data-dir", str(place.data_dir), "--spool-dir", str(place.spool_dir))
        os.execv(sys.executable, [*campaign.DATAPILOT, "up", *place_flags, *up_flags])


def _runs_in(place: options.Place) -> list[RunSummary]:
    with place.ledger() as ledger, settled(ledger) as db:
        return summaries(db)


def _measure(data_dir: Path, *, quick: bool) -> None:
    scratch = tempfile.TemporaryDirectory(prefix="datapilot-demo-", ignore_cleanup_errors=True)
    runner = campaign.Campaign(data_dir, Path(scratch.name).resolve())
    with scratch, runner.remote_storage() as obstacle, progress_bar() as progress:
        if obstacle:
            output.say(f"Leaving out the Rclone mount: {obstacle}.")
        planned = campaign.settings([campaign.LOCAL, *([] if obstacle else [campaign.MOUNTED])], quick=quick)
        output.say(f"Measuring {counted(len(planned), 'run')} of a toy pipeline on this machine.")
        for number, setting in enumerate(progress.track(planned, description="Measuring"), 1):
            if progress.disable:
                output.say(f"[{number}/{len(planned)}] {setting.name}")
            runner.run(setting, with_a_failure=number == len(planned))


def _add_made_up_runs(place: options.Place) -> None:
    output.say(f"Adding runs that were not measured, with names that begin with {made_up.PREFIX}, and prices.")
    spool.write_file(str(place.spool_dir), codec.encode(list(made_up.reports(time.time()))))
    # The container's exporter starts in the data directory, and so finds this file.
    if not (prices := place.data_dir / settings.CONFIG_NAME).exists():
        prices.write_text(made_up.PRICES)


def _print_comparison(runs: list[RunSummary]) -> None:
    walls: dict[tuple[str, str, str], list[float]] = {}
    for run in runs:
        if run.compared and run.wall_seconds is not None and not run.labels.run.startswith(made_up.PREFIX):
            walls.setdefault((run.labels.samples, run.labels.compute, run.labels.storage), []).append(run.wall_seconds)
    rows = (
        {"samples": samples, "compute": compute, "storage": storage, **mean_of(values)._asdict()}
        for (samples, compute, storage), values in sorted(walls.items())
    )
    output.print_table(rows, COLUMNS)
