"""datapilot cluster"""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from datapilot import extras
from datapilot.analysis.clustering import profile as profiles
from datapilot.cli import options, output
from datapilot.cli.output import Column
from datapilot.errors import DatapilotError
from datapilot.importing.progress import progress_bar
from datapilot.model.units import counted
from datapilot.tables.delimited import column_name

if TYPE_CHECKING:
    from datapilot.analysis.clustering.datasets import Dataset
    from datapilot.analysis.clustering.exploration import Exploration

KEYS = ("id", "parent", "size", "application", "application_share", "marks")
COLUMNS = (
    Column("tree", "Cluster"),
    Column("size", "Jobs", "count"),
    Column("mostly", "Most common"),
    Column("marks", "Furthest from the average"),
)
MARKS_LISTED = 3
PLACES_LISTED = 3
_WRITTEN_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)


@click.command("cluster")
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=click.Path(path_type=Path, readable=False))
@click.option("--profile", "profile_name", metavar="P", help="A YAML file, ledger or darshan.  [default: by the data]")
@click.option("--write-profile", type=_WRITTEN_FILE, metavar="FILE", help="Also write the profile, for editing.")
@click.option(
    "-o",
    "--output",
    "page",
    type=_WRITTEN_FILE,
    callback=options.html_file,
    metavar="FILE",
    help="Write the page, as one HTML file.",
)
@options.label_filters
@options.table_format
@options.place
def command(
    paths: tuple[Path, ...],
    profile_name: str | None,
    write_profile: Path | None,
    page: Path | None,
    filters: dict[str, str],
    table_format: str,
    place: options.Place,
) -> None:
    """Group jobs by how they behave, in a hierarchy of clusters.

    The jobs are those of the ledger, or of each FILE: CSV or TSV tables, Darshan logs, or folders of logs.
    """
    if paths and filters:
        raise click.UsageError("Labels select runs of the ledger, so they cannot be used with files.")
    if write_profile and write_profile.exists():
        raise DatapilotError(f"{write_profile} exists, and may hold your edits; choose another name")
    own_profile = [Path(profile_name)] if profile_name and profile_name not in profiles.BUILT_IN else []
    if page and any(path and _is_same_file(page, path) for path in (*paths, *own_profile, write_profile)):
        raise DatapilotError(f"{page} is one of the inputs, or the profile; choose another name for the page")
    extras.require("cluster", "Clustering")
    from datapilot.analysis.clustering import datasets, exploration, inference
    from datapilot.report import cluster_page

    given = profiles.load(profile_name) if profile_name else None
    runs = None
    if paths:
        data = _read_files(paths, given)
    else:
        with place.ledger() as ledger, ledger.reading() as db:
            data = datasets.from_ledger(db, filters)
            runs = cluster_page.run_details(db, data.texts("run")) if page else None
        if filters and not data.places:
            raise DatapilotError("no run with jobs has these labels; `datapilot runs list` shows them")
    profile = given or (profiles.load(data.profile) if data.profile else inference.infer(data))
    is_inferred = not (given or data.profile)
    if write_profile:
        _write(write_profile, profiles.as_text(profile, is_inferred))
    elif is_inferred:
        kinds = ", ".join(counted(len(found), kind[:-1]) for kind, found in profile.features.items() if found)
        output.say(f"Inferred a profile with {kinds}. To see or change it, use --write-profile FILE.")

    result = exploration.explore(data, profile)
    if page:
        _write(page, cluster_page.render(result, runs=runs))
    _print(result, table_format)
    _account_for(result)


def _is_same_file(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else os.path.realpath(one) == os.path.realpath(other)


def _read_files(paths: tuple[Path, ...], profile: profiles.Profile | None) -> "Dataset":
    from datapilot.analysis.clustering import datasets

    named = [column_name(formula.text) for listed in profile.features.values() for formula in listed] if profile else []
    with progress_bar() as progress:
        return datasets.from_files(paths, named, lambda logs, total: progress.track(logs, total, description="Reading"))


def _write(path: Path, text: str) -> None:
    try:
        path.write_bytes(text.encode(errors="replace"))
    except OSError as error:
        raise DatapilotError(f"cannot write {path}: {error.strerror}") from None
    output.say(f"Wrote {path}.")


def _print(result: "Exploration", table_format: str) -> None:
    features = result.prepared.features
    application = result.prepared.application
    labels = dict(zip(application.values, application.labels, strict=True)) if application else {}
    rows: list[output.Row] = []
    depths: dict[int | None, int] = {None: -1}
    for cluster, summary in zip(result.tree.clusters, result.summaries, strict=True):
        depths[cluster.id] = depths[cluster.parent] + 1
        marks = (f"{features[m.feature].title} {'high' if m.deviation > 0 else 'low'}" for m in summary.marks)
        rows.append(
            {
                **cluster._asdict(),
                **summary._asdict(),
                "tree": f"{'  ' * depths[cluster.id]}{cluster.id}",
                "mostly": summary.application and f"{labels[summary.application]} ({summary.application_share:.0%})",
                "marks": ", ".join(list(marks)[:MARKS_LISTED]) or None,
            }
        )
    if table_format != "json":
        output.print_rows(rows, KEYS, COLUMNS, table_format)
        return
    kept = result.prepared.kept
    output.print_json(
        {
            "clusters": [{key: row[key] for key in KEYS} for row in rows],
            "assignments": result.assignments(),
            "rows": result.places,
            "dropped": [
                {"reason": reason, "count": len(found), "rows": found.tolist()}
                for reason, found in result.prepared.dropped
            ],
            "unusual": [
                {
                    "row": int(kept[job.row]),
                    "feature": features[job.feature].title,
                    "value": float(features[job.feature].values[job.row]),
                    "usual": job.usual,
                }
                for job in result.unusual
            ],
        }
    )


def _account_for(result: "Exploration") -> None:
    for reason, rows in result.prepared.dropped:
        places = "; ".join(result.places[row] for row in rows[:PLACES_LISTED])
        more = "; ..." if len(rows) > PLACES_LISTED else ""
        output.say(f"Dropped {counted(len(rows), 'job')}: {reason} ({places}{more})")
    for note in result.notes:
        output.say(note)
    finest = sum(cluster.splits_at is None for cluster in result.tree.clusters)
    found = f"{finest:,} finest clusters" if finest > 1 else "no groups stand apart"
    output.say(f"Clustered {len(result.prepared.kept):,} of {counted(len(result.places), 'job')}: {found}.")
