"""Settings: flags beat DATAPILOT_* variables, which beat datapilot.yaml.

`datapilot job` imports this, so PyYAML is loaded only where a configuration file exists.
"""

import os

from datapilot.errors import InputError, excerpt
from datapilot.model.labels import RUN_LABELS, checked_label

CONFIG_NAME = "datapilot.yaml"
MAX_CONFIG_BYTES = 1 << 20
PATH_KEYS = ("data_dir", "spool_dir", "token_file", "ca_file")
KEYS = (*PATH_KEYS, *RUN_LABELS, "server", "mounts", "timezone", "keep_steps", "series_budget", "max_series")
SECTIONS = ("prices",)
"""Keys that hold more than a value. The code that uses one reads it."""


def variable_name(key: str) -> str:
    return f"DATAPILOT_{key.upper()}"


def default_data_dir() -> str:
    return os.path.join(os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share"), "datapilot")


def spool_dir(data_dir: str | None, chosen: str | None) -> str:
    return os.path.abspath(chosen or os.path.join(data_dir or default_data_dir(), "spool"))


def config_path() -> str | None:
    """Find the configuration file. An empty DATAPILOT_CONFIG means there is none."""
    if "DATAPILOT_CONFIG" in os.environ:
        return os.environ["DATAPILOT_CONFIG"] or None
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    for path in (CONFIG_NAME, os.path.join(home, "datapilot", CONFIG_NAME)):
        if os.path.exists(path):
            return path
    return None


def read_config() -> dict[str, str]:
    """Return the file's settings as the text that a flag would hold. Lists are joined by commas."""
    path = config_path()
    if path is None:
        return {}
    from datapilot import yamlfile

    found: dict[str, str] = {}
    seen: dict[str, int] = {}
    for entry in yamlfile.read_mapping(path, MAX_CONFIG_BYTES):
        key = entry.key.lower().replace("-", "_")
        if key in SECTIONS:
            continue
        if key not in KEYS:
            cause = f"unknown setting {excerpt(entry.key)}; the settings are {', '.join((*KEYS, *SECTIONS))}"
            raise InputError(path, cause, entry.line)
        if key in seen:
            raise InputError(path, f"{key} is already set on line {seen[key]}", entry.line)
        seen[key] = entry.line
        value = ",".join(entry.texts()) if key == "keep_steps" else entry.text()
        if value and key in PATH_KEYS:
            value = os.path.abspath(os.path.join(os.path.dirname(path), os.path.expanduser(value)))
        try:
            value = checked_label(key, value) if value and key in RUN_LABELS else value
        except ValueError as error:
            raise InputError(path, str(error), entry.line) from None
        if value:
            found[key] = value
    return found


def with_variables(config: dict[str, str], keys: tuple[str, ...]) -> dict[str, str]:
    """Lay the variables over the file's settings, for commands that parse their own flags."""
    values = {key: os.environ.get(variable_name(key)) or config.get(key) for key in keys}
    return {key: value for key, value in values.items() if value}
