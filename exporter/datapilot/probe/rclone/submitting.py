"""Stand-ins for `sbatch` and `srun`, which give the run's mounts to whatever they start.

Slurm has no hook that a user can put around a batch script. A job that went without the mounts would write into
the node's own folder of that name, and succeed.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

from datapilot.errors import DatapilotError
from datapilot.probe import child
from datapilot.probe.rclone import hooks, run_mounts
from datapilot.probe.rclone.run_mounts import RunMounts

FOLDER = str(Path(__file__).with_name("stand_ins"))
PROGRAM_VARIABLE = "DATAPILOT_PROGRAM"
NEXTFLOW_HOOK_VARIABLE = "DATAPILOT_HOOK"
HELP_TIMEOUT_SECONDS = 60
UNLISTED_SWITCHES, FALSE_SWITCHES = {"--test-only"}, {"--wrap", "--export", "--container"}
"""Where the help of `sbatch` and `srun` is not to be believed."""
BOURNE_SHELL = re.compile(rb"#!.*\b(ba|da|k|z)?sh\b")
DIRECTIVES = re.compile(rb"(?:[ \t]*(?:#.*)?\r?\n)*")
"""`sbatch` reads its options from the comments above a script's first command."""
NEXTFLOW_TASK = re.compile(rb"trap on_exit EXIT|\.command\.run")
ADVICE = "start its commands with `datapilot job --` to give them the run's mounts"


def variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Those that put the stand-ins in place, where there is a Slurm."""
    if _real("sbatch") is None:
        return {}
    return {"PATH": f"{FOLDER}{os.pathsep}{_search_path(environment)}", PROGRAM_VARIABLE: shlex.join(hooks.program())}


def _search_path(environment: Mapping[str, str] = os.environ) -> str:
    folders = environment.get("PATH", os.defpath).split(os.pathsep)
    return os.pathsep.join(folder for folder in folders if not folder.endswith("/rclone/stand_ins"))


def _real(name: str) -> str | None:
    return shutil.which(name, path=_search_path())


def stand_in(name: str, arguments: list[str]) -> NoReturn:
    if (real := _real(name)) is None:
        raise DatapilotError(f"{name} is not on PATH")
    with tempfile.TemporaryDirectory(prefix="datapilot-") as folder:
        if os.environ.get(run_mounts.VARIABLE):
            arguments = _for_srun(real, arguments) if name == "srun" else _for_sbatch(real, arguments, Path(folder))
        signals, environment = child.Signals(), child.original_environment()
        # Only a script's copy is worth staying for, to remove it.
        stays = bool(os.listdir(folder))
        status = child.wait_for_end(child.start([real, *arguments], environment, signals)) if stays else None
    if status is None:
        child.become([real, *arguments], environment, signals)
    child.end_like(status)


def _for_srun(real: str, arguments: list[str]) -> list[str]:
    at = _first_operand(real, arguments)
    options, command = arguments[:at], arguments[at:]
    if not command:
        return arguments
    if ":" in command or "--multi-prog" in options or (os.sep not in command[0] and not shutil.which(command[0])):
        child.warn(f"cannot tell what this srun starts; {ADVICE}")
        return arguments
    _upload_inputs()
    # A step is named after its program, unless it is told otherwise.
    name = [] if "SLURM_JOB_NAME" in os.environ and "SLURM_JOB_ID" not in os.environ else [os.path.basename(command[0])]
    return [*(f"--job-name={word}" for word in name), *options, *hooks.calling("around", os.environ), *command]


def _for_sbatch(real: str, arguments: list[str], folder: Path) -> list[str]:
    at = _first_operand(real, arguments)
    for position, word in enumerate(arguments[:at]):
        if word.partition("=")[0] == "--wrap" and (word != "--wrap" or position + 1 < at):
            text = word.partition("=")[2] if "=" in word else arguments[position + 1]
            wrapped = f"--wrap={os.fsdecode(_with_hook(os.fsencode(text)))}"
            return [*arguments[:position], wrapped, *arguments[position + (1 if "=" in word else 2) :]]
    if not {"-h", "--help", "--usage", "-V", "--version"}.isdisjoint(arguments[:at]):
        return arguments
    try:
        script = Path(arguments[at]).read_bytes() if arguments[at:] else sys.stdin.buffer.read()
    except OSError:
        child.warn(f"cannot tell which script this sbatch submits; {ADVICE}")
        return arguments
    if BOURNE_SHELL.match(script):
        script = _with_hook(script)
    else:
        child.warn(f"this job is no shell script; {ADVICE}")
    # A job is named after its script.
    copy = folder / (os.path.basename(arguments[at]) if arguments[at:] else "sbatch")
    copy.write_bytes(script)
    return [*arguments[:at], str(copy), *arguments[at + 1 :]]


def _with_hook(script: bytes) -> bytes:
    if NEXTFLOW_TASK.search(script) and NEXTFLOW_HOOK_VARIABLE in os.environ:
        # Nextflow's own wrapper must be the one to fail, and before it writes the task's exit status.
        hook = os.environ[NEXTFLOW_HOOK_VARIABLE]
    else:
        _upload_inputs()
        hook = hooks.for_script(os.environ)
    end = DIRECTIVES.match(script).end()  # type: ignore[union-attr]
    # On the line of the first command, so that the shell's messages keep their line numbers.
    return script[:end] + os.fsencode(f"{hook}; ") + script[end:]


def _upload_inputs() -> None:
    """The new job has a daemon of its own, which sees only what is on the remote."""
    mounts = RunMounts.inherited()
    if mounts.daemons() and not mounts.upload():
        raise DatapilotError("the job is not started, since its inputs may be missing")


def _first_operand(real: str, arguments: list[str]) -> int:
    """Where the script or the command is. The program's own help says which options take no word after them."""
    switches: set[str] | None = None
    at = 0
    while at < len(arguments) and (word := arguments[at]).startswith(("-", ":")):
        at += 1
        if word == "--":
            break
        if word == ":" or (word.startswith("--") and "=" in word) or "".join(arguments[at : at + 1])[:1] in ("", "-"):
            continue
        switches = _switches(real) if switches is None else switches
        at += _takes_next_word(word, switches)
    return at


def _takes_next_word(option: str, switches: set[str]) -> bool:
    if option.startswith("--"):
        return not any(switch.startswith(option) for switch in switches)
    # In -vn4 the rest of the word is the value.
    with_value = [at for at, letter in enumerate(option[1:], 2) if f"-{letter}" not in switches]
    return with_value[:1] == [len(option)]


def _switches(real: str) -> set[str]:
    try:
        text = subprocess.run(
            [real, "--help"], stdin=subprocess.DEVNULL, capture_output=True, timeout=HELP_TIMEOUT_SECONDS, check=False
        ).stdout.decode(errors="replace")
    except subprocess.TimeoutExpired:
        raise DatapilotError(f"{real} does not answer") from None
    return switches_in(text)


def switches_in(help_text: str) -> set[str]:
    """From lines such as `  -W, --wait   wait for...`. A value in brackets can only be joined to its option."""
    options = re.findall(r"^ {1,8}(?:(-\w),? +)?(--[\w-]+)(?=\[|\s\s|\s[a-z]|$)", help_text, re.MULTILINE)
    return {name for pair in options for name in pair if name} - FALSE_SWITCHES | UNLISTED_SWITCHES
