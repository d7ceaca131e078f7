"""Choose the history that speaks for a plan, and turn it into an estimate. Models are fitted when first needed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from datapilot.analysis.prediction.history import MEMORY, Example, Place, Plan, TooLittleHistoryError
from datapilot.analysis.prediction.step_model import SETTINGS, Guess, Inputs, StepModel
from datapilot.model.labels import UNKNOWN
from datapilot.model.measures import BY_COLUMN
from datapilot.model.units import counted, readable
from datapilot.store.steps import short_name

MIN_EXAMPLES = 3
MAX_EXAMPLES = 5000
"""For one step in one place. The newest are kept."""
MAX_SOURCES, MAX_MOVERS = 3, 80
EXPECTED_VARIETY, EXPECTED_WEIGHT = 0.2, 2
"""How far steps differ in what a move does to them before any is seen, and how many steps that belief is worth."""
LEAST_SECONDS = 0.001
MAX_LOGARITHM = 100

StepKey = tuple[str, str]
"""A pipeline and one of its steps."""
Move = tuple[StepKey, Place, Place]
"""A step that ran in both places."""


class Target(NamedTuple):
    """What to estimate."""

    measure: str
    growth: Mapping[str, float]
    """By field of size, in order of preference: the growth to assume where the history does not show it."""
    noun: str = "job"

    @property
    def levels_off(self) -> bool:
        """Memory stops growing once a tool's buffers or heap are full."""
        return self.measure == MEMORY

    def cost_in(self, outcome: Mapping[str, float]) -> float | None:
        cost = outcome.get(self.measure, -1)
        # A job may take no time that a clock can show, but no memory means that it was never sampled.
        return cost if cost > 0 else LEAST_SECONDS if cost == 0 and self.measure.endswith("seconds") else None


class Estimate(NamedTuple):
    """The typical value, and an interval that should hold nine outcomes in ten."""

    value: float
    low: float
    high: float
    examples: int
    """How many jobs or runs it rests on, in the place itself or in those it was carried over from."""
    carried_over: bool = False
    warnings: tuple[str, ...] = ()


class Predictor:
    """One measure, for any plan."""

    def __init__(self, examples: Iterable[Example], target: Target, min_examples: int = MIN_EXAMPLES) -> None:
        self._target, self._min_examples = target, min_examples
        self._history: dict[StepKey, dict[Place, list[tuple[Plan, float]]]] = defaultdict(lambda: defaultdict(list))
        for _, plan, outcome in examples:
            if (cost := target.cost_in(outcome)) is not None:
                self._history[plan.pipeline, plan.step][plan.place].append((plan, cost))
        self._by_short_name: dict[str, list[StepKey]] = defaultdict(list)
        for key in self._history:
            self._by_short_name[short_name(key[1])].append(key)
        self._models: dict[tuple[StepKey, Inputs], StepModel | None] = {}
        self._hops_between: dict[tuple[Place, Place], list[list[Move]]] = {}
        self._ratios: dict[Move, float] = {}

    def estimate(self, plans: Sequence[Plan]) -> list[Estimate | TooLittleHistoryError]:
        """For each plan, in order, an estimate or the reason why there is none."""
        alike = defaultdict(list)
        for position, plan in enumerate(plans):
            given = tuple(name for name in (*self._target.growth, *SETTINGS) if getattr(plan, name) is not None)
            alike[plan.pipeline, plan.step, plan.place, given].append(position)
        answers: dict[int, Estimate | TooLittleHistoryError] = {}
        for (pipeline, step, place, given), positions in alike.items():
            try:
                found = self._estimate_alike(self.step_key(pipeline, step), place, given, [plans[n] for n in positions])
                answers.update(zip(positions, found, strict=True))
            except TooLittleHistoryError as refusal:
                answers.update(dict.fromkeys(positions, refusal))
        return [answers[position] for position in range(len(plans))]

    def step_key(self, pipeline: str, step: str) -> StepKey:
        """A plan may leave out the pipeline, or the workflows before a step's name, where no doubt arises."""
        if (pipeline, step) in self._history:
            return pipeline, step
        keys = [key for key in self._by_short_name.get(short_name(step), ()) if pipeline in (key[0], UNKNOWN)]
        keys = [key for key in keys if key[1] == step] or [key for key in keys if key[1].endswith(f":{step}")]
        if len(keys) > 1:
            raise TooLittleHistoryError(f"several steps are called {step}; give the pipeline and the step's full name")
        if not keys:
            raise self._too_few((pipeline, step), 0)
        return keys[0]

    def _too_few(self, key: StepKey, count: int) -> TooLittleHistoryError:
        subject = key[1] if key[0] in (key[1], UNKNOWN) else f"{key[1]} in {key[0]}"
        found = counted(count, f"finished {self._target.noun}")
        return TooLittleHistoryError(
            f"the ledger has {found} of {subject} with {self._target.measure};"
            f" an estimate needs {MIN_EXAMPLES}, two of them on the same providers"
        )

    def _model(self, key: StepKey, inputs: Inputs) -> StepModel | None:
        if (key, inputs) not in self._models:
            size, by_place = inputs.size, {}
            for place, pairs in self._history[key].items():
                if usable := [pair for pair in pairs if not size or getattr(pair[0], size) is not None]:
                    by_place[place] = usable[-MAX_EXAMPLES:]
            enough = sum(map(len, by_place.values())) > 1
            growth = self._target.growth[size] if size else 0
            self._models[key, inputs] = StepModel(by_place, inputs, growth, self._target.levels_off) if enough else None
        return self._models[key, inputs]

    def _estimate_alike(self, key: StepKey, place: Place, given: Sequence[str], plans: list[Plan]) -> list[Estimate]:
        model = self._best_model(key, place, given)
        sources = [place] if place in model.places else [seen for seen in model.places if place.may_be(seen)]
        carried_over, warnings = not sources, []
        if carried_over:
            sources, guesses = self._carried_over(key, model, place, plans)
            warnings.append(f"never ran on {place}: carried over from {_listed(sources)}, by how other work fared")
        else:
            guesses = [model.guess(plans, source) for source in sources]
            if sources != [place]:
                warnings.append(f"no history has exactly these providers: taken from {_listed(sources)}")
        if given and given[0] in self._target.growth and given[0] != model.inputs.size:
            warnings.append(f"ignores {given[0]}, which too little of the history gives")
        middles = np.array([guess.middle for guess in guesses])
        middle, below, above = Guess(*np.mean(guesses, axis=0)).widened(middles.std(axis=0))
        figures = np.exp(np.clip([middle, middle - below, middle + above], -MAX_LOGARITHM, MAX_LOGARITHM)).T.tolist()
        examples = sum(len(model.plans[source]) for source in sources)
        return [
            Estimate(value, low, high, examples, carried_over, (*warnings, *_extrapolations(model, plan, sources)))
            for plan, (value, low, high) in zip(plans, figures, strict=True)
        ]

    def _best_model(self, key: StepKey, place: Place, given: Sequence[str]) -> StepModel:
        """The one with the best measure of size, among those that know the place if any does."""
        settings = tuple(name for name in SETTINGS if name in given)
        has_run_there = any(map(place.may_be, self._history[key]))
        for size in (*(name for name in self._target.growth if name in given), None):
            model = self._model(key, Inputs(size, settings))
            usable = model and model.shows_spread and sum(map(len, model.plans.values())) >= self._min_examples
            if model and usable and any(map(place.may_be, model.places)) == has_run_there:
                return model
        raise self._too_few(key, sum(map(len, self._history[key].values())))

    def _carried_over(
        self, key: StepKey, model: StepModel, place: Place, plans: list[Plan]
    ) -> tuple[list[Place], list[Guess]]:
        linked = [source for source in model.places if self._hops(source, place)]
        if not linked:
            raise TooLittleHistoryError(
                f"{key[1]} never ran on {place}, and nothing else ran both there and on {_listed(list(model.places))}"
            )
        sources = sorted(linked, key=lambda source: -len(model.plans[source]))[:MAX_SOURCES]
        guesses = []
        for source in sources:
            guess = model.guess(plans, source)
            for moves in self._hops(source, place):
                ratio, deviation = self._factor(key[1], moves)
                guess = guess._replace(middle=guess.middle + ratio).widened(deviation)
            guesses.append(guess)
        return sources, guesses

    def _hops(self, source: Place, place: Place) -> list[list[Move]]:
        """Steps that made this very move, or else those that changed compute and those that changed storage."""
        if (source, place) not in self._hops_between:
            hops = [self._movers(source, place, None)]
            if not hops[0]:
                changed = [side for side in (0, 1) if place[side] not in (source[side], UNKNOWN)]
                hops = [self._movers(source, place, side) for side in changed]
            self._hops_between[source, place] = hops if all(hops) else []
        return self._hops_between[source, place]

    def _movers(self, source: Place, place: Place, side: int | None) -> list[Move]:
        found = []
        for key, seen in self._history.items():
            if side is None:
                moves = [
                    (source, there) for there in seen if there == place or (UNKNOWN in place and there.may_be(place))
                ]
            else:
                origins = [here for here in seen if here[side] == source[side]]
                moves = [(here, here._replace(**{Place._fields[side]: place[side]})) for here in origins]
            for here, there in moves:
                if here != there and here in seen and there in seen:
                    found.append((key, here, there))
        return found

    def _factor(self, step: str, moves: Sequence[Move]) -> tuple[float, float]:
        """The logarithm of what the move does to a step, and its standard deviation.

        It is the median over the steps that made it, or over those of the same name, which are the same tool.
        """
        namesakes = [move for move in moves if short_name(move[0][1]) == short_name(step)][:MAX_MOVERS]
        ratios = np.array([self._ratio(move) for move in moves[:MAX_MOVERS]])
        squares = len(ratios) * ratios.var() + EXPECTED_WEIGHT * EXPECTED_VARIETY**2
        variance = squares / (len(ratios) - 1 + EXPECTED_WEIGHT) * (1 + 1 / len(ratios))
        return float(np.median([self._ratio(move) for move in namesakes] or ratios)), float(np.sqrt(variance))

    def _ratio(self, move: Move) -> float:
        if move not in self._ratios:
            key, source, target = move
            models = (self._model(key, Inputs(size)) for size in (*self._target.growth, None))
            model = next(model for model in models if model and source in model.places and target in model.places)
            plans = model.plans[target]
            self._ratios[move] = float(np.median(model.middle(plans, target) - model.middle(plans, source)))
        return self._ratios[move]


def _listed(places: Sequence[Place]) -> str:
    more = f" and {len(places) - MAX_SOURCES} more" if len(places) > MAX_SOURCES else ""
    return ", ".join(map(str, places[:MAX_SOURCES])) + more


def _extrapolations(model: StepModel, plan: Plan, sources: Sequence[Place]) -> list[str]:
    warnings = []
    for name, low, high in min((model.unseen(plan, source) for source in sources), key=len):
        unit = BY_COLUMN[name].unit if name in BY_COLUMN else "count"
        seen = " to ".join(dict.fromkeys(readable(end, unit) for end in (low, high)))
        warnings.append(f"extrapolates: the history has {name} of {seen} only")
    return warnings
