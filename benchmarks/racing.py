"""How many runs `repeats: auto` needs, beside the smallest fixed design that is right as often. Seeded.

Usage: python -m benchmarks.racing

To be right is to name the true best, with every rival shown worse. The fixed design gives every provider the same
number of runs, and is judged once, by the rule of `datapilot compare`.
"""

import random
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.verdicts import Design, shares, with_the_best
from datapilot.analysis.racing import Race

TRIALS, TRIALS_AMONG_EQUALS, MOST_REPEATS = 1000, 300, 40
RUNS_PER_PROVIDER = 10
"""The budget."""
DESIGNS = {
    "12 providers, 8% noise": Design(12, (0, 0), (0.08, 0.08)),
    "Unequal noise, 3 to 15%": Design(12, (0, 0), (0.03, 0.15)),
    "Rivals 1.15 to 3 times slower": Design(12, (0, 0), (0.08, 0.08), (1.15, 3)),
    "The best has 40% noise": Design(12, (0, 0), (0.08, 0.08), noisy=(0, 0.4)),
    "4 providers": Design(4, (0, 0), (0.08, 0.08)),
    "2 providers": Design(2, (0, 0), (0.08, 0.08)),
}


class Score(NamedTuple):
    """Over all trials."""

    runs: float
    right: float
    best_dropped: float


def raced(providers: int, run: Callable[[int], float], budget: int, margin: float = 0) -> Race[int]:
    race = Race(range(providers), margin)
    while budget and not race.is_over:
        for provider in race.contenders[:budget]:
            race.add(provider, run(provider))
            budget -= 1
        race.judge()
    return race


def score(design: Design, seed: int, trials: int) -> Score:
    dice, runs, right, dropped = random.Random(seed), 0, 0, 0
    for _ in range(trials):
        levels = [1, *(dice.uniform(*design.slower) for _ in range(1, design.providers))]
        noises = dict(enumerate(dice.uniform(*design.noise) for _ in levels)) | dict(filter(None, [design.noisy]))

        def run(provider: int, levels: list[float] = levels, noises: dict[int, float] = noises) -> float:
            return levels[provider] * dice.lognormvariate(-(noises[provider] ** 2) / 2, noises[provider])

        race = raced(design.providers, run, RUNS_PER_PROVIDER * design.providers)
        runs += sum(map(len, race.values.values()))
        right += race.contenders == [0]
        dropped += 0 not in race.contenders
    return Score(runs / trials, right / trials, dropped / trials)


def smallest_fixed(design: Design, right: float, seed: int, trials: int) -> tuple[int, float]:
    """Its number of runs, and how often it is right."""
    for repeats in range(2, MOST_REPEATS + 1):
        named, _ = shares(design._replace(runs=(repeats, repeats)), with_the_best, seed, trials)
        if named >= right:
            break
    return repeats * design.providers, named


def main() -> None:
    print(f"{TRIALS:,} trials each, with a budget of {RUNS_PER_PROVIDER} runs for each provider.")
    print(f"The last column is from {TRIALS_AMONG_EQUALS} trials in which every rival is just as good.")
    titles = ("auto: runs", "right", "fixed: runs", "right", "fewer", "best dropped", "among equals")
    print(f"{'':32}{''.join(title.rjust(14) for title in titles)}")
    for number, (title, design) in enumerate(DESIGNS.items()):
        ours = score(design, 3 * number, TRIALS)
        runs, right = smallest_fixed(design, ours.right, 3 * number + 1, TRIALS)
        equals = score(design._replace(slower=(1, 1)), 3 * number + 2, TRIALS_AMONG_EQUALS)
        shown = (f"{ours.runs:.1f}", f"{ours.right:.1%}", f"{runs}", f"{right:.1%}", f"{1 - ours.runs / runs:.0%}")
        cells = (*shown, f"{ours.best_dropped:.1%}", f"{equals.best_dropped:.1%}")
        print(f"{title:32}{''.join(cell.rjust(14) for cell in cells)}", flush=True)


if __name__ == "__main__":
    main()
