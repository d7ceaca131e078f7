"""Heavy dependencies live in extras. A missing one is explained, with its install command."""

import importlib.util

from datapilot.errors import DatapilotError

MODULES = {
    "analysis": ("numpy", "scipy"),
    "cluster": ("numpy", "scipy", "hdbscan"),
    "darshan": ("darshan",),
    "rocrate": ("rocrate",),
    "snakemake": ("snakemake",),
    "cwl": ("cwltool",),
}


def is_installed(extra: str) -> bool:
    return all(map(importlib.util.find_spec, MODULES[extra]))


def require(extra: str, purpose: str) -> None:
    if not is_installed(extra):
        raise DatapilotError(f"{purpose} needs an extra. In Datapilot's checkout, run: pip install '.[{extra}]'")
