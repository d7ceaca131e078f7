"""The `datapilot job` around this process. It leaves a job's environment alone, so it is found among the parents."""

import os
from typing import NamedTuple

import psutil

from datapilot.probe import context, unmeasured
from datapilot.settings import PATH_KEYS

WORDS_BEFORE_JOB = 4
"""As in: python -P -m datapilot job."""


class Wrapper(NamedTuple):
    """Its process, and the settings that it was given as flags."""

    pid: int
    flags: dict[str, str]


def job_wrapper() -> Wrapper | None:
    for parent in psutil.Process().parents():
        try:
            words, folder = parent.cmdline(), parent.cwd()
        except psutil.Error:
            continue
        for at in range(1, min(len(words), WORDS_BEFORE_JOB + 1)):
            if words[at] == "job" and os.path.basename(words[at - 1]) in ("datapilot", "datapilot-python"):
                given, _ = unmeasured.split(words[at + 1 :]) or ({}, [])
                flags = {key: value for key, value in given.items() if key in context.KEYS and key != "mounts"}
                paths = {key: os.path.join(folder, flags[key]) for key in PATH_KEYS if key in flags}
                return Wrapper(parent.pid, flags | paths)
    return None
