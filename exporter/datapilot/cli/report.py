"""datapilot report"""

import click

from datapilot.cli import options, output
from datapilot.errors import DatapilotError
from datapilot.model.units import counted
from datapilot.report import comparison_page


@click.command("report")
@click.option(
    "-o",
    "--output",
    "destination",
    required=True,
    type=click.Path(dir_okay=False, allow_dash=True, readable=False),
    callback=options.html_file,
    metavar="FILE",
    help="Where to write the report. With -, to stdout.",
)
@options.label_filters
@options.keep_steps
@options.place
def command(destination: str, filters: dict[str, str], keep_steps: str, place: options.Place) -> None:
    """Write the comparison as one HTML file, which works offline."""
    patterns = [pattern.strip() for pattern in keep_steps.split(",") if pattern.strip()]
    # Taking in the spool has settled the ledger. A plain read then keeps no writer waiting.
    with place.ledger() as ledger, ledger.reading() as db:
        page = comparison_page.render(db, filters=filters, keep_steps=patterns)
    if filters and not page.runs:
        raise DatapilotError("no run has these labels; `datapilot runs list` shows them")
    try:
        with click.open_file(destination, "wb") as file:
            file.write(page.html.encode())
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DatapilotError(f"cannot write {destination}: {error.strerror}") from None
    if page.coverage:
        output.say(f"{page.coverage} Give a label such as --pipeline to see others.")
    if not page.runs:
        output.say(f"No runs in {place.data_dir} yet. Add some with `datapilot import` or `datapilot job`.")
    elif destination != "-":
        output.say(f"Wrote {destination}, with {counted(page.runs, 'run')}.")
