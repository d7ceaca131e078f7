"""A sweep's YAML file. docs/guides/sweeps.md describes it."""

import math
import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import yaml

from datapilot import yamlfile
from datapilot.analysis.prices import named_entries
from datapilot.errors import InputError, excerpt
from datapilot.model.labels import UNKNOWN, checked_label
from datapilot.tables import values
from datapilot.yamlfile import Entry

T = TypeVar("T")
MAX_FILE_BYTES = 1 << 20
MAX_TRIALS = 10_000
MEBIBYTE = 2**20
KEYS = ("pipeline", "compute", "samples", "command", "steps", "grid", "sbatch", "seed")
AXES = ("inputs", "cpus", "memory", "threads", "storage", "repeats")
_MEMORY = re.compile(r"(.*\d)\s*([kmgt])(?:i?b)?", re.IGNORECASE)


class Input(NamedTuple):
    """A file or folder that a trial reads."""

    name: str
    path: Path
    samples: str | None


class Storage(NamedTuple):
    """A folder that trials work in, and its label."""

    label: str
    path: Path


class Definition(NamedTuple):
    """A sweep. An axis that the file leaves out is empty."""

    path: Path
    pipeline: str
    compute: str | None
    samples: str | None
    steps: Mapping[str, str]
    """Shell text, by step."""
    inputs: Sequence[Input]
    cpus: Sequence[int]
    memory_mebibytes: Sequence[int]
    threads: Sequence[int]
    storage: Sequence[Storage]
    repeats: int
    sbatch: Sequence[str]
    seed: str


def read_definition(path: str) -> Definition:
    top = named_entries(yamlfile.read_mapping(path, MAX_FILE_BYTES), KEYS)
    if "pipeline" not in top or _label("pipeline", top["pipeline"]) == UNKNOWN:
        raise InputError(path, "needs a pipeline: the name that its runs are compared under")
    pipeline, file = _label("pipeline", top["pipeline"]), Path(os.path.abspath(path))
    grid = named_entries(top["grid"].entries(), AXES) if "grid" in top else {}

    def axis(name: str, parse: Callable[[str], int]) -> list[int]:
        return _distinct(grid[name], [_parsed(item, parse) for item in _items(grid[name])]) if name in grid else []

    definition = Definition(
        path=file,
        pipeline=pipeline,
        compute=_label("compute", top["compute"]) if "compute" in top else None,
        samples=_label("samples", top["samples"]) if "samples" in top else None,
        steps=_steps(path, top, pipeline),
        inputs=_inputs(grid["inputs"], file.parent) if "inputs" in grid else [],
        cpus=axis("cpus", _count),
        memory_mebibytes=axis("memory", _mebibytes),
        threads=axis("threads", _count),
        storage=_storage(grid["storage"], file.parent) if "storage" in grid else [],
        repeats=_parsed(grid["repeats"], _count) if "repeats" in grid else 3,
        sbatch=_sbatch_options(top["sbatch"]) if "sbatch" in top else [],
        seed=top["seed"].text() if "seed" in top else "",
    )
    axes = (definition.inputs, definition.cpus, definition.memory_mebibytes, definition.threads, definition.storage)
    if (trials := definition.repeats * math.prod(len(found) or 1 for found in axes)) > MAX_TRIALS:
        raise InputError(path, f"the grid has {trials:,} trials, and the limit is {MAX_TRIALS:,}", top["grid"].line)
    return definition


def _items(entry: Entry) -> list[Entry]:
    """A list's values, each with its own line. A single value counts as a list."""
    if not isinstance(entry.node, yaml.SequenceNode):
        return [entry]
    return [entry._replace(node=node, line=node.start_mark.line + 1) for node in entry.node.value]


def _is_mapping(entry: Entry) -> bool:
    return isinstance(entry.node, yaml.MappingNode)


def _parsed(entry: Entry, parse: Callable[[str], T], text: str | None = None) -> T:
    text = entry.text() if text is None else text
    try:
        if "\0" in text:
            raise ValueError("holds a NUL character")
        return parse(text)
    except ValueError as error:
        raise InputError(entry.path, f"{entry.key} {excerpt(text)} {error}", entry.line) from None


def _label(name: str, entry: Entry, text: str | None = None) -> str:
    try:
        return checked_label(name, entry.text() if text is None else text)
    except ValueError as error:
        raise InputError(entry.path, str(error), entry.line) from None


def _distinct(entry: Entry, found: list[T]) -> list[T]:
    if not found or len(set(found)) < len(found):
        raise InputError(entry.path, f"{entry.key} {'lists a value twice' if found else 'is empty'}", entry.line)
    return found


def _count(text: str) -> int:
    # Without its brackets, the list 1,2 would pass for a number.
    if not re.fullmatch(r"[0-9]{1,9}(\.0+)?", text) or text.endswith(".000") or not (count := values.integer(text)):
        raise ValueError("is not a count from 1 up; a list looks like [1, 2]")
    return count


def _mebibytes(text: str) -> int:
    if not (match := _MEMORY.fullmatch(text[:64])) or len(text) > 64:
        raise ValueError("needs a unit, as in 512M or 4G")
    if (size := values.size_bytes(f"{match[1]} {match[2]}B")) < MEBIBYTE:
        raise ValueError("is less than 1M")
    return math.ceil(size / MEBIBYTE)


def _not_blank(text: str) -> str:
    if not text:
        raise ValueError("is blank")
    return text


def _place(entry: Entry, folder: Path) -> Path:
    """Relative to the sweep's file."""
    return Path(os.path.abspath(folder / os.path.expanduser(os.path.expandvars(_parsed(entry, _not_blank)))))


def _steps(path: str, top: Mapping[str, Entry], pipeline: str) -> dict[str, str]:
    if ("command" in top) == ("steps" in top):
        raise InputError(path, "needs either a command or steps, and not both")
    if "command" in top:
        return {pipeline: _parsed(top["command"], _not_blank)}
    steps = top["steps"].entries()
    _distinct(top["steps"], names := [_label("a step's name", step, step.key) for step in steps])
    return {name: _parsed(step, _not_blank) for name, step in zip(names, steps, strict=True)}


def _inputs(entry: Entry, folder: Path) -> list[Input]:
    counted = _is_mapping(entry)
    found = []
    for item in entry.entries() if counted else _items(entry):
        if not os.path.exists(path := _place(item, folder)):
            raise InputError(item.path, f"the input {path} does not exist", item.line)
        found.append(Input(_label("the input", item), path, _label("samples", item, item.key) if counted else None))
    _distinct(entry, [one.samples or one.path for one in found])
    return found


def _storage(entry: Entry, folder: Path) -> list[Storage]:
    named = _is_mapping(entry)
    items = entry.entries() if named else _items(entry)
    found = [Storage(_label("storage", item, item.key if named else None), _place(item, folder)) for item in items]
    _distinct(entry, [one.label for one in found])
    return found


def _sbatch_options(entry: Entry) -> list[str]:
    def words(text: str) -> list[str]:
        if not text.startswith("-"):
            raise ValueError("is not an option, such as --partition=short")
        return shlex.split(text)

    return [word for item in _items(entry) for word in _parsed(item, words)]
