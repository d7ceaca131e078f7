"""datapilot compare"""

import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import click

from datapilot.analysis import comparison, regression, wording
from datapilot.analysis.answers import RANKING_KEYS, Answer, answers_for, ranking_rows
from datapilot.analysis.comparison import Combination, TradeOff
from datapilot.analysis.consistency import CHECKS, findings
from datapilot.analysis.gaps import Explainer, Gap
from datapilot.analysis.prices import configured_prices
from datapilot.analysis.run_values import COST, CRITERIA, WALL, Criterion, RunValues
from datapilot.analysis.wording import Scale
from datapilot.cli import options, output
from datapilot.cli.output import Column
from datapilot.errors import DatapilotError
from datapilot.model.labels import GROUP_LABELS, RUN_LABELS, UNKNOWN
from datapilot.model.units import MISSING, counted
from datapilot.store import runs as stored_runs
from datapilot.store.summary import RunSummary, summaries, summary_of

REGRESSION_STATUS = 3
MAX_NOTES = 5
PART_KEYS = (*GROUP_LABELS, "kind", "name", "measure", "difference", "ci_low", "ci_high", "share")
CHECK_KEYS = (*RUN_LABELS, "measure", "value", "runs", "mean", "difference", "low", "high", "verdict", "explanation")
_DOUBTS = ("fewer_jobs", "outlier", "partial_measures")


class Question(NamedTuple):
    """What was asked, and where the answers come from."""

    criterion: Criterion
    values: RunValues
    explain: bool
    table_format: str

    def scale(self, figures: Sequence[float], criterion: Criterion | None = None) -> Scale:
        return Scale.suiting(figures, (criterion or self.criterion).unit, self.values.currency)

    def explainer(self, base: Sequence[RunSummary]) -> Explainer:
        return Explainer(base, self.criterion, self.values, None if self.explain else wording.STEPS_SHOWN)


@click.command("compare")
@click.option(
    "--measure",
    type=click.Choice(list(CRITERIA), case_sensitive=False),
    default=WALL.key,
    show_default=True,
    metavar="COLUMN",
    help="What to rank by, lowest first: cost, or a run's figure such as work_seconds or read_bytes.",
)
@click.option("--explain", is_flag=True, help="List every phase and step of each gap.")
@click.option(
    "--check",
    "checked",
    metavar="RUN",
    help=f"Compare this run with the earlier ones of its labels. Exit with {REGRESSION_STATUS} on a regression.",
)
@click.option(
    "--tolerance",
    type=click.IntRange(min=0),
    default=round(regression.DEFAULT_TOLERANCE * 100),
    show_default=True,
    metavar="PERCENT",
    help="With --check, a change within this share of the mean is as usual.",
)
@options.label_filters
@options.table_format
@options.place
def command(
    measure: str,
    explain: bool,
    checked: str | None,
    tolerance: int,
    filters: dict[str, str],
    table_format: str,
    place: options.Place,
) -> None:
    """Rank combinations of compute and storage, for each pipeline and sample count.

    Differences are against the lowest mean, with Welch's 95% interval. Verdicts allow for the number
    of comparisons. With prices in datapilot.yaml, cost is shown against time.
    """
    if checked is not None and filters:
        raise click.UsageError("--check takes the run's own labels, so it takes no label filter")
    criterion, prices = CRITERIA[measure], configured_prices()
    if criterion == COST and prices is None:
        raise DatapilotError("there is no cost without prices. Add a prices section to datapilot.yaml.")
    with place.ledger() as ledger, ledger.reading() as db:
        question = Question(criterion, RunValues(db, prices), explain, table_format)
        everything = summaries(db)
        if checked is None:
            _rank(question, [run for run in everything if run.has_labels(filters)], everything)
        elif _check(question, summary_of(db, stored_runs.id_of(db, checked)), everything, tolerance / 100):
            sys.exit(REGRESSION_STATUS)


def _rank(question: Question, runs: list[RunSummary], everything: list[RunSummary]) -> None:
    if everything and not runs:
        raise DatapilotError("no run has these labels; `datapilot runs list` shows them")
    steps = None if question.explain else wording.STEPS_SHOWN
    answers = answers_for(runs, question.criterion, question.values, steps)
    if question.table_format == "table":
        for position, answer in enumerate(answers):
            click.echo("\n" if position else "", nl=False)
            _print_answer(question, answer)
    elif question.explain:
        rows = (
            answer.workload._asdict() | combination._asdict() | row
            for answer in answers
            for combination, gap in answer.gaps.items()
            for row in _part_rows(question, gap)
        )
        output.print_rows(rows, PART_KEYS, (), question.table_format)
    else:
        ranked = ranking_rows(answers, question.criterion, question.values)
        output.print_rows(ranked, RANKING_KEYS, (), question.table_format)
    for note in _notes(question, runs, everything):
        output.say(note)


def _part_rows(question: Question, gap: Gap) -> Iterator[dict[str, Any]]:
    is_cost = question.criterion == COST
    for kind, parts in (("cost" if is_cost else "phase", gap.phases), ("step", gap.steps)):
        for name, difference, share in parts:
            measure = gap.step_column if kind == "step" else COST.key if is_cost else f"{name.lower()}_seconds"
            low, high = difference.interval()
            row = {"kind": kind, "name": name, "measure": measure, "difference": difference.value}
            yield row | {"ci_low": low, "ci_high": high, "share": share}


def _print_texts(rows: Sequence[dict[str, Any]], left_aligned: Sequence[str]) -> None:
    """Rows of finished text, by title. Figures share a unit here, which `readable` would not let them."""
    figures = [title for title in rows[0] if title not in left_aligned]
    widths = {title: max(len(title), *(len(row[title]) for row in rows)) for title in figures}
    columns = [Column(title, title.rjust(widths.get(title, 0))) for title in rows[0]]
    output.print_table([row | {title: row[title].rjust(widths[title]) for title in figures} for row in rows], columns)


def _print_answer(question: Question, answer: Answer) -> None:
    standings = answer.standings
    scale = question.scale([standing.mean.mean for standing in standings])
    scale = scale.resolving(standing.difference for standing in standings)
    click.echo(f"{answer.workload}: {question.criterion.title}\n{wording.headline(standings, scale)}\n")
    rows = [
        {
            "Compute": standing.combination.compute,
            "Storage": standing.combination.storage,
            "Runs": f"{standing.mean.runs:,}",
            "Mean": scale.text(standing.mean.mean),
            "SE": scale.text(standing.mean.standard_error),
            "Difference": scale.text(standing.difference.value if standing.rank > 1 else None),
            "95% interval": scale.interval(*standing.difference.interval()),
            "Verdict": wording.verdict_text(standing, standings[0]),
        }
        for standing in standings
    ]
    _print_texts(rows, ("Compute", "Storage", "Verdict"))
    sentences = {
        f"{one.combination}{'' if one.verdict == comparison.WORSE else ' (may be chance)'}": text
        for one in standings[1:]
        if (text := wording.explanation(answer.gaps[one.combination]))
    }
    if question.explain:
        for combination, gap in answer.gaps.items():
            _print_parts(question, gap, f"{combination} against {standings[0].combination}")
    elif sentences:
        click.echo("\n" + "\n".join(f"{subject}: {text}" for subject, text in sentences.items()))
    if answer.trade_offs and question.values.prices:
        click.echo(f"\nCost ({question.values.prices.scope}) against time\n")
        _print_trade_offs(question, answer.trade_offs)


def _print_parts(question: Question, gap: Gap, title: str) -> None:
    if not (parts := list(_part_rows(question, gap))):
        return
    scale = question.scale([max(abs(part["difference"]) for part in parts)])
    rows = [
        {
            "Kind": part["kind"],
            "Measure": part["measure"],
            "Difference": scale.text(part["difference"]),
            "95% interval": scale.interval(part["ci_low"], part["ci_high"]),
            "Share": MISSING if part["share"] is None else f"{part['share']:z.1%}",
            "Name": part["name"],
        }
        for part in parts
    ]
    overlap = ". These are sums over jobs, which overlap in time" if question.criterion == WALL else ""
    click.echo(f"\n{title}{overlap}\n")
    _print_texts(rows, ("Kind", "Measure", "Name"))


def _print_trade_offs(question: Question, trade_offs: dict[Combination, TradeOff]) -> None:
    time = question.scale([one.time.mean for one in trade_offs.values()], WALL)
    cost = question.scale([one.cost.mean for one in trade_offs.values()], COST)
    rows = [
        {
            "Compute": combination.compute,
            "Storage": combination.storage,
            "Runs": f"{one.cost.runs:,}",
            "Wall time": time.text(one.time.mean),
            "Cost per run": cost.text(one.cost.mean),
            "SE": cost.text(one.cost.standard_error),
            "Unbeaten on both": one.unbeaten,
        }
        for combination, one in trade_offs.items()
    ]
    _print_texts(rows, ("Compute", "Storage", "Unbeaten on both"))


def _notes(question: Question, runs: list[RunSummary], everything: list[RunSummary]) -> Iterator[str]:
    """What the answer leaves out, or should be doubted for."""
    if not runs:
        yield "No runs yet. Add some with `datapilot import`, `datapilot run` or `datapilot sweep`."
    compared = {run.id: run for run in runs if run.compared}
    if others := len(runs) - len(compared):
        yield f"Left out as failed, unfinished or counted in another run: {counted(others, 'run')}."
    for criterion in dict.fromkeys((question.criterion, *([COST] if question.values.prices else []))):
        reasons = question.values.left_out(runs, criterion)
        yield from reasons[:MAX_NOTES]
        if len(reasons) > MAX_NOTES:
            yield f"No {criterion.key} for other runs, for {counted(len(reasons) - MAX_NOTES, 'more reason')}."
    if any(run.labels.pipeline == UNKNOWN for run in compared.values()):
        yield "Runs with no pipeline label are compared as if they did the same work. See `datapilot runs label`."
    found = [finding for finding in findings(everything) if finding.run.id in compared]
    for check in _DOUBTS:
        if names := [finding.run.labels.run for finding in found if finding.check == check]:
            more = f" and {len(names) - MAX_NOTES:,} more" if len(names) > MAX_NOTES else ""
            yield f"{CHECKS[check].title}, yet counted: {', '.join(names[:MAX_NOTES])}{more}."


def _check(question: Question, run: RunSummary, everything: list[RunSummary], tolerance: float) -> bool:
    """Print the result, and return whether it is a regression."""
    value, history, mean, (low, high), verdict = regression.check(
        run, everything, question.criterion, question.values, tolerance
    )
    regressed = verdict == regression.REGRESSION
    gap = question.explainer(history).gap_of([run])
    explanation = wording.explanation(gap) if regressed else ""
    if question.table_format == "table":
        scale = question.scale([value, mean.mean if mean else 0])
        click.echo(f"{run.labels.run}: {verdict}. {question.criterion.title} was {scale.text(value)}.")
        if mean is None or low is None:
            click.echo(f"It has {counted(len(history), 'earlier run')} with the same labels, and needs 2.")
        else:
            earlier = f"{counted(mean.runs, 'earlier run')} had a mean of {scale.text(mean.mean)}"
            click.echo(f"{earlier}; usual is {scale.interval(low, high)}. {explanation}".rstrip())
        if question.explain:
            _print_parts(question, gap, f"{run.labels.run} against its history")
    elif question.explain:
        rows = [run.labels._asdict() | part for part in _part_rows(question, gap)]
        output.print_rows(rows, PART_KEYS, (), question.table_format)
    else:
        row: dict[str, Any] = run.labels._asdict() | {"measure": question.criterion.key, "value": value}
        row |= {"runs": len(history), "low": low, "high": high, "verdict": verdict, "explanation": explanation or None}
        row |= {"mean": mean.mean, "difference": value - mean.mean} if mean else {}
        output.print_rows([row], CHECK_KEYS, (), question.table_format)
    return regressed
