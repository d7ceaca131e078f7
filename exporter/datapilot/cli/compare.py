"""datapilot compare"""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import click

from datapilot.analysis import comparison, regression, wording
from datapilot.analysis.answers import ranking_keys, ranking_rows
from datapilot.analysis.consistency import CHECKS
from datapilot.analysis.contests import MAX_SHOWN, PART_KEYS, Contest, Survey, checked_by, group_keys
from datapilot.analysis.energy import configured_estimator
from datapilot.analysis.gaps import Explainer, Gap
from datapilot.analysis.prices import configured_prices
from datapilot.analysis.run_values import COST, CRITERIA, WALL, Criterion, RunValues
from datapilot.analysis.wording import Scale
from datapilot.cli import options, output
from datapilot.cli.output import Column
from datapilot.errors import DatapilotError
from datapilot.model.labels import GROUP_LABELS, RUN_LABELS, UNKNOWN
from datapilot.model.tags import PREFIX
from datapilot.model.units import MISSING, counted
from datapilot.store import runs as stored_runs
from datapilot.store import selection
from datapilot.store.summary import CAVEATS, RunSummary, summary_of

REGRESSION_STATUS = 3
METERS = ("node_energy", "gpu_energy")
MAX_NAMES = 5
CHECK_KEYS = (*RUN_LABELS, "measure", "value", "runs", "mean", "difference", "low", "high", "verdict", "explanation")


class Question(NamedTuple):
    """What was asked, and where the answers come from."""

    criterion: Criterion
    values: RunValues
    explain: bool
    table_format: str
    by: str | None

    def scale(self, figures: Sequence[float], criterion: Criterion | None = None) -> Scale:
        return Scale.suiting(figures, (criterion or self.criterion).unit, self.values.currency)

    @property
    def steps(self) -> int | None:
        return None if self.explain else wording.STEPS_SHOWN


class Notes:
    """What an answer leaves out, or should be doubted for, gathered from one contest after another."""

    def __init__(self, question: Question) -> None:
        self._question = question
        criteria = (question.criterion, *([COST] if question.values.prices else []))
        self._left_out: dict[Criterion, Counter[str]] = {criterion: Counter() for criterion in criteria}
        self._doubts: Counter[str] = Counter()
        self._names: dict[str, list[str]] = defaultdict(list)
        self._unranked: list[str] = []
        self._meters: Counter[str] = Counter()
        self._contests, self._is_sampled, self._lacks_pipeline = 0, False, False

    def taking(self, contests: Iterable[Contest]) -> Iterator[Contest]:
        for contest in contests:
            self._contests += 1
            self._is_sampled |= contest.depth is not None
            self._lacks_pipeline |= contest.workload.pipeline == UNKNOWN
            for criterion, reasons in self._left_out.items():
                reasons.update(contest.left_out(criterion))
            for check, count, names in contest.doubtful_runs(MAX_NAMES):
                self._doubts[check] += count
                self._names[check] = [*self._names[check], *names][:MAX_NAMES]
            if self._question.criterion.key == "energy_joules":
                runs = (run for own in contest.detailed.values() for run in own)
                self._meters.update(caveat for run in runs for caveat in run.caveats if caveat in METERS)
            # A table for people has these under it.
            if self._question.table_format != "table":
                sentences = wording.unfairness(contest) + wording.unranked(contest, self._question.criterion)
                self._unranked += [f"{contest.workload}: {sentence}" for sentence in sentences]
            yield contest

    def sentences(self, survey: Survey, matching: int) -> Iterator[str]:
        if not matching:
            yield "No runs yet. Add some with `datapilot import`, `datapilot run` or `datapilot sweep`."
        yield from wording.coverage(survey, self._contests, is_sampled=self._is_sampled)
        if others := matching - survey.compared:
            by = self._question.by or ""
            untagged = f", without the tag {by.removeprefix(PREFIX)}" if by.startswith(PREFIX) else ""
            reasons_left = f"failed, unfinished, excluded{untagged} or counted in another run"
            yield f"Left out as {reasons_left}: {counted(others, 'run')}."
        yield from self._unranked
        for criterion, reasons in self._left_out.items():
            yield from wording.left_out(reasons, criterion)
        for caveat, count in sorted(self._meters.items()):
            yield f"In {counted(count, 'run')}, {CAVEATS[caveat]}"
        if self._lacks_pipeline:
            yield "Runs with no pipeline label are compared as if they did the same work. See `datapilot runs label`."
        for check, count in sorted(self._doubts.items()):
            more = f" and {count - MAX_NAMES:,} more" if count > MAX_NAMES else ""
            yield f"{CHECKS[check].title}, yet counted: {', '.join(self._names[check])}{more}."


def _label_or_tag(_context: click.Context, _option: click.Parameter, key: str | None) -> str | None:
    try:
        return None if key is None else checked_by(key)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command("compare")
@click.option(
    "--by", metavar="KEY", callback=_label_or_tag, help="Rank the values of this tag or label, not compute and storage."
)
@click.option(
    "--measure",
    type=click.Choice(list(CRITERIA), case_sensitive=False),
    default=WALL.key,
    show_default=True,
    metavar="COLUMN",
    help="What to rank by: cost, or a run's figure such as work_seconds or read_bytes.",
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
    by: str | None,
    measure: str,
    explain: bool,
    checked: str | None,
    tolerance: int,
    filters: dict[str, str],
    table_format: str,
    place: options.Place,
) -> None:
    """Rank combinations of compute and storage, for each pipeline and sample count.

    Differences are against the best mean, with Welch's 95% interval. Verdicts say which combinations
    could still be the best. With prices in datapilot.yaml, cost is shown against time.
    """
    if checked is not None and (filters or by):
        raise click.UsageError("--check takes the run's own labels, so it takes no label filter, tag or --by")
    criterion, prices = CRITERIA[measure], configured_prices()
    if criterion == COST and prices is None:
        raise DatapilotError("there is no cost without prices. Add a prices section to datapilot.yaml.")
    with place.ledger() as ledger, ledger.reading() as db:
        question = Question(criterion, RunValues(db, prices, configured_estimator()), explain, table_format, by)
        if checked is None:
            _rank(question, filters)
        elif _check(question, summary_of(db, stored_runs.id_of(db, checked)), tolerance / 100):
            sys.exit(REGRESSION_STATUS)


def _rank(question: Question, filters: Mapping[str, str]) -> None:
    matching = selection.count(question.values.db, filters)
    if not matching and stored_runs.count(question.values.db):
        raise DatapilotError("no run has these labels; `datapilot runs list` shows them")
    most = MAX_SHOWN if question.table_format == "table" else None
    survey, notes, criterion = Survey(question.values, filters, question.by, most), Notes(question), question.criterion
    if problem := survey.missing_tag():
        raise DatapilotError(problem)
    contests = notes.taking(survey.for_people() if most else survey.in_order())
    if question.table_format == "table":
        for position, contest in enumerate(one for one in contests if one.ranking(criterion)):
            click.echo("\n" if position else "", nl=False)
            _print_contest(question, contest)
    elif question.explain:
        parts = (
            contest.columns(combination) | row
            for contest in contests
            for combination, gap in contest.gaps(criterion, question.steps).items()
            for row in _part_rows(question, gap)
        )
        output.print_rows(parts, (*group_keys(question.by), *PART_KEYS), (), question.table_format)
    else:
        rows = (row for contest in contests for row in ranking_rows(contest, criterion))
        output.print_rows(rows, ranking_keys(question.by), (), question.table_format)
    for note in notes.sentences(survey, matching):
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


def _names(contest: Contest, combination: comparison.Combination) -> dict[str, str]:
    if contest.by is None:
        return {"Compute": combination.compute, "Storage": combination.storage}
    # A tag is shown as it is typed, which no title of another column is.
    return {contest.by.removeprefix(PREFIX) if ":" in contest.by else contest.by.capitalize(): str(combination)}


def _print_contest(question: Question, contest: Contest) -> None:
    criterion = question.criterion
    standings, gaps = contest.ranking(criterion), contest.gaps(criterion, question.steps)
    scale = question.scale([standing.mean.mean for standing in standings])
    scale = scale.resolving(standing.difference for standing in standings)
    click.echo(f"{contest.workload}: {criterion.title}\n{wording.headline(contest, criterion, scale)}\n")
    has_caveats = any(contest.records[standing.group].other_caveats for standing in standings)
    rows = [
        {
            **_names(contest, standing.group),
            "Runs": f"{standing.mean.runs:,}",
            "Mean": scale.text(standing.mean.mean),
            "SE": scale.text(standing.mean.standard_error),
            "Failed": wording.failure_text(contest.records[standing.group]),
            "Difference": scale.of_differences().text(standing.difference.value if standing.rank > 1 else None),
            "95% interval": scale.interval(*standing.difference.interval()),
            "Verdict": wording.verdict_text(standing, contest, criterion),
            **({"Caveat": contest.records[standing.group].other_caveats} if has_caveats else {}),
        }
        for standing in standings
    ]
    _print_texts(rows, (*_names(contest, standings[0].group), "Verdict", "Caveat"))
    sentences = wording.unranked(contest, criterion)
    for one in standings[1:]:
        if not question.explain and (text := wording.explanation(gaps[one.group])):
            sentences.append(f"{one.group}{'' if one.verdict == comparison.WORSE else ' (may be chance)'}: {text}")
    if sentences:
        click.echo("\n" + "\n".join(sentences))
    if question.explain:
        for combination, gap in gaps.items():
            _print_parts(question, gap, f"{combination} against {standings[0].group}")
    _print_trade_offs(question, contest)


def _print_parts(question: Question, gap: Gap, title: str) -> None:
    if not (parts := list(_part_rows(question, gap))):
        return
    scale = question.scale([max(abs(part["difference"]) for part in parts)])
    rows = [
        {
            "Kind": part["kind"],
            "Measure": part["measure"],
            "Difference": scale.of_differences().text(part["difference"]),
            "95% interval": scale.interval(part["ci_low"], part["ci_high"]),
            "Share": MISSING if part["share"] is None else f"{part['share']:z.1%}",
            "Name": part["name"],
        }
        for part in parts
    ]
    overlap = ". These are sums over jobs, which overlap in time" if question.criterion == WALL else ""
    click.echo(f"\n{title}{overlap}\n")
    _print_texts(rows, ("Kind", "Measure", "Name"))


def _print_trade_offs(question: Question, contest: Contest) -> None:
    if not (question.values.prices and (trade_offs := contest.trade_offs())):
        return
    click.echo(f"\nCost ({question.values.prices.scope}) against time\n")
    time = question.scale([one.time.mean for one in trade_offs.values()], WALL)
    has_rivals = len(contest.tried) > 1
    cost = question.scale([one.cost.mean for one in trade_offs.values()], COST)
    rows = [
        {
            **_names(contest, combination),
            "Runs": f"{one.cost.runs:,}",
            "Wall time": time.text(one.time.mean),
            "Cost per run": cost.text(one.cost.mean),
            "SE": cost.text(one.cost.standard_error),
            "Failed": wording.failure_text(contest.records[combination]),
        }
        | ({"Unbeaten on both": "cannot tell" if one.unbeaten is None else one.unbeaten} if has_rivals else {})
        for combination, one in trade_offs.items()
    ]
    _print_texts(rows, (*_names(contest, next(iter(trade_offs))), "Unbeaten on both"))


def _check(question: Question, run: RunSummary, tolerance: float) -> bool:
    """Print the result, and return whether it is a regression."""
    value, history, mean, (low, high), verdict = regression.check(run, question.criterion, question.values, tolerance)
    regressed = verdict == regression.REGRESSION
    gap = Explainer(history, question.criterion, question.values, question.steps).gap_of([run])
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
        output.print_rows(rows, (*GROUP_LABELS, *PART_KEYS), (), question.table_format)
    else:
        row: dict[str, Any] = run.labels._asdict() | {"measure": question.criterion.key, "value": value}
        row |= {"runs": len(history), "low": low, "high": high, "verdict": verdict, "explanation": explanation or None}
        row |= {"mean": mean.mean, "difference": value - mean.mean} if mean else {}
        output.print_rows([row], CHECK_KEYS, (), question.table_format)
    return regressed
