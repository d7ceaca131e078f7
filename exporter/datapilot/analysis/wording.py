"""Comparisons in words, the same on the command line and in the report."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from datapilot.analysis.best import MAX_MORE_RUNS
from datapilot.analysis.comparison import ALONE, BEST, UNDECIDED, WORSE, Combination, Standing
from datapilot.analysis.contests import Contest, Record, Survey
from datapilot.analysis.gaps import Gap, Part
from datapilot.analysis.run_values import Criterion
from datapilot.analysis.student import Difference
from datapilot.model.units import MISSING, SCALES, counted

NOTABLE_SHARE = 0.1
STEPS_NAMED, STEPS_SHOWN = 3, 5
COMBINATIONS_NAMED, MAX_REASONS = 4, 5
# From this magnitude on: the size of the unit, and its name. Minutes go far, as gaps are small beside means.
_UNITS = {
    **SCALES,
    "seconds": ((0, 0.001, "ms"), (1, 1, "s"), (600, 60, "min"), (60_000, 3600, "h")),
    "ratio": ((0, 0.01, "%"),),
    "bytes": tuple((n and 1024**n, 1024**n, name) for n, name in enumerate(("B", "KiB", "MiB", "GiB", "TiB", "PiB"))),
}


class Scale(NamedTuple):
    """One unit for figures that are read side by side."""

    size: float
    name: str
    decimals: int

    @classmethod
    def suiting(cls, figures: Iterable[float], unit: str, currency: str = "") -> "Scale":
        magnitudes = [abs(figure) for figure in figures if figure] or [1]
        steps = _UNITS.get(unit, ((0, 1, currency if unit == "money" else ""),))
        _, size, name = [step for step in steps if max(magnitudes) >= step[0]][-1]
        # The least of them keeps three digits.
        decimals = 2 - math.floor(math.log10(min(magnitudes) / size))
        return cls(size, name, min(max(decimals, 2 if unit == "money" else 1), 8))

    def resolving(self, differences: Iterable[Difference]) -> "Scale":
        """With up to three more decimals, so that a small gap between large means does not read as zero."""
        sizes = [size for one in differences if (size := max(abs(one.value), one.standard_error or 0))]
        needed = -math.floor(math.log10(min(sizes) / self.size)) if sizes else 0
        return self._replace(decimals=min(max(self.decimals, needed), self.decimals + 3))

    def number(self, value: float) -> str:
        return f"{value / self.size:z,.{self.decimals}f}"

    def text(self, value: float | None) -> str:
        return MISSING if value is None else f"{self.number(value)} {self.name}".rstrip()

    def of_differences(self) -> "Scale":
        """From 18% to 45% is 27 points. Called 27% more, it would read as a far smaller gain."""
        return self._replace(name="points") if self.name == "%" else self

    def interval(self, low: float | None, high: float | None) -> str:
        return MISSING if low is None or high is None else f"{self.number(low)} to {self.number(high)}"

    def with_interval(self, difference: Difference) -> str:
        if difference.standard_error is None:
            return self.text(difference.value)
        return f"{self.text(difference.value)} ({self.interval(*difference.interval())})"


def verdict_text(standing: Standing[Combination], contest: Contest, criterion: Criterion) -> str:
    """The verdict, with what would settle it."""
    if standing.verdict != UNDECIDED:
        return standing.verdict
    first = contest.ranking(criterion)[0]
    if contest.records[first.group].is_doubted:
        return f"{UNDECIDED}: the first is in doubt"
    if standing.more_runs is not None:
        return f"{UNDECIDED}: about {counted(standing.more_runs, 'more run')} of each"
    if standing.mean.runs == first.mean.runs == 1:
        return f"{UNDECIDED}: needs a second run of each"
    return f"{UNDECIDED}: too close for {MAX_MORE_RUNS:,} more runs"


def failure_text(record: Record) -> str:
    return f"{record.failed:,} of {record.tried.ended:,}"


def headline(contest: Contest, criterion: Criterion, scale: Scale) -> str:
    """What is known already, even where no one combination is best."""
    first, *others = standings = contest.ranking(criterion)
    record = contest.records[first.group]
    caveat = f" Caveat for {first.group}: {record.caveat}." if record.failed or record.short else ""
    caveat += "".join(f" {sentence}" for sentence in unfairness(contest))
    if first.verdict == ALONE:
        return f"Only {first.group} has this figure, so there is nothing to compare.{caveat}"
    if first.verdict == BEST:
        gap = others[0].difference
        lead = scale.of_differences().with_interval(gap._replace(value=abs(gap.value)))
        direction = "more" if criterion.higher_is_better else "less"
        return f"{first.group} is best: {lead} {direction} than {others[0].group}.{caveat}"
    close = [str(one.group) for one in standings if one.verdict != WORSE]
    worse = [one.group for one in standings if one.verdict == WORSE]
    if len(close) > COMBINATIONS_NAMED + 1:
        close[COMBINATIONS_NAMED:] = [counted(len(close) - COMBINATIONS_NAMED, "other")]
    known = f"The other {len(worse):,} are worse" if worse[1:] else f"{worse[0]} is worse" if worse else ""
    return (
        f"Cannot tell yet: {_listed(close, 'or')} could be the best. {known or 'None is known to be worse'}."
        f" {first.group} has the {'highest' if criterion.higher_is_better else 'lowest'} mean.{caveat}"
    )


def unfairness(contest: Contest) -> list[str]:
    """What else differs between the runs, and so may be the cause of a gap."""
    said = []
    if len(versions := contest.versions) > 1:
        said.append(f"The runs mix versions of the pipeline, such as {versions[0]} and {versions[-1]}.")
    if contest.is_confounded():
        said.append("The groups did not run on the same mix of compute and storage, so the gap may come from that.")
    if keys := contest.unlike_tags()[:MAX_REASONS]:
        said.append(f"The groups differ in their runs' {_listed(keys, 'and')}, so the gap may come from that.")
    return said


def unranked(contest: Contest, criterion: Criterion) -> list[str]:
    """A sentence for each combination that was tried and has no place, as one whose runs all failed."""
    ranked = {standing.group for standing in contest.ranking(criterion)}
    left = ((where, record) for where, record in contest.records.items() if where not in ranked)
    return [f"{where} is not ranked: {record.caveat}." for where, record in left if record.failed]


def left_out(reasons: Counter[str], criterion: Criterion) -> list[str]:
    """A sentence for each reason why compared runs have no value, the commonest first."""
    said = [f"No {criterion.key} for {counted(runs, 'run')}: {why}." for why, runs in reasons.most_common(MAX_REASONS)]
    if len(reasons) > MAX_REASONS:
        said.append(f"No {criterion.key} for other runs, for {counted(len(reasons) - MAX_REASONS, 'more reason')}.")
    return said


def coverage(survey: Survey, shown: int, *, is_sampled: bool) -> list[str]:
    """What an answer of this many workloads does not cover. `is_sampled` says that some were not read whole."""
    said = []
    if shown < survey.workload_count:
        said.append(
            f"This shows {shown:,} of {survey.workload_count:,} pipelines and sample counts: the latest, beginning"
            " with those that have something to compare. Filter by pipeline for another, or get all with"
            " `datapilot compare --format csv`."
        )
    if is_sampled:
        said.append(
            f"Cost, outliers and what explains a gap cover the newest {survey.depth:,} compared runs of each"
            " combination; a narrower filter covers more. Rankings by other measures cover every compared run."
        )
    return said


def explanation(gap: Gap) -> str:
    """Empty where nothing is known of the gap's parts."""
    sentences = []
    notable = [part for part in gap.phases if (part.share or 0) >= NOTABLE_SHARE]
    if notable and len(gap.phases) > 1:
        rest = [part.name for part in gap.phases if part not in notable]
        denial = f", not {_listed(rest, 'or')}" if rest else ""
        sentences.append(f"The gap is in {_listed([_with_share(p, p.name) for p in notable], 'and')}{denial}.")
    if grown := [part for part in gap.steps[:STEPS_NAMED] if part.difference.value > 0]:
        names = step_names(gap.steps)
        sentences.append(f"Steps that add most: {', '.join(_with_share(part, names[part.name]) for part in grown)}.")
    return " ".join(sentences)


def step_names(parts: Sequence[Part]) -> dict[str, str]:
    return distinct_names(part.name for part in parts)


def distinct_names(steps: Iterable[str]) -> dict[str, str]:
    """Short names. A process that several workflows use keeps as many of them as tell it apart."""
    endings = {step: _endings(step) for step in steps}
    uses = Counter(ending for own in endings.values() for ending in own)
    return {
        step: next((ending for ending in own if ending and uses[ending] == 1), step) for step, own in endings.items()
    }


def _endings(step: str) -> list[str]:
    """The shortest first. Only what could be a workflow's name is cut off, so that a time of day stays whole."""
    workflows = re.match(r"(?:[^\W\d]\w*:(?=[^\W\d]))*", step)
    return [step.split(":", cut)[-1] for cut in range(workflows[0].count(":") if workflows else 0, -1, -1)]


def _with_share(part: Part, name: str) -> str:
    return name if part.share is None else f"{name} ({part.share:.0%})"


def _listed(words: Sequence[str], joint: str) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} {joint} {words[-1]}"
