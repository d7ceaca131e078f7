"""Find the best group in few runs: give each one run in every round, and drop those that are shown worse."""

from collections.abc import Iterable
from typing import Generic

from datapilot.analysis.comparison import WORSE, Group, ranking
from datapilot.analysis.contests import DOUBTFUL_FAILED
from datapilot.analysis.student import ALPHA

FAILURES_BORNE = 2
"""A group is given up with more failures than this, if those are half of its runs or more."""


def alpha_of(look: int) -> float:
    """Half of ALPHA for the first look, a sixth for the second, and so on. However many there are, they sum to less."""
    return ALPHA / (look * (look + 1))


class Race(Generic[Group]):
    """The lowest values win. With a `margin`, it is enough that no rival can be better by that share."""

    def __init__(self, groups: Iterable[Group], margin: float = 0) -> None:
        self.values: dict[Group, list[float]] = {group: [] for group in groups}
        self.failures = dict.fromkeys(self.values, 0)
        self.contenders = list(self.values)
        """The best mean first."""
        self._margin, self._looks, self._is_close_enough = margin, 0, False

    @property
    def is_over(self) -> bool:
        # The last one left may be so only because the others failed, and still needs runs of its own.
        is_alone = len(self.contenders) == 1 and len(self.values[self.contenders[0]]) > 1
        return is_alone or self._is_close_enough or not self.contenders

    def add(self, group: Group, value: float | None) -> None:
        """None is a run that failed."""
        if value is None:
            self.failures[group] += 1
        else:
            self.values[group].append(value)

    def is_doubted(self, group: Group) -> bool:
        return self.failures[group] >= max(DOUBTFUL_FAILED * (self.failures[group] + len(self.values[group])), 1)

    def has_failed(self, group: Group) -> bool:
        return self.failures[group] > FAILURES_BORNE and self.is_doubted(group)

    def judge(self) -> list[Group]:
        """Call it after each round. Returns the groups that it drops."""
        dropped = list(filter(self.has_failed, self.contenders))
        if any(len(own) > 1 for own in self.values.values()):
            self._looks += 1
            dropped += [group for group in self._worse(self.values) if group not in dropped]
        left = [group for group in self.contenders if group not in dropped]
        self.contenders = sorted(left, key=lambda g: (not (own := self.values[g]), sum(own) / (len(own) or 1)))
        if self._margin and self._looks and len(left) > 1:
            first = self.contenders[0]
            with_head_start = self.values | {first: [value / (1 + self._margin) for value in self.values[first]]}
            self._is_close_enough = self._worse(with_head_start) == self.contenders[1:]
        return dropped

    def _worse(self, values: dict[Group, list[float]]) -> list[Group]:
        """Dropped groups still show how much runs vary, but may no longer speak against others."""
        silent = {group for group in values if group not in self.contenders or self.is_doubted(group)}
        standings = ranking(values, doubted=silent, alpha=alpha_of(self._looks))
        worse = {standing.group for standing in standings if standing.verdict == WORSE}
        return [group for group in self.contenders if group in worse]
