"""The wrapper of an engine's job: `datapilot job`, told by its environment what the engine knows.

The wrapper runs in the engine's environment, where Python is known to start. The job's own, which
in CWL is nearly empty, travels beside it under a prefix.
"""

import marshal
import os
import sys

from datapilot.probe import job

DESCRIPTION_VARIABLE = "DATAPILOT_STEP"
JOB_VARIABLE_PREFIX = b"DATAPILOT_STEP_"


def main() -> None:
    flags, described = marshal.loads(bytes.fromhex(os.environ[DESCRIPTION_VARIABLE]))
    environment = {
        name.removeprefix(JOB_VARIABLE_PREFIX): value
        for name, value in os.environb.items()
        if name.startswith(JOB_VARIABLE_PREFIX)
    }
    job.measure(flags, sys.argv[1:], described, environment)
