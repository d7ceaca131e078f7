"""One step of a trial: `datapilot job`, with what the grid gave the job as its facts."""

import contextlib
import json
import os
import shlex
import shutil
import sys
import time

from datapilot.probe import job
from datapilot.probe.context import RUN_ID_VARIABLE, TRIAL_VARIABLE

# Under a run, Nextflow's tasks are jobs wherever they execute. The step alone would see only local ones, as one.
_NEXTFLOW = (
    f'nextflow() {{ case " $* " in *" run "*) {shlex.quote(sys.executable)} -P -m datapilot run -- nextflow "$@" ;;'
    ' *) command nextflow "$@" ;; esac; }; '
)


def _input_bytes(path: str) -> int:
    if not os.path.isdir(path):
        return os.path.getsize(path)
    return sum(os.path.getsize(os.path.join(folder, name)) for folder, _, names in os.walk(path) for name in names)


def main(facts_text: str, step: str, command: str) -> None:
    facts = json.loads(facts_text)
    with contextlib.suppress(KeyError, OSError):
        facts["input_bytes"] = _input_bytes(os.environ["SWEEP_INPUT"])
    # A step that fails part way must not pass for a quick one, and only bash can see into a pipe.
    shell = [bash, "-o", "pipefail"] if (bash := shutil.which("bash")) else ["/bin/sh"]
    os.environ[TRIAL_VARIABLE] = os.environ.get(RUN_ID_VARIABLE, "")
    command = _NEXTFLOW + command if "nextflow" in command else command
    flags = {"step": step}
    # Nextflow's tasks all have a Pending time. Beside them, a step without one would make the run look partly measured.
    if facts.pop("states_its_wait", False) and "SLURM_JOB_ID" not in os.environ:
        flags["submitted_at"] = str(time.time())
    job.measure(flags, [*shell, "-euc", command], {"facts": facts, "details": {}, "statuses": {}})


if __name__ == "__main__":
    main(*sys.argv[1:])
