"""What `datapilot snakemake` and `datapilot cwl` share: `datapilot run`, around an engine's driver."""

import os
import sys
from collections.abc import Callable, Sequence

import click

from datapilot import extras
from datapilot.cli import measuring
from datapilot.cli.run import command as run_command
from datapilot.probe import child, host, run
from datapilot.probe.context import Context
from datapilot.probe.recorder import name_new_run


def engine_command(name: str, package: str, runs_nothing: Callable[[Sequence[str]], bool], text: str) -> click.Command:
    """`name` is also the extra's. `runs_nothing` knows the calls, such as a dry run, that are no run."""

    @click.command(
        name,
        help=text,
        context_settings=measuring.TAKES_A_COMMAND,
        params=[
            p for p in run_command.params if p.name in ("remotes", "inputs", "intermediates", "outputs", "timeout")
        ],
    )
    @click.option(
        "--instance-type",
        envvar=host.INSTANCE_TYPE_VARIABLE,
        metavar="TEXT",
        help="The kind of machine, such as m5.2xlarge, to keep with each job.",
    )
    @measuring.flags(tagged=True)
    @click.argument("arguments", metavar="-- ARGS...", nargs=-1)
    def command(
        arguments: tuple[str, ...],
        flags: dict[str, str],
        instance_type: str | None,
        timeout: float,
        remotes: dict[str, str],
        **paths: list[str],
    ) -> None:
        extras.require(name, f"`datapilot {name}`")
        if runs_nothing(arguments):
            plain = [sys.executable, "-P", "-m", package, *arguments]
            child.become(plain, child.original_environment(), child.Signals())
        if instance_type:
            os.environ[host.INSTANCE_TYPE_VARIABLE] = instance_type
        context = Context(flags)
        if context.labels.keys().isdisjoint(("run", "pipeline")):
            # It would be named after the program, which is Python.
            name_new_run(context, name)
            flags["run"] = context.labels["run"]
        files = {role.removesuffix("s"): given for role, given in paths.items()}
        driven = [sys.executable, "-P", "-m", f"datapilot.probe.engines.{name}_driver", *arguments]
        run.measure(flags, run.RunRequest(driven, files, (), timeout, remotes, is_driven=True))

    return command
