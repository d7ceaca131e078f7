"""datapilot correlate"""

from pathlib import Path

import click

from datapilot import extras
from datapilot.analysis.wording import distinct_names
from datapilot.cli import options, output
from datapilot.cli.output import Column
from datapilot.errors import DatapilotError

KEYS = ("step", "input", "feature", "pearson", "spearman", "n")
COLUMNS = (
    *(Column("step", "Step"), Column("input", "Input"), Column("feature", "Feature")),
    *(Column("pearson", "Pearson"), Column("spearman", "Spearman"), Column("n", "n", "count")),
)


@click.command("correlate")
@click.argument("file", required=False, type=click.Path(path_type=Path, readable=False))
@click.option("--target", metavar="COLUMN", help="The elapsed time.  [default: work_seconds, or a name like runtime]")
@click.option(
    "--input", "by_input", metavar="COLUMN", help="What tells one input from another.  [default: input, or input_bytes]"
)
@click.option(
    "-o",
    "--output",
    "destination",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    callback=options.html_file,
    metavar="FILE",
    help="Also write a heat map, as one HTML file that works offline.",
)
@options.label_filters
@options.table_format
@options.place
def command(
    file: Path | None,
    target: str | None,
    by_input: str | None,
    destination: Path | None,
    filters: dict[str, str],
    table_format: str,
    place: options.Place,
) -> None:
    """Show how each feature of a job correlates with its elapsed time, in the ledger or in any table."""
    if file and filters:
        raise click.UsageError(
            f"--{next(iter(filters)).partition(':')[0]} selects runs of the ledger, so it takes no FILE"
        )
    if file and destination and file.resolve() == destination.resolve():
        raise click.UsageError("the heat map would overwrite the table; choose another --output")
    extras.require("analysis", "Correlating")
    from datapilot.analysis import correlation
    from datapilot.report import heat_map

    if file:
        seen = correlation.from_table(file, target, by_input)
    else:
        with place.ledger() as ledger, ledger.reading() as db:
            seen = correlation.from_ledger(db, filters, target, by_input)
    for note in seen.notes:
        output.say(note)
    if not (found := correlation.correlations(seen)):
        where = (
            f"{file} has no row" if file else f"the ledger has no finished job{' with these labels' * bool(filters)}"
        )
        raise DatapilotError(f"{where} that gives both {seen.target} and a feature to compare it with")
    if destination:
        try:
            destination.write_bytes(heat_map.render(seen, found, file.name if file else "the ledger", filters).encode())
        except OSError as error:
            raise DatapilotError(f"cannot write {destination}: {error.strerror}") from None

    rows = [one._asdict() for one in found]
    has_inputs = any(one.input is not None for one in found)
    if table_format == "table":
        names = distinct_names({one.step for one in found})
        for row in rows:
            row["step"] = names[row["step"]]
            row |= {key: f"{row[key]:+.3f}" for key in ("pearson", "spearman") if row[key] is not None}
            row["input"] = row["input"] or correlation.ALL_ROWS
    output.print_rows(rows, KEYS, [column for column in COLUMNS if has_inputs or column.key != "input"], table_format)
    output.say(f"Correlations with {seen.target}.{f' Wrote {destination}.' if destination else ''}")
    if not has_inputs:
        hint = (
            "--input COLUMN says which column names the input"
            if file
            else "--input job takes a job's name as its input"
        )
        output.say(
            f"No input is known to recur in {correlation.MIN_JOBS} jobs of a step{'' if by_input else f'; {hint}'}."
        )
