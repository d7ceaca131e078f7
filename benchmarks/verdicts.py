"""How often the verdicts name the best provider, and how often they wrong it, in seeded simulations.

Usage: python -m benchmarks.verdicts [--tuning]

The baseline is Welch's test of each mean against the lowest, corrected by Holm's method for all pairs.
--tuning tries the constants of datapilot.analysis.best, on other designs and seeds than the published ones.
"""

import itertools
import math
import random
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple
from unittest import mock

from datapilot.analysis import best
from datapilot.analysis.means import Mean, mean_of
from datapilot.analysis.student import ALPHA, welch

TRIALS, TUNING_TRIALS = 2000, 400
Rule = Callable[[Sequence[Mean]], set[int]]
"""From means, the lowest first, to the positions of those that are called worse."""


class Design(NamedTuple):
    """Provider 0 is the best. Each pair is a range, from which every provider draws anew in each trial."""

    providers: int
    runs: tuple[int, int]
    noise: tuple[float, float]
    slower: tuple[float, float] = (1.4, 3)
    noisy: tuple[int, float] | None = None
    """One provider, and its noise."""


PUBLISHED = {
    "12 providers, 3 runs, 8% noise": Design(12, (3, 3), (0.08, 0.08)),
    "Unequal noise, 3 to 15%": Design(12, (3, 3), (0.03, 0.15)),
    "Unequal counts, 2 to 6 runs": Design(12, (2, 6), (0.08, 0.08)),
    "One rival has 40% noise": Design(12, (3, 3), (0.08, 0.08), noisy=(1, 0.4)),
    "The best has 40% noise": Design(12, (3, 3), (0.08, 0.08), noisy=(0, 0.4)),
    "Every rival just 1.4 times slower": Design(12, (3, 3), (0.08, 0.08), (1.4, 1.4)),
    "2 providers": Design(2, (3, 3), (0.08, 0.08)),
}
TUNING = (
    Design(3, (2, 2), (0.05, 0.05), (1.2, 2)),
    Design(6, (2, 4), (0.02, 0.2), (1.3, 2.5)),
    Design(20, (4, 4), (0.12, 0.12), (1.5, 2)),
    Design(5, (3, 3), (0.03, 0.03), (1.15, 2), noisy=(0, 0.25)),
    Design(8, (2, 2), (0.05, 0.05), (1.5, 4), noisy=(0, 0.2)),
    Design(8, (4, 4), (0.02, 0.02), (1.1, 4), noisy=(3, 0.5)),
)


def with_the_best(means: Sequence[Mean]) -> set[int]:
    return {position for position, p_value in best.p_values(means).items() if p_value < ALPHA}


def all_pairs(means: Sequence[Mean]) -> set[int]:
    found = sorted((welch(mean, means[0]).p_value() or 0, position) for position, mean in enumerate(means) if position)
    tests = math.comb(len(means), 2)
    shown = itertools.takewhile(lambda step: step[1][0] * (tests - step[0]) < ALPHA, enumerate(found))
    return {position for _, (_, position) in shown}


def shares(design: Design, rule: Rule, seed: int, trials: int) -> tuple[float, float]:
    """Of trials in which provider 0 is named the best, and in which it is called worse."""
    dice, named, wronged = random.Random(seed), 0, 0
    for _ in range(trials):
        means = []
        for provider in range(design.providers):
            level = dice.uniform(*design.slower) if provider else 1
            noise = design.noisy[1] if design.noisy and design.noisy[0] == provider else dice.uniform(*design.noise)
            runs = range(dice.randint(*design.runs))
            means.append(mean_of([level * dice.lognormvariate(-(noise**2) / 2, noise) for _ in runs]))
        order = sorted(range(design.providers), key=lambda provider: means[provider].mean)
        worse = {order[position] for position in rule([means[provider] for provider in order])}
        named += worse == set(range(1, design.providers))
        wronged += 0 in worse
    return named / trials, wronged / trials


def scores(design: Design, rule: Rule, seed: int, trials: int) -> tuple[float, float, float]:
    """Last comes the hardest case for the best: every rival is just as good."""
    return *shares(design, rule, seed, trials), shares(design._replace(slower=(1, 1)), rule, seed + 1, trials)[1]


def tune() -> None:
    print("For each design: named the best / called worse among equals, in percent")
    for borrowed, cap in itertools.product((0, 2, 4, 8, 16), (4, 9, 1000)):
        with mock.patch.multiple(best, BORROWED_FREEDOM=borrowed, POOL_CAP=cap):
            found = [scores(design, with_the_best, 9000 + 2 * n, TUNING_TRIALS) for n, design in enumerate(TUNING)]
        cells = "".join(f"{100 * named:6.0f} /{100 * wronged:4.1f}" for named, _, wronged in found)
        print(f"borrowed {borrowed:2}, cap {cap:4}{cells}", flush=True)


def main() -> None:
    print(f"{TRIALS:,} trials each, with the baseline in brackets. Rivals are 1.4 to 3 times slower.")
    print(f"{'':36}{'named the best':>18}{'called worse':>18}{'among equals':>18}")
    for number, (title, design) in enumerate(PUBLISHED.items()):
        ours, theirs = (scores(design, rule, 2 * number, TRIALS) for rule in (with_the_best, all_pairs))
        cells = (f"{one:.1%} ({other:.1%})" for one, other in zip(ours, theirs, strict=True))
        print(f"{title:36}{''.join(cell.rjust(18) for cell in cells)}", flush=True)


if __name__ == "__main__":
    tune() if "--tuning" in sys.argv[1:] else main()
