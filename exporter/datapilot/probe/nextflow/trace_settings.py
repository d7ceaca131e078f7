"""Have Nextflow write a trace, without taking away or changing one of the user's.

Nextflow writes only one, and settings cannot be made to depend on earlier ones. So the user's files are searched
for any sign of a trace, and ours is asked for only where there can be none.
"""

import os
import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path

from datapilot.probe.nextflow.command_line import NextflowCommand

FULL_TRACE = Path(__file__).with_name("trace.config")
MAX_FILES, MAX_FILE_BYTES = 200, 2**21
_COMMENT = re.compile(r"^\s*(?://[^\n]*|/\*.*?\*/)", re.MULTILINE | re.DOTALL)
_INCLUDE = re.compile(r"""\bincludeConfig\b[ \t(]*(?:(['"])([^'"$\n]+)\1[ \t)]*(?=$|[;}]|//))?""", re.MULTILINE)
_TRACE = re.compile(r"\btrace\s*(?:\{|[.=].*)")
_MAY_BE_ON = re.compile(r"\benabled\b(?!\s*=\s*false\b)|^trace\s*=")


def with_trace(command: NextflowCommand, own_file: str) -> NextflowCommand:
    if command.has("-with-trace"):
        return command
    texts = list(_settings(command))
    stated = [section for text in texts if text for section in _trace_sections(text)]
    # Nextflow would split the path at a comma.
    if None not in texts and not any(map(_MAY_BE_ON.search, stated)) and "," not in str(FULL_TRACE):
        return command.with_settings(str(FULL_TRACE)).with_run_options("-with-trace", own_file)
    # If that trace is off after all, turning it on could overwrite its file, or stop Nextflow because that exists.
    if any(re.search(r"\bfile\b", section) for section in stated):
        return command
    # Without a file name, this changes nothing about a trace that is on.
    return command.with_run_options("-with-trace")


def _trace_sections(text: str) -> Iterator[str]:
    for found in _TRACE.finditer(text):
        if not found[0].endswith("{"):
            yield found[0]
            continue
        block = text[found.end() - 1 :]
        depths = accumulate((character == "{") - (character == "}") for character in block)
        yield block[: next((at for at, depth in enumerate(depths) if not depth), None)]


def _settings(command: NextflowCommand) -> Iterator[str | None]:
    """The text of each file that Nextflow may read, or None for one that cannot be known from here."""
    waiting: list[Path | None] = [Path(path) for value in command.values("-C") for path in value.split(",")]
    if not waiting:
        home = Path(os.environ.get("NXF_HOME") or os.path.expanduser("~/.nextflow"))
        projects = _project_folders(command)
        usual = [home / "config", Path(os.environ.get("NXF_CONFIG_FILE") or "nextflow.config")]
        usual += [folder / "nextflow.config" for folder in projects]
        waiting += [path for path in usual if os.path.exists(path)] + ([] if projects else [None])
        waiting += [Path(path) for value in command.values("-c", "-config") for path in value.split(",")]
    for count, path in enumerate(waiting):
        text = _read(path) if path and count < MAX_FILES else None
        yield text
        if path and text:
            waiting += [path.parent / found[2] if found[2] else None for found in _INCLUDE.finditer(text)]


def _project_folders(command: NextflowCommand) -> list[Path]:
    """There is none for a pipeline that Nextflow fetches by its name."""
    folders = []
    for before, word in pairwise(["", *command.run_arguments]):
        if before.startswith("--") or before == "-main-script":
            continue
        if word.endswith(".nf") and os.path.isfile(word):
            folders += [Path(word).parent, Path(word).resolve().parent]
        elif any(os.path.isfile(os.path.join(word, name)) for name in ("main.nf", "nextflow.config")) and word:
            folders.append(Path(word))
    return folders


def _read(path: Path) -> str | None:
    try:
        # Reading a pipe, as in `-c <(...)`, would leave nothing for Nextflow.
        if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
            return None
        return _COMMENT.sub("", path.read_text(errors="replace"))
    except OSError:
        return None
