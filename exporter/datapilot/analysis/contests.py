"""The ledger's runs as contests: for each pipeline and sample count, the combinations of compute and storage.

A survey `by` a label or a prefixed tag has its values in place of the combinations.

Means, verdicts and failure rates cover every run. Cost, outliers and what explains a gap need each run's details,
so in a large ledger they cover the newest runs of each combination.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from datapilot.analysis import comparison, consistency
from datapilot.analysis.comparison import Combination, Standing, TradeOff, Workload
from datapilot.analysis.gaps import Explainer, Gap
from datapilot.analysis.means import mean_of
from datapilot.analysis.run_values import COST, RESUMED, WALL, Criterion, RunValues, not_recorded
from datapilot.model.labels import GROUP_LABELS, UNKNOWN
from datapilot.model.tags import PREFIX, VERSION, checked_key
from datapilot.model.units import counted
from datapilot.store import rankings, selection, tags
from datapilot.store.rankings import Tried
from datapilot.store.summary import RunSummary

RUNS_IN_DETAIL, FEWEST_IN_DETAIL = 2000, 10
"""How many runs are read in detail: over all combinations, and at least of each."""
MAX_SHOWN, MAX_LONE_SHOWN = 300, 20
"""For people: combinations in all, and workloads that have nothing to compare."""
DOUBTFUL_FAILED, DOUBTFUL_SHORT = 0.5, 0.1
"""From these shares of its runs on, a combination's mean may flatter it. One short run in hundreds does not."""
LIKE_SHARES = 0.2
"""A failed run or two leave a design as good as balanced."""
FIGURE_KEYS = (
    *("measure", "rank", "runs", "mean", "standard_error", "difference", "ci_low", "ci_high"),
    *("p_value", "verdict", "more_runs", "wall_seconds", "cost", "currency", "unbeaten", "explanation"),
    *("failed_runs", "failure_rate", "caveat", "detailed_runs"),
)
PART_KEYS = ("kind", "name", "measure", "difference", "ci_low", "ci_high", "share")


def checked_by(key: str) -> str:
    """A label, or a tag with its prefix, from what the user typed. Raises ValueError."""
    if key.lower() in GROUP_LABELS:
        return key.lower()
    if key.lower() == "run":
        raise ValueError("single runs have no spread to rank them by; see `datapilot runs list`")
    return PREFIX + checked_key(key)


def column_of(by: str) -> str:
    """A tag's key, unless the rows have another column of that name."""
    key = by.removeprefix(PREFIX)
    return f"tag_{key}" if key in (*FIGURE_KEYS, *PART_KEYS) else key


def group_keys(by: str | None) -> tuple[str, ...]:
    return GROUP_LABELS if by is None else tuple(dict.fromkeys((*Workload._fields, column_of(by))))


def _are_unlike(mixes: Iterable[Counter[Hashable]]) -> bool:
    """Each mix counts the runs of one group by some trait."""
    shares = [{trait: runs / total for trait, runs in own.items()} for own in mixes if (total := own.total())]
    by_trait = ([own.get(trait, 0) for own in shares] for trait in set().union(*shares))
    return any(max(some) - min(some) > LIKE_SHARES for some in by_trait)


class Record(NamedTuple):
    """How a combination's runs fared."""

    tried: Tried
    short: int
    """Compared runs with fewer jobs than is usual for the workload, as a trace that was cut short has."""
    outlying: Sequence[str]
    """The names of such runs."""

    @property
    def failed(self) -> int:
        return self.tried.ended - self.tried.succeeded

    @property
    def failure_rate(self) -> float:
        return self.failed / self.tried.ended

    @property
    def is_doubted(self) -> bool:
        return self.failure_rate >= DOUBTFUL_FAILED or self.short >= max(DOUBTFUL_SHORT * self.tried.compared, 1)

    @property
    def caveat(self) -> str:
        """Every reason for doubt, in a few words each."""
        failures = f"{self.failed:,} of {counted(self.tried.ended, 'run')} failed" if self.failed else ""
        return "; ".join(filter(None, (failures, self.other_caveats)))

    @property
    def other_caveats(self) -> str:
        """For a table that has the failures in a column of their own."""
        counts = {
            "not timed whole": self.tried.succeeded - self.tried.timed,
            "short of jobs": self.short,
            "outlying": len(self.outlying),
            "partly measured": self.tried.partly_measured,
        }
        said = [f"{count:,} {words}" for words, count in counts.items() if count]
        said += ["mixes versions"] * (self.tried.first_version != self.tried.last_version)
        return "; ".join(said + ["no pipeline label"] * (self.tried.pipeline == UNKNOWN))


class Contest:
    """One workload. Each part is read from the ledger when it is first needed."""

    def __init__(
        self, values: RunValues, filters: Mapping[str, str], tried: Sequence[Tried], depth: int, by: str | None = None
    ) -> None:
        self.values, self._filters, self._depth, self.by = values, filters, depth, by
        self.workload = Workload(tried[0].pipeline, tried[0].samples)
        self.tried = {Combination(one.compute, one.storage, one.choice): one for one in tried}
        self._rankings: dict[Criterion, list[Standing[Combination]]] = {}

    def _labels(self, combination: Combination) -> dict[str, str]:
        return {**self._filters, **self.workload._asdict(), **self._own_labels(combination)}

    def _own_labels(self, combination: Combination) -> dict[str, str]:
        if self.by is None:
            return {"compute": combination.compute, "storage": combination.storage}
        return {self.by: combination.choice or UNKNOWN}

    def columns(self, combination: Combination) -> dict[str, str]:
        """The labels, or the tag, that tell a row's group from all others."""
        own = self._own_labels(combination).items()
        return self.workload._asdict() | {column_of(name): value for name, value in own}

    @property
    def versions(self) -> list[str]:
        """Some of the pipeline's versions among the compared runs, unless those are what is ranked."""
        found = {version for one in self.tried.values() for version in (one.first_version, one.last_version)}
        return [] if self.by in (PREFIX + VERSION, "pipeline") else sorted(filter(None, found))

    def is_confounded(self) -> bool:
        """Whether the values that are ranked had unlike shares of their runs on some compute and storage."""
        if self.by is None:
            return False
        mixes = []
        for where in self.tried:
            own: Counter[Hashable] = Counter()
            for (compute, storage), runs in rankings.places(self.values.db, self._labels(where)).items():
                own[self.by != "compute" and compute, self.by != "storage" and storage] += runs
            mixes.append(own)
        return _are_unlike(mixes)

    def unlike_tags(self) -> list[str]:
        """The tags, such as a sweep's parameters, of whose values the groups had unlike shares."""
        if len(self.tried) < 2:
            return []
        mixes: dict[str, dict[Combination, Counter[Hashable]]] = defaultdict(lambda: defaultdict(Counter))
        for where, runs in self.detailed.items():
            for run in runs:
                for key, value in run.tags.items():
                    mixes[key][where][value] += 1
        # Versions have a warning of their own, and a value that never repeats is a name and not a setting.
        return sorted(
            key
            for key, own in mixes.items()
            if key != VERSION
            and PREFIX + key != self.by
            and max(sum(own.values(), Counter[Hashable]()).values()) > 1
            and _are_unlike(own.values())
        )

    @property
    def depth(self) -> int | None:
        """How many of each combination's runs are read in detail, unless all are."""
        return self._depth if any(one.compared > self._depth for one in self.tried.values()) else None

    @cached_property
    def detailed(self) -> dict[Combination, list[RunSummary]]:
        return {where: rankings.newest(self.values.db, self._labels(where), self._depth) for where in self.tried}

    def _usual_jobs(self, where: Combination) -> int:
        if self.by in (None, "compute", "storage"):
            return self._usual_of_workload
        # Another version or aligner may well have other jobs.
        return rankings.usual_jobs(self.values.db, self.workload._asdict() | self._own_labels(where))

    @cached_property
    def _usual_of_workload(self) -> int:
        counts = {count for one in self.tried.values() if one.compared for count in (one.fewest_jobs, one.most_jobs)}
        # The runs that a filter hides also show what is usual.
        if len(counts) == 1 and self._filters.keys() <= set(Workload._fields):
            return counts.pop() or 0
        return rankings.usual_jobs(self.values.db, self.workload._asdict())

    @cached_property
    def records(self) -> dict[Combination, Record]:
        """Of every combination, also those that have no compared run."""
        found = {}
        for where, tried in self.tried.items():
            usual = self._usual_jobs(where)
            is_any_short = tried.fewest_jobs is not None and tried.fewest_jobs < usual
            short = rankings.count_short(self.values.db, self._labels(where), usual) if is_any_short else 0
            peers = self.detailed[where] if tried.compared >= consistency.MIN_RUNS_FOR_OUTLIERS else []
            found[where] = Record(tried, short, [finding.run.labels.run for finding in consistency.outliers(peers)])
        return found

    def doubtful_runs(self, limit: int) -> Iterator[tuple[str, int, Sequence[str]]]:
        """For each combination and check of `consistency`: how many counted runs it applies to, and some names."""
        for where, (tried, short, outlying) in self.records.items():
            db, labels = self.values.db, self._labels(where)
            if short:
                yield "fewer_jobs", short, rankings.names_of_short(db, labels, self._usual_jobs(where), limit)
            if outlying:
                yield "outlier", len(outlying), outlying
            if tried.partly_measured:
                yield "partial_measures", tried.partly_measured, rankings.names_of_partly_measured(db, labels, limit)

    def _having(self, where: Combination, criterion: Criterion) -> dict[int, float]:
        found = ((run.id, self.values.value(run, criterion)) for run in self.detailed[where])
        return {run: value for run, value in found if value is not None}

    def _values(self, criterion: Criterion) -> dict[Combination, list[float]]:
        if criterion.key not in rankings.FIGURES:
            return {where: list(self._having(where, criterion).values()) for where in self.tried}
        return {where: rankings.values(self.values.db, self._labels(where), criterion.key) for where in self.tried}

    def _doubted(self) -> set[Combination]:
        return {where for where, record in self.records.items() if record.is_doubted}

    def ranking(self, criterion: Criterion) -> list[Standing[Combination]]:
        if criterion not in self._rankings:
            self._rankings[criterion] = comparison.ranking(
                self._values(criterion), higher_is_better=criterion.higher_is_better, doubted=self._doubted()
            )
        return self._rankings[criterion]

    def gaps(self, criterion: Criterion, steps: int | None) -> dict[Combination, Gap]:
        """Of each ranked combination to the first. `steps` is how many of them explain a gap. With None, all do."""

        def runs_of(standing: Standing[Combination]) -> list[RunSummary]:
            having = self._having(standing.group, criterion)
            return [run for run in self.detailed[standing.group] if run.id in having]

        if len(standings := self.ranking(criterion)) < 2:
            return {}
        explainer = Explainer(runs_of(standings[0]), criterion, self.values, steps)
        return {standing.group: explainer.gap_of(runs_of(standing)) for standing in standings[1:]}

    def trade_offs(self) -> dict[Combination, TradeOff]:
        if self.values.prices is None:
            return {}
        times = {standing.group: standing.mean for standing in self.ranking(WALL)}
        costs = {where: mean_of(own) for where, own in self._values(COST).items() if own}
        return comparison.trade_offs(times, costs, self._doubted())

    def left_out(self, criterion: Criterion) -> Counter[str]:
        """How many compared runs have no value, by the reason."""
        if criterion.key not in rankings.FIGURES:
            found = (self.values.value_or_reason(run, criterion) for own in self.detailed.values() for run in own)
            return Counter(reason for reason in found if isinstance(reason, str))
        lacking = sum(one.compared for one in self.tried.values()) - sum(s.mean.runs for s in self.ranking(criterion))
        resumed = sum(one.resumed for one in self.tried.values()) if criterion == WALL else 0
        return +Counter({RESUMED: resumed, not_recorded(criterion): lacking - resumed})


class Survey:
    """The workloads of the ended runs that have these labels. It costs one pass over an index."""

    def __init__(
        self, values: RunValues, filters: Mapping[str, str], by: str | None = None, most: int | None = None
    ) -> None:
        """Who takes no more than the `most` wanted workloads need not wait for the others to be read."""
        self._values, self._filters, self.by = values, filters, by
        # With fewer, the combinations that are left unread could change the depth.
        length = most and max(most, RUNS_IN_DETAIL // FEWEST_IN_DETAIL)
        pipelines = selection.shortlist(values.db, filters, length, ranked=True) if length and by is None else None
        everything = rankings.tried(values.db, filters, by, pipelines)
        grouped = (list(own) for _, own in groupby(everything, key=itemgetter(0, 1)))
        self.workloads = [own for own in grouped if any(one.compared for one in own)]
        """Each as its combinations, in the order of the labels' text."""
        counts = [one.compared for one in everything if one.compared]
        self.compared, self.workload_count = (
            (sum(counts), len(self.workloads)) if pipelines is None else rankings.size(values.db, filters)
        )
        self.depth = RUNS_IN_DETAIL
        if self.compared > RUNS_IN_DETAIL:
            self.depth = max(RUNS_IN_DETAIL // len(counts), FEWEST_IN_DETAIL)

    def missing_tag(self) -> str | None:
        """What to say where no run has the tag to rank by, which is most likely mistyped."""
        if self.workloads or not (self.by and self.by.startswith(PREFIX)):
            return None
        known = ", ".join(tags.keys(self._values.db)) or "none"
        return f"no compared run has the tag {self.by.removeprefix(PREFIX)}; the ledger has {known}"

    def contest(self, tried: Sequence[Tried]) -> Contest:
        return Contest(self._values, self._filters, tried, self.depth, self.by)

    def in_order(self) -> Iterator[Contest]:
        """All of them, by pipeline and sample count."""
        return map(self.contest, sorted(self.workloads, key=order_of))

    def most_wanted(self) -> list[list[Tried]]:
        """Those with something to compare first, and of them the latest to run."""
        return sorted(self.workloads, key=lambda own: (len(own) == 1, -max(one.latest for one in own)))

    def for_people(self) -> list[Contest]:
        """As many of the most wanted as one would read, by pipeline and sample count. Lone ones go last."""
        chosen, combinations, lone = [], 0, 0
        for own in self.most_wanted():
            if combinations >= MAX_SHOWN or lone >= MAX_LONE_SHOWN:
                break
            chosen.append(own)
            combinations, lone = combinations + len(own), lone + (len(own) == 1)
        return [self.contest(own) for own in sorted(chosen, key=lambda own: (len(own) == 1, order_of(own)))]


def order_of(tried: Sequence[Tried]) -> tuple[str, float]:
    return Workload(tried[0].pipeline, tried[0].samples).order()
