"""datapilot push"""

import sys

import click

from datapilot.cli import measuring, output
from datapilot.model.units import counted
from datapilot.probe.context import DELIVERY_KEYS, Context
from datapilot.probe.push import Server
from datapilot.probe.resend import resend


@click.command("push")
@measuring.flags(*DELIVERY_KEYS)
def command(flags: dict[str, str]) -> None:
    """Send the records that wait in this node's spool because the exporter could not be reached."""
    context = Context(flags)
    values = context.values
    if "server" not in values:
        raise click.UsageError("Give the exporter's address with --server or DATAPILOT_SERVER.")
    result = resend(Server(values["server"], values.get("token_file"), values.get("ca_file")), context.spool_dir)
    for problem in result.problems:
        output.say(f"datapilot: {problem}")
    output.say(f"Sent {counted(result.sent, 'file')}; {result.waiting:,} still waiting in {context.spool_dir}.")
    sys.exit(1 if result.problems else 0)
