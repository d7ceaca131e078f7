"""datapilot agent"""

import os
import signal
import threading

import click

from datapilot.cli import measuring, output
from datapilot.probe.agent.watch import Agent
from datapilot.probe.context import Context


@click.command("agent")
@measuring.flags(*measuring.OF_A_RUN)
def command(flags: dict[str, str]) -> None:
    """Measure this node's Slurm jobs without wrapping them: yours, or as root everyone's.

    Start it on each compute node. It samples every second until it gets Ctrl-C or SIGTERM.

    A job's comment sets its labels, as in `sbatch --comment 'run=trial-1 storage=nfs'`. The labels
    given here fill in the rest. A job that names no run is a run of its own, as is an array.
    """
    agent, stop = Agent(Context(flags)), threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    output.say(f"Watching {'your' if os.geteuid() else 'all'} Slurm jobs on {agent.node}.")
    agent.run(stop)
