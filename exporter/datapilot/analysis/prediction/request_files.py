"""Requests as Nextflow and sbatch take them."""

import re

from datapilot.analysis.prediction.requests import MIB, Request, Reserved, Sizing
from datapilot.model.units import counted

HOUR = 3600
GIB = 2**30


def savings(sizing: Sizing) -> list[str]:
    """Sentences with no user's text in them, so that they are safe in any comment."""
    lines = [
        _saving("Memory", sizing.memory, GIB * HOUR, "GiB-hours"),
        _saving("CPUs", sizing.cpus, HOUR, "core-hours"),
    ]
    if sizing.left_alone:
        lines.append(f"Left as they are, for too little history: {counted(len(sizing.left_alone), 'step')}.")
    return lines


def _saving(title: str, reserved: Reserved, size: int, unit: str) -> str:
    before, after = (amount / size for amount in reserved)
    if not before:
        return f"{title}: the present requests are not known, so neither is the saving."
    change = (
        f"{'saves' if after <= before else 'adds'} {abs(before - after):,.1f} {unit} ({abs(1 - after / before):.0%})"
    )
    return f"{title}: {change}, from {before:,.1f} to {after:,.1f}."


def nextflow_config(sizing: Sizing) -> str:
    lines = ["// Requests from `datapilot predict`. Use them with: nextflow run -c THIS_FILE"]
    lines += [*(f"// {line}" for line in savings(sizing)), "process {"]
    for request in sizing.requests:
        # A selector is a regular expression, inside a Groovy string.
        pattern = re.sub(r"[^\w: ]", r"\\\g<0>", request.step, flags=re.ASCII)
        quoted = pattern.replace("\\", "\\\\").replace("'", "\\'")
        lines.append(f"    withName: '{quoted}' {{")
        if request.cpus:
            lines.append(f"        cpus = {request.cpus}")
        if request.memory_bytes:
            lines.append(f"        memory = {{ {request.memory_bytes // MIB}.MB * task.attempt }}")
        lines += [f"        time = {{ {request.seconds // 60}.min * task.attempt }}", "    }"]
    return "\n".join([*lines, "}"])


def sbatch_options(sizing: Sizing) -> str:
    lines = ["# Requests from `datapilot predict`. Put a step's line at the top of its script."]
    lines += [f"# {line}" for line in savings(sizing)]
    for request in sizing.requests:
        lines += ["", f"# {request.step}", f"#SBATCH {' '.join(_flags(request))}"]
    return "\n".join(lines)


def _flags(request: Request) -> list[str]:
    hours, minutes = divmod(request.seconds // 60, 60)
    flags = [f"--cpus-per-task={request.cpus}"] if request.cpus else []
    flags += [f"--mem={request.memory_bytes // MIB}M"] if request.memory_bytes else []
    return [*flags, f"--time={hours:02}:{minutes:02}:00"]
