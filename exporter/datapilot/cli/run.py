"""datapilot run"""

import os

import click

from datapilot.cli import measuring
from datapilot.probe import run
from datapilot.probe.rclone import run_mounts
from datapilot.probe.rclone.draining import DEFAULT_TIMEOUT_SECONDS

_PATHS = "A file, folder or pattern of the run's {}. May be repeated."


@click.command("run", context_settings=measuring.TAKES_A_COMMAND)
@click.option(
    "--mount",
    "remotes",
    multiple=True,
    metavar="REMOTE=DIR",
    callback=lambda _context, _option, given: run_mounts.parse(given or [os.environ.get(run_mounts.VARIABLE, "")]),
    help=f"Mount an Rclone remote wherever the run's jobs run. May be repeated.  [default: {run_mounts.VARIABLE}]",
)
@click.option("--inputs", multiple=True, metavar="PATH", help=_PATHS.format("inputs"))
@click.option("--intermediates", multiple=True, metavar="PATH", help=_PATHS.format("intermediates"))
@click.option("--outputs", multiple=True, metavar="PATH", help=_PATHS.format("outputs"))
@click.option("--trace", multiple=True, metavar="PATH", help="A Nextflow trace to follow, or a pattern for one.")
@click.option("--weblog", is_flag=True, expose_value=False, help="Has no effect. Pending tasks are always shown.")
@measuring.upload_timeout("--drain-timeout", DEFAULT_TIMEOUT_SECONDS)
@measuring.flags(tagged=True)
@click.argument("arguments", metavar="-- CMD...", nargs=-1, required=True)
def command(
    arguments: tuple[str, ...],
    remotes: dict[str, str],
    inputs: tuple[str, ...],
    intermediates: tuple[str, ...],
    outputs: tuple[str, ...],
    trace: tuple[str, ...],
    timeout: float,
    flags: dict[str, str],
) -> None:
    """Run a whole pipeline, and record its time, outcome, Rclone daemons and file sizes.

    Every `datapilot job` inside joins the run, and so does each task of
    `nextflow run`. The exit status is the command's, or 1 if an upload to a --mount fails.
    """
    files = {"input": inputs, "intermediate": intermediates, "output": outputs}
    run.measure(flags, run.RunRequest(list(arguments), files, trace, timeout, remotes))
