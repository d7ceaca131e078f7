"""Figures that someone typed in for a run that is known already, such as the size of its inputs."""

from datapilot.identity.facts import Facts
from datapilot.identity.labels import Claim, Weight
from datapilot.model.records import RunTable

_PARTS = ("totals", "rclone", "files")


def only_adds(facts: Facts) -> bool:
    """Whether a row of a run table says too little of its run to be found by anything but the name."""
    if (table := facts.table) is None or table.totals is None or facts.run_id or facts.launch:
        return False
    run = facts.statements["table"]
    has_jobs = table.jobs is not None or table.jobs_by_status or table.job_key
    return not (has_jobs or run.started_at or run.ended_at or "work_seconds" in table.totals)


def with_figures(stored: Facts, row: Facts) -> Facts:
    """The row's claims, with one for each figure. Like a flag, the latest corrects those before it."""
    claims = {name: claim for name, claim in row.claims.items() if name != "run"}
    for part in _PARTS:
        for column, value in getattr(row.table, part).items():
            claims[f"{part}:{column}"] = Claim(int(Weight.FLAG), 0, repr(float(value)))
    return stored._replace(claims=claims)


def table_of(facts: Facts) -> RunTable | None:
    """What tables state of the run. A typed figure comes before an exported one."""
    table = facts.table
    for name, claim in facts.claims.items():
        part, _, column = name.partition(":")
        if part in _PARTS:
            table = table or RunTable()
            value = round(float(claim.value)) if part == "files" else float(claim.value)
            table = table._replace(**{part: {**(getattr(table, part) or {}), column: value}})  # type: ignore[arg-type]
    return table
