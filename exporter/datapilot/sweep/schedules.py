"""Which trials a sweep runs: so many repeats of each point, or as few as tell which is best."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from datapilot.analysis.racing import Race
from datapilot.errors import InputError
from datapilot.model.labels import UNKNOWN
from datapilot.model.units import counted, readable
from datapilot.sweep.definition import MAX_TRIALS, Auto
from datapilot.sweep.state import State
from datapilot.sweep.trials import Grid, Trial

Execute = Callable[[Sequence[Trial], Callable[[], bool]], Iterator[Trial]]
"""Takes trials, and what says whether one more may start. Gives each once it has ended."""
Names = tuple[tuple[str, str], ...]


class Fixed:
    """Every point, so many times."""

    def __init__(self, grid: Grid, state: State, repeats: int) -> None:
        self._state = state
        self.trials = [trial for repeat in range(1, repeats + 1) for trial in grid.round(repeat)]
        """Those that are run, or have been."""
        self.total = len(self.trials)

    def begun(self) -> list[Trial]:
        return self.trials

    def is_done(self, trial: Trial) -> bool:
        return self._state.exit_status(trial) == 0

    def foreseen(self, *, afresh: bool) -> list[Trial]:
        return self.trials

    def run(self, execute: Execute) -> Iterator[Trial | str]:
        return execute([trial for trial in self.trials if not self.is_done(trial)], lambda: True)

    def verdicts(self) -> list[str]:
        return []


class Racing:
    """One race for each workload. All follows from the trials' outcomes, so a new start picks the races up again."""

    def __init__(self, grid: Grid, state: State, auto: Auto) -> None:
        self._grid, self._state, self._auto = grid, state, auto
        self.trials: list[Trial] = []
        self.total, self._seconds = None, 0.0
        entrants = defaultdict(list)
        for workload, entrant in map(self._place_of, grid.round(1)):
            entrants[workload].append(entrant)
        if all(len(own) == 1 for own in entrants.values()):
            cause = f"repeats: auto has only one {' and '.join(auto.by)} to choose from"
            raise InputError(grid.sweep.path, f"{cause}. To choose among the values of a parameter, add 'by: NAME'")
        self._races = {workload: Race(entrants[workload], auto.margin) for workload in sorted(entrants)}

    @property
    def budget(self) -> str:
        trials, seconds = self._auto[:2]
        limits = [counted(trials, "trial")] if trials < MAX_TRIALS or math.isinf(seconds) else []
        return " or ".join(limits if math.isinf(seconds) else [*limits, readable(seconds, "seconds")])

    def _place_of(self, trial: Trial) -> tuple[Names, Names]:
        """Its race, and who it is in that race."""
        group = trial.group.items()
        raced = tuple(pair for pair in group if pair[0] in self._auto.by)
        return tuple(pair for pair in group if pair not in raced), raced

    def begun(self) -> list[Trial]:
        rounds = ([t for t in self._grid.round(n) if self._state.log(t).exists()] for n in itertools.count(1))
        return [trial for own in itertools.takewhile(bool, rounds) for trial in own]

    def is_done(self, trial: Trial) -> bool:
        """A failure is a result too. It has been paid for from the budget, and the race has been judged by it."""
        return self._state.has_ended(trial)

    def _round(self, repeat: int) -> list[Trial]:
        def is_wanted(trial: Trial) -> bool:
            workload, entrant = self._place_of(trial)
            return not self._races[workload].is_over and entrant in self._races[workload].contenders

        return list(filter(is_wanted, self._grid.round(repeat)))[: self._auto.trials - len(self.trials)]

    def _has_time(self) -> bool:
        return self._seconds < self._auto.seconds

    def foreseen(self, *, afresh: bool) -> list[Trial]:
        """The trials that have ended, and those that are certain to come. It uses the schedule up."""
        for repeat in itertools.count(1):
            wanted = self._round(repeat)
            done = [] if afresh else [trial for trial in wanted if self.is_done(trial)]
            for trial in done:
                self._take(trial)
            if not wanted or len(done) < len(wanted):
                break
            self._judge(wanted)
        coming = [trial for trial in wanted if trial not in done] + (self._grid.round(2) if repeat == 1 else [])
        return self.trials + (coming if self._has_time() else [])

    def run(self, execute: Execute) -> Iterator[Trial | str]:
        """Gives each trial that has ended, and news of the races."""
        for repeat in itertools.count(1):
            before, waiting = len(self.trials), []
            for trial in self._round(repeat):
                if self.is_done(trial):
                    self._take(trial)
                else:
                    waiting.append(trial)
            for trial in execute(waiting, self._has_time):
                self._state.note_end(trial)
                self._take(trial)
                yield trial
            if len(self.trials) == before:
                return
            yield from self._judge(self.trials[before:])

    def _take(self, trial: Trial) -> None:
        (workload, entrant), seconds = self._place_of(trial), self._state.wall_seconds(trial)
        self.trials.append(trial)
        self._seconds += seconds or 0
        if self._state.exit_status(trial) != 0:
            self._races[workload].add(entrant, None)
        elif seconds is not None:
            self._races[workload].add(entrant, seconds)

    def _judge(self, latest: Sequence[Trial]) -> list[str]:
        said = []
        for workload in sorted({self._place_of(trial)[0] for trial in latest}):
            race = self._races[workload]
            for entrant in race.judge():
                why = "most of its trials fail" if race.has_failed(entrant) else "it is shown to be slower"
                said.append(f"{_title(workload)}: {_name(entrant)} gets no more trials, as {why}.")
        return said

    def verdicts(self) -> list[str]:
        return [f"{_title(workload)}: {self._verdict(race)}" for workload, race in self._races.items()]

    def _verdict(self, race: Race[Names]) -> str:
        if not race.contenders:
            return "the trials of every setting mostly failed."
        first, *rest = race.contenders
        if not race.is_over:
            return f"the budget is spent, and {' or '.join(map(_name, race.contenders))} could be the best."
        own = race.values[first]
        mean = f"{readable(sum(own) / len(own), 'seconds')} over {counted(len(own), 'run')}"
        mean += f", and {race.failures[first]:,} that failed" if race.failures[first] else ""
        if rest:
            margin, others = f"{100 * self._auto.margin:g}%", " or ".join(map(_name, rest))
            return f"{_name(first)} is within {margin} of the best ({mean}), though {others} could be the best."
        is_unopposed = all(map(race.has_failed, race.values.keys() - {first}))
        return f"{_name(first)} is {'the only one left' if is_unopposed else 'best'} ({mean})."


def _name(entrant: Names) -> str:
    return " / ".join(value for _, value in entrant)


def _title(workload: Names) -> str:
    return described(dict(workload))


def described(group: Mapping[str, str]) -> str:
    """Some or all of a trial's labels and parameters, for people."""
    rest = dict(group)
    pipeline, samples = rest.pop("pipeline", ""), rest.pop("samples", UNKNOWN)
    place = " / ".join(rest.pop(name) for name in ("compute", "storage") if name in rest)
    parts = [pipeline, "" if samples == UNKNOWN else counted(int(samples), "sample"), place]
    return ", ".join(filter(None, [*parts, *(f"{key}={value}" for key, value in rest.items())]))


def schedule_of(grid: Grid, state: State) -> Fixed | Racing:
    repeats = grid.sweep.repeats
    return Racing(grid, state, repeats) if isinstance(repeats, Auto) else Fixed(grid, state, repeats)
