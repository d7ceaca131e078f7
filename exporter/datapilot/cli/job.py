"""datapilot job: its help and its usage errors. A well-formed call goes straight to `probe.job`."""

import click

from datapilot.cli import measuring
from datapilot.probe import job


@click.command("job", context_settings=measuring.TAKES_A_COMMAND)
@click.option("--step", help="The process or rule that this job is one of.  [default: the program's name]")
@click.option("--name", help="The job's name. One that follows a failed job of its name is a retry.")
@click.option("--attempt", metavar="N", help="Which attempt this is, where you count them yourself.")
@click.option("--submitted-at", metavar="TIME", help="Unix seconds or ISO 8601. Gives Pending; Slurm is asked.")
@click.option(
    "--setup", metavar="SCRIPT", help="A shell command to run first, timed as Setup. If it fails, so does the job."
)
@click.option("--setup-mark", metavar="FILE", help="A file that the job touches when its Setup is over.")
@measuring.flags()
@click.argument("arguments", metavar="-- CMD...", nargs=-1, required=True)
def command(arguments: tuple[str, ...], flags: dict[str, str], **own: str | None) -> None:
    """Run one command and measure its time, CPU, memory and IO, without root.

    The command keeps its stdin, stdout, terminal, signals and exit status, and runs even where
    nothing can be recorded. Labels are inherited from `datapilot run` and DATAPILOT_* variables.
    For `docker run` and `podman run`, the container is measured and not its client.
    """
    job.measure(flags | {key: value for key, value in own.items() if value}, list(arguments))
