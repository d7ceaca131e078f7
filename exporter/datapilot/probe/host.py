"""What kind of machine this is, for a job's details. It asks no network, so the user gives the instance type."""

import os

from datapilot.model.labels import tidy_name
from datapilot.wire.processes import read_proc

INSTANCE_TYPE_VARIABLE = "DATAPILOT_INSTANCE_TYPE"
_MODEL_KEYS = ("model name", "cpu model", "cpu")


def details() -> dict[str, object]:
    try:
        model = cpu_model(read_proc("/proc/cpuinfo"))
    except OSError:
        model = None
    found = {
        "cpu_model": model,
        "host_cores": os.cpu_count(),
        "host_memory_bytes": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        "instance_type": tidy_name(os.environ.get(INSTANCE_TYPE_VARIABLE, "")),
    }
    return {name: value for name, value in found.items() if value}


def cpu_model(cpuinfo: bytes) -> str | None:
    lines = (line.partition(":") for line in cpuinfo.decode(errors="replace").partition("\n\n")[0].splitlines())
    fields = {key.strip().lower(): " ".join(value.split()) for key, _, value in lines}
    # Arm names no model, only its maker's and part's numbers.
    arm = f"Arm {fields.get('cpu implementer')}:{fields['cpu part']}" if "cpu part" in fields else None
    return next((fields[key] for key in _MODEL_KEYS if fields.get(key)), arm)
