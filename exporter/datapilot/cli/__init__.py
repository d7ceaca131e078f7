"""The command line. A command is one module with a `command`, and one row of COMMANDS."""

import importlib
import io
import logging
import os
import sys
from typing import Any

import click

from datapilot import __version__, settings
from datapilot.errors import DatapilotError

# Name: (module, summary). A module is imported only when its command is used.
COMMANDS = {
    "demo": ("demo", "Run and measure a small example pipeline, then serve it."),
    "import": ("importing", "Read traces and reports of runs that you already have."),
    "job": ("job", "Run one command and measure it."),
    "run": ("run", "Run a whole pipeline and measure it."),
    "rclone": ("rclone", "Mount, measure and flush Rclone for a run."),
    "agent": ("agent", "Measure this node's Slurm jobs without wrapping them."),
    "snakemake": ("snakemake", "Run Snakemake and measure each of its jobs."),
    "cwl": ("cwl", "Run a CWL workflow and measure each of its steps."),
    "sweep": ("sweep", "Run and measure a command over a grid of settings."),
    "push": ("push", "Send records that wait in this node's spool to the exporter."),
    "nextflow-config": ("nextflow_config", "Print Nextflow settings for a full trace."),
    "runs": ("runs", "List, show, label and delete runs."),
    "explain": ("explain", "Say why a run failed, what it wasted, and what held it back."),
    "report": ("report", "Write the comparison as one HTML file."),
    "compare": ("compare", "Rank compute and storage providers, with their uncertainty."),
    "predict": ("predict", "Estimate time and memory for a run or its jobs."),
    "correlate": ("correlate", "Show what goes with a job's elapsed time."),
    "cluster": ("cluster", "Group jobs by how they behave."),
    "export": ("export", "Write runs or jobs as a table, or runs as an RO-Crate."),
    "up": ("up", "Run the exporter with Prometheus, Alertmanager and Grafana."),
    "serve": ("serve", "Run the Prometheus exporter."),
    "metrics": ("metrics", "Print what /metrics would, once."),
    "provision": ("provision", "Write the dashboards and rules for your own Prometheus and Grafana."),
    "ledger": ("ledger", "Back up, restore, check and prune the ledger."),
    "doctor": ("doctor", "Check this node or installation, and say what to fix."),
}
# These run beside jobs and read their own settings: a broken configuration file must not stop them.
MEASURING = ("job", "run", "rclone", "snakemake", "cwl")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"datapilot.cli.{COMMANDS[cmd_name][0]}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


def _defaults_for(command: click.Command, config: dict[str, str]) -> dict[str, Any]:
    inner = command.commands.items() if isinstance(command, click.Group) else ()
    # Only options that have a variable are settings: `runs label --storage` must never have a default.
    own = {p.name: config[p.name] for p in command.params if p.name in config and p.name and p.envvar}
    return own | {name: _defaults_for(subcommand, config) for name, subcommand in inner}


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="datapilot", message="%(prog)s %(version)s")
@click.pass_context
def datapilot(context: click.Context) -> None:
    """Measure pipeline runs, and compare compute and storage providers."""
    name = context.invoked_subcommand
    if name and name not in MEASURING and (command := datapilot.get_command(context, name)):
        context.default_map = {name: _defaults_for(command, settings.read_config())}


def run_command_line() -> None:
    # Names may be in any script, whatever the locale.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    logging.basicConfig(format="datapilot: %(message)s", level=logging.WARNING)
    logging.getLogger("datapilot").setLevel(logging.INFO)
    try:
        datapilot(prog_name="datapilot")
    except DatapilotError as error:
        click.echo(f"datapilot: {error}", err=True)
        sys.exit(1)
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again while flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
