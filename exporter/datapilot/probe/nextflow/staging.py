"""The files that Nextflow gave a task, from the commands that staged them (SimpleFileCopyStrategy.groovy)."""

import os
import re
import shlex
import stat
import time
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from datapilot.probe.files import FileCounter

_STAGING = re.compile(r"^nxf_stage\(\) \{$(.*?)^\}$", re.MULTILINE | re.DOTALL)
_STAGE_ONE = re.compile(r"^ *(?:mkdir -p .+ && )?(?:ln(?: -s)?|cp -fRL) (.+)$", re.MULTILINE)
LONG_STAGING = ".command.stage"
FOLDER_SECONDS = 5
"""A folder that takes longer to list has no size."""

Staged = dict[str, str]
"""The path of each input, by its name in the task's folder."""


def read(folder: Path) -> Staged | None:
    """None means that it cannot be told."""
    try:
        if not (found := _STAGING.search(os.fsdecode((folder / ".command.run").read_bytes()))):
            return None
        script = os.fsdecode((folder / LONG_STAGING).read_bytes()) if LONG_STAGING in found[1] else found[1]
        pairs = [shlex.split(words) if "\\" in words else words.split() for words in _STAGE_ONE.findall(script)]
        # A relative link starts from where it lies.
        staged = {name: os.path.normpath(os.path.join(folder, os.path.dirname(name), path)) for path, name in pairs}
    except (OSError, ValueError):
        return None
    # Nextflow clears the way for each input, so any that is left over was staged in some other way.
    return staged if len(staged) >= script.count("rm -f ") else None


def size_of(staged: Staged) -> int | None:
    sizes = []
    for path in staged.values():
        try:
            facts = os.stat(path)
        except OSError:
            return None
        sizes.append(_folder_size(path, facts.st_mtime_ns) if stat.S_ISDIR(facts.st_mode) else facts.st_size)
    return None if None in sizes else sum(filter(None, sizes))


@lru_cache(maxsize=1024)
def _folder_size(path: str, _changed_at: int) -> int | None:
    """Many tasks are given the same index or database."""
    deadline = time.monotonic() + FOLDER_SECONDS

    def give_up_in_time() -> None:
        if time.monotonic() > deadline:
            raise TimeoutError

    try:
        (found,) = FileCounter({"input": [path]}, give_up_in_time).measure()
    except TimeoutError:
        return None
    return found.size_bytes if found.complete else None


def from_outside(staged: Staged, work_folder: str) -> set[str]:
    """Those that no task made. Nextflow downloads remote inputs into folders called stage."""
    inside, downloads = f"{work_folder}/", f"{work_folder}/stage"
    return {path for path in staged.values() if not path.startswith(inside) or path.startswith(downloads)}


def run_files(
    folders: Sequence[Path | None], given: Sequence[set[str] | None], began_at: float
) -> dict[str, list[str]]:
    """A run's paths by role, from each task's folder and `from_outside`. A role that is known in part is left out."""
    found = {}
    if None not in given:
        paths = {path for some in given for path in some or ()}
        found["input"] = sorted(path for path in paths if not _was_made_since(path, began_at))
    # With `cleanup`, they are gone.
    if all(folder and os.path.isdir(folder) for folder in folders):
        found["intermediate"] = list(map(str, folders))
    return found


def _was_made_since(path: str, moment: float) -> bool:
    """A task's output in a `storeDir` lies outside the work folder too."""
    try:
        return moment <= os.stat(path).st_mtime <= time.time()
    except OSError:
        return False
