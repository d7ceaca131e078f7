"""datapilot explain"""

import re
import shutil
import textwrap
import time

import click

from datapilot.analysis.explanation.document import document
from datapilot.analysis.explanation.findings import explain
from datapilot.analysis.explanation.sentences import answers
from datapilot.analysis.prices import configured_prices
from datapilot.cli import options, output
from datapilot.model.units import counted, readable
from datapilot.store import runs
from datapilot.store.settle import settled
from datapilot.store.summary import CAVEATS, summary_of

WIDEST_TEXT = 120
_BEFORE_UNIT = re.compile(r"(?<=\d) (?=(?:m?s|min|h|[KMGT]iB)\b)")
_OUTCOMES = {"running": "is running", "lost": "was lost"}


@click.command("explain")
@click.argument("name", metavar="RUN")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    show_default=True,
    help="Sentences, or the same with all their figures.",
)
@options.place
def command(name: str, output_format: str, place: options.Place) -> None:
    """Say why a run failed, what it wasted, what bounded its wall time, and how far it is."""
    prices = configured_prices()
    with place.ledger() as ledger, settled(ledger) as db:
        found = explain(db, summary_of(db, runs.id_of(db, name)), prices, time.time())
    if output_format == "json":
        output.print_json(document(found))
        return
    run = found.run
    wall = f" after {readable(run.wall_seconds, 'seconds')}" if run.wall_seconds is not None else ""
    click.echo(f"{name} {_OUTCOMES.get(run.status, run.status)}{wall}, with {counted(run.job_count, 'job')}.")
    for answer in answers(found):
        click.secho(f"\n{answer.question}", bold=True)
        for sentence in answer.sentences:
            click.echo(_wrapped(sentence))
    for caveat in run.caveats:
        click.echo(f"\n{_wrapped(f'Note: {CAVEATS[caveat]}').lstrip()}")


def _wrapped(sentence: str) -> str:
    # People copy commands and paths, so those stay on one line.
    if "`" in sentence:
        return f"  {sentence}"
    width = min(shutil.get_terminal_size((WIDEST_TEXT, 24)).columns, WIDEST_TEXT)
    lines = textwrap.fill(
        _BEFORE_UNIT.sub("\0", sentence),
        width,
        initial_indent="  ",
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return lines.replace("\0", " ")
