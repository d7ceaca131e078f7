"""Recognise `nextflow run` in a command, and read its options (Launcher.groovy, CmdRun.groovy)."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

PREFIXES = (
    *("env", "nice", "ionice", "nohup", "time", "timeout", "stdbuf", "taskset", "bash", "srun"),
    *("conda", "mamba", "micromamba", "pixi"),
)
"""Programs that start the rest of their line with our files and environment, as `ssh` and `docker` do not."""
_PROGRAM = re.compile(r"nextflow(?:-[\w.-]+)?")


class NextflowCommand(NamedTuple):
    """A command, cut around the words `nextflow` and `run`."""

    start: list[str]
    """Up to the program, and with it."""
    launcher_options: list[str]
    run_arguments: list[str]

    @property
    def words(self) -> list[str]:
        return [*self.start, *self.launcher_options, "run", *self.run_arguments]

    def has(self, option: str) -> bool:
        return option in self.launcher_options or option in self.run_arguments

    def values(self, *options: str) -> list[str]:
        pairs = pairwise([*self.launcher_options, "-", *self.run_arguments])
        return [value for option, value in pairs if option in options and not value.startswith("-")]

    def with_run_options(self, *options: str) -> "NextflowCommand":
        end = self.run_arguments.index("--") if "--" in self.run_arguments else len(self.run_arguments)
        return self._replace(run_arguments=[*self.run_arguments[:end], *options, *self.run_arguments[end:]])

    def with_settings(self, path: str) -> "NextflowCommand":
        """Add a file after all of the user's. With -C, Nextflow reads no other kind."""
        if "-C" in self.launcher_options:
            return self._replace(launcher_options=[*self.launcher_options, "-C", path])
        return self.with_run_options("-c", path)

    def without(self, option: str) -> "NextflowCommand":
        launcher, run = ([word for word in words if word != option] for words in self[1:])
        return NextflowCommand(self.start, launcher, run)


def program_of(command: Sequence[str]) -> str:
    """What a run is named after."""
    return "nextflow" if recognise(command) else os.path.basename(command[0])


def recognise(command: Sequence[str]) -> NextflowCommand | None:
    programs = [os.path.basename(word) for word in command]
    # In `conda run -n nextflow nextflow run`, the first is an environment.
    places = [at for at, name in enumerate(programs) if _PROGRAM.fullmatch(name) and programs[at - 1 : at] != ["-n"]]
    if not places or (places[0] and programs[0] not in PREFIXES):
        return None
    start, rest = list(command[: places[0] + 1]), list(command[places[0] + 1 :])
    # Nextflow takes a script in the place of its command for `run SCRIPT`.
    if rest and rest[0].endswith(".nf"):
        return NextflowCommand(start, [], rest)
    if "run" not in rest or (rest[0] != "run" and not rest[0].startswith("-")):
        return None
    return NextflowCommand(start, rest[: rest.index("run")], rest[rest.index("run") + 1 :])
