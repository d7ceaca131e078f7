"""A sweep's YAML file. docs/guides/sweeps.md describes it."""

import itertools
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from datapilot import yamlfile
from datapilot.analysis.prices import named_entries
from datapilot.errors import InputError, excerpt
from datapilot.model.labels import MAX_LABEL_LENGTH, UNKNOWN, tidy_name
from datapilot.model.tags import MAX_TAGS, checked_tags
from datapilot.sweep import entries, places
from datapilot.sweep.entries import distinct, fault, is_mapping, items, label, not_blank, parsed
from datapilot.sweep.places import Compute, Storage
from datapilot.yamlfile import Entry

T = TypeVar("T")
MAX_FILE_BYTES = 1 << 20
MAX_TRIALS = 10_000
KEYS = (
    *("pipeline", "compute", "samples", "tags", "command", "steps", "grid", "sbatch", "seed"),
    *("work", "stage_inputs", "page_cache", "budget", "margin", "by"),
)
AXES = ("pipeline", "inputs", "compute", "cpus", "memory", "threads", "storage", "parameters", "leave_out", "repeats")
VARIABLES = (
    "input",
    "dir",
    "work",
    "cpus",
    "memory_mb",
    "threads",
    "repeat",
    "pipeline",
    "compute",
    "storage",
    "samples",
)
"""Each is in capitals after SWEEP_, as parameters are."""
CAMPAIGN_TAG = "campaign"


class Input(NamedTuple):
    """A file or folder that a trial reads."""

    name: str
    path: Path
    samples: str | None


class Point(NamedTuple):
    """One value of each axis. An axis that the file leaves out has None."""

    pipeline: str
    input: Input | None
    compute: Compute | None
    cpus: int | None
    memory_mebibytes: int | None
    threads: int | None
    storage: Storage | None
    parameters: tuple[tuple[str, str], ...]

    def settings(self) -> dict[str, str]:
        """As `leave_out` names them."""
        known = {
            "pipeline": self.pipeline,
            "inputs": self.input and self.input.name,
            "samples": self.input and self.input.samples,
            "compute": self.compute and self.compute.label,
            "cpus": self.cpus,
            "memory": self.memory_mebibytes and entries.memory_text(self.memory_mebibytes),
            "threads": self.threads,
            "storage": self.storage and self.storage.label,
        }
        return {name: str(value) for name, value in known.items() if value} | dict(self.parameters)


class Auto(NamedTuple):
    """When `repeats: auto` stops, and what it tells apart."""

    trials: int
    seconds: float
    margin: float
    by: tuple[str, ...]


class Definition(NamedTuple):
    """A sweep."""

    path: Path
    name: str
    compute: str | None
    samples: str | None
    tags: Mapping[str, str]
    steps: Mapping[str, str]
    """Shell text, by step."""
    points: Sequence[Point]
    names_inputs: bool
    """It has several inputs without sample counts, so the pipeline label must tell them apart."""
    repeats: int | Auto
    sbatch: Sequence[str]
    seed: str
    work: Path | None
    stages_inputs: bool
    page_cache: str
    """cold, warm or untouched."""

    @property
    def uses_work_folder(self) -> bool:
        return self.work is not None or any("SWEEP_WORK" in text for text in self.steps.values())


def read_definition(path: str) -> Definition:
    top = named_entries(yamlfile.read_mapping(path, MAX_FILE_BYTES), KEYS)
    grid = named_entries(top["grid"].entries(), AXES) if "grid" in top else {}
    file = Path(os.path.abspath(path))
    stem = tidy_name(file.stem)[: MAX_LABEL_LENGTH // 2].strip() or "sweep"
    for axis in {"pipeline", "compute"}.intersection(top, grid):
        raise fault(grid[axis], f"{axis} is already set on line {top[axis].line}")
    name = label("pipeline", top["pipeline"]) if "pipeline" in top else stem if "pipeline" in grid else UNKNOWN
    if name == UNKNOWN:
        raise InputError(path, "needs a pipeline: the name that its runs are compared under")
    everything = _points(name, grid, file.parent)
    points, first = _without(grid["leave_out"], everything) if "leave_out" in grid else everything, everything[0]
    for key in top.keys() & {"stage_inputs", "page_cache"} if first.input is None else ():
        raise fault(top[key], f"{key} is about the inputs, and the grid has none")
    stages = "stage_inputs" in top and entries.choice(top["stage_inputs"], "yes", "no", "true", "false") in (
        "yes",
        "true",
    )
    # Copying leaves the inputs in memory, and no trial would read the storage that it is meant to try.
    page_cache = "cold" if stages else "untouched"
    return Definition(
        path=file,
        name=name,
        compute=label("compute", top["compute"]) if "compute" in top else None,
        samples=label("samples", top["samples"]) if "samples" in top else None,
        tags={CAMPAIGN_TAG: stem} | _tags(top["tags"].entries() if "tags" in top else [], first),
        steps=_steps(path, top, name, first),
        points=points,
        names_inputs=len({point.input for point in everything if point.input and point.input.samples is None}) > 1,
        repeats=_repeats(top, grid, points),
        sbatch=entries.options(top["sbatch"], places.SBATCH_EXAMPLE) if "sbatch" in top else [],
        seed=top["seed"].text() if "seed" in top else "",
        work=entries.place(top["work"], file.parent) if "work" in top else None,
        stages_inputs=stages,
        page_cache=entries.choice(top["page_cache"], "cold", "warm", "untouched")
        if "page_cache" in top
        else page_cache,
    )


def _points(name: str, grid: Mapping[str, Entry], folder: Path) -> list[Point]:
    def axis(key: str, read: Callable[[Entry], list[T]]) -> Sequence[T | None]:
        return read(grid[key]) if key in grid else [None]

    def numbers(key: str, parse: Callable[[str], int]) -> Sequence[int | None]:
        return axis(key, lambda entry: distinct(entry, [parsed(item, parse) for item in items(entry)]))

    pipelines = axis("pipeline", lambda entry: distinct(entry, [label("pipeline", item) for item in items(entry)]))
    parameters = _parameters(grid["parameters"]) if "parameters" in grid else []
    axes = (
        [pipeline or name for pipeline in pipelines],
        axis("inputs", lambda entry: _inputs(entry, folder)),
        axis("compute", places.computes),
        numbers("cpus", entries.count),
        numbers("memory", entries.mebibytes),
        numbers("threads", entries.count),
        axis("storage", lambda entry: places.storages(entry, folder)),
    )
    if (size := math.prod(map(len, (*axes, *parameters)))) > MAX_TRIALS:
        raise fault(
            next(iter(grid.values())), f"the grid has {size:,} trials a repeat, and the limit is {MAX_TRIALS:,}"
        )
    return list(map(Point._make, itertools.product(*axes, itertools.product(*parameters))))


def _tag(entry: Entry) -> tuple[str, str]:
    try:
        return checked_tags([(entry.key, entry.text())]).popitem()
    except ValueError as error:
        raise fault(entry, str(error)) from None


def _tags(stated: Sequence[Entry], point: Point) -> dict[str, str]:
    tags = dict(point.parameters)
    for entry in stated:
        key, value = _tag(entry)
        if key in tags or len(tags) >= MAX_TAGS - 1:
            raise fault(entry, f"the tag {key} is set twice" if key in tags else f"there are over {MAX_TAGS} tags")
        tags[key] = value
    return {key: value for key, value in tags.items() if key not in dict(point.parameters)}


def variable_of(key: str) -> str:
    return "SWEEP_" + key.upper().replace("-", "_").replace(".", "_")


def _parameters(entry: Entry) -> list[list[tuple[str, str]]]:
    found, taken = [], set(map(variable_of, (*VARIABLES, *AXES, CAMPAIGN_TAG)))
    for parameter in entry.entries():
        found.append(distinct(parameter, list(map(_tag, items(parameter)))))
        if (variable := variable_of(found[-1][0][0])) in taken or not variable.isascii():
            raise fault(parameter, f"a parameter cannot be called {parameter.key}; choose another name, in ASCII")
        if len(found) >= MAX_TAGS:
            raise fault(parameter, f"there are over {MAX_TAGS - 1} parameters")
        taken.add(variable)
    return sorted(found)


def _without(entry: Entry, points: list[Point]) -> list[Point]:
    """A rule names some axes, each with a value or a list. It leaves out the points that have all of them."""
    left = {point: point.settings() for point in points}
    known = {name: {settings[name] for settings in left.values()} for name in left[points[0]]}
    for rule in items(entry):
        unwanted = {setting.key.lower(): _among(setting, known) for setting in rule.entries()}
        left = {p: own for p, own in left.items() if not all(own[name] in unwanted[name] for name in unwanted)}
        if not left:
            raise fault(rule, "this leaves out every trial")
    return list(left)


def _among(setting: Entry, known: Mapping[str, set[str]]) -> set[str]:
    if (name := setting.key.lower()) not in known:
        raise fault(setting, f"the grid has no {excerpt(setting.key)}; it has {', '.join(known)}")
    named = set()
    for item in items(setting):
        value = entries.memory_text(parsed(item, entries.mebibytes)) if name == "memory" else label(name, item)
        if value not in known[name]:
            raise fault(item, f"the grid has no {name} {excerpt(value)}; it has {', '.join(sorted(known[name]))}")
        named.add(value)
    return named


def _repeats(top: Mapping[str, Entry], grid: Mapping[str, Entry], points: Sequence[Point]) -> int | Auto:
    if "repeats" in grid and entries.is_word(grid["repeats"], "auto"):
        if "budget" not in top:
            raise fault(grid["repeats"], "repeats: auto needs a budget, such as 'budget: {trials: 60, time: 12h}'")
        return _auto(top, points)
    for key in sorted(top.keys() & {"budget", "margin", "by"}):
        raise fault(top[key], f"{key} needs 'repeats: auto' in the grid")
    repeats = parsed(grid["repeats"], entries.count) if "repeats" in grid else 3
    if (trials := repeats * len(points)) > MAX_TRIALS:
        raise fault(top["grid"], f"the grid has {trials:,} trials, and the limit is {MAX_TRIALS:,}")
    return repeats


def _auto(top: Mapping[str, Entry], points: Sequence[Point]) -> Auto:
    budget = top["budget"]
    if is_mapping(budget) and budget.entries():
        limits = named_entries(budget.entries(), ("trials", "time"))
    else:
        limits = {"trials" if budget.text().isdigit() else "time": budget}
    trials = parsed(limits["trials"], entries.count) if "trials" in limits else MAX_TRIALS
    if not 2 * len(points) <= trials <= MAX_TRIALS:
        needed = f"from {2 * len(points):,} trials, which is two of each setting, to {MAX_TRIALS:,}"
        raise fault(limits.get("trials", budget), f"the budget must be {needed}")
    keys = ("pipeline", "compute", "storage", *dict(points[0].parameters))
    return Auto(
        trials,
        parsed(limits["time"], entries.seconds) if "time" in limits else math.inf,
        parsed(top["margin"], entries.share) if "margin" in top else 0,
        (entries.choice(top["by"], *keys),) if "by" in top else ("compute", "storage"),
    )


def _steps(path: str, top: Mapping[str, Entry], name: str, point: Point) -> dict[str, str]:
    if ("command" in top) == ("steps" in top):
        raise InputError(path, "needs either a command or steps, and not both")
    steps = [top["command"]] if "command" in top else top["steps"].entries()
    names = [name] if "command" in top else distinct(top["steps"], [label("a step's name", s, s.key) for s in steps])
    known = list(map(variable_of, (*VARIABLES, *dict(point.parameters))))
    for step in steps:
        code = re.sub(r"(?m)^\s*#.*", "", parsed(step, not_blank))
        for variable in re.findall(r"\$\{?(SWEEP_\w+)\b(?!:?[-=+])", code):
            if variable not in known and f"{variable}=" not in code:
                raise fault(step, f"{step.key} uses ${variable}, which is none of {', '.join(known)}")
    return {name: step.text() for name, step in zip(names, steps, strict=True)}


def _inputs(entry: Entry, folder: Path) -> list[Input]:
    counted = is_mapping(entry)
    found = []
    for item in entry.entries() if counted else items(entry):
        if not os.path.exists(path := entries.place(item, folder)):
            raise fault(item, f"the input {path} does not exist")
        found.append(Input(label("the input", item), path, label("samples", item, item.key) if counted else None))
    distinct(entry, [one.samples or one.path for one in found])
    return found
