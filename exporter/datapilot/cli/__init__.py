"""The command line. A command is one module with a `command`, and one row of TASKS."""

import gc
import importlib
import io
import logging
import os
import sys
from typing import Any

import click

from datapilot import __version__, settings
from datapilot.errors import DatapilotError

# By task, each command's name: (module, summary). A module is imported only when its command is used.
TASKS = {
    "Try it": {
        "demo": ("demo", "Run and measure a small example pipeline, then serve it."),
    },
    "Measure": {
        "run": ("run", "Run a whole pipeline and measure it."),
        "job": ("job", "Run one command and measure it."),
        "snakemake": ("snakemake", "Run Snakemake and measure each of its jobs."),
        "cwl": ("cwl", "Run a CWL workflow and measure each of its steps."),
        "sweep": ("sweep", "Run and measure a command over a grid of settings."),
        "agent": ("agent", "Measure this node's Slurm jobs without wrapping them."),
        "rclone": ("rclone", "Mount, measure and flush Rclone for a run."),
        "nextflow-config": ("nextflow_config", "Print Nextflow settings for a full trace."),
        "push": ("push", "Send records that wait in this node's spool to the exporter."),
    },
    "Import and export": {
        "import": ("importing", "Read traces and reports of runs that you already have."),
        "export": ("export", "Write runs or jobs as a table, or runs as an RO-Crate."),
    },
    "Look at runs": {
        "runs": ("runs", "List, show, label and delete runs."),
        "explain": ("explain", "Say why a run failed, what it wasted, and what held it back."),
        "report": ("report", "Write the comparison as one HTML file."),
        "cluster": ("cluster", "Group jobs by how they behave."),
        "correlate": ("correlate", "Show what goes with a job's elapsed time."),
    },
    "Decide where to run": {
        "compare": ("compare", "Rank compute and storage providers, with their uncertainty."),
        "predict": ("predict", "Estimate time and memory for a run or its jobs."),
    },
    "Serve dashboards and alerts": {
        "up": ("up", "Run the exporter with Prometheus, Alertmanager and Grafana."),
        "serve": ("serve", "Run the Prometheus exporter."),
        "provision": ("provision", "Write the dashboards and rules for your own Prometheus and Grafana."),
        "metrics": ("metrics", "Print what /metrics would, once."),
    },
    "Look after an installation": {
        "doctor": ("doctor", "Check this node or installation, and say what to fix."),
        "ledger": ("ledger", "Back up, restore, check and prune the ledger."),
    },
}
COMMANDS = {name: row for rows in TASKS.values() for name, row in rows.items()}
EXAMPLES = {
    "run": "--storage azure --mount az:box=/data -- nextflow run main.nf",
    "job": "--step ALIGN -- bwa mem genome.fa reads.fq",
    "snakemake": "--pipeline rnaseq --storage nfs -- --cores 8",
    "cwl": "--pipeline rnaseq --storage nfs -- workflow.cwl inputs.yml",
    "import": "results/ --pipeline rnaseq --samples 8 --compute hpc --storage nfs",
    "export": "--level job --pipeline rnaseq -o jobs.csv",
    "runs": "list --pipeline rnaseq --status failed",
    "explain": "nightly-42",
    "report": "--pipeline rnaseq -o report.html",
    "compare": "--pipeline rnaseq --measure cost",
    "predict": "--pipeline rnaseq --samples 100 --compute hpc",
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
        if cmd_name in EXAMPLES:
            # \b keeps click from wrapping the line.
            command.epilog = f"\b\nExample:\n  datapilot {cmd_name} {EXAMPLES[cmd_name]}"
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for task, rows in TASKS.items():
            with formatter.section(task):
                formatter.write_dl([(name.ljust(width), summary) for name, (_, summary) in rows.items()])


def _defaults_for(command: click.Command, config: dict[str, str]) -> dict[str, Any]:
    inner = command.commands.items() if isinstance(command, click.Group) else ()
    # Only options that have a variable are settings: `runs label --storage` must never have a default.
    own = {p.name: config[p.name] for p in command.params if p.name in config and p.name and p.envvar}
    return own | {name: _defaults_for(subcommand, config) for name, subcommand in inner}


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="datapilot", message="%(prog)s %(version)s")
@click.pass_context
def datapilot(context: click.Context) -> None:
    """Measure pipeline runs, and compare compute and storage providers.

    \b
      datapilot run --storage nfs -- nextflow run main.nf    # measure a run
      datapilot import results/ --storage ceph               # or read one that you have
      datapilot compare                                      # see which is faster

    `datapilot COMMAND --help` describes a command.
    """
    name = context.invoked_subcommand
    if name and name not in MEASURING and (command := datapilot.get_command(context, name)):
        context.default_map = {name: _defaults_for(command, settings.read_config())}


def run_command_line() -> None:
    # Runs and jobs are many small records with no cycles, which the collector would walk after every 700 new objects.
    gc.set_threshold(20_000)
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
