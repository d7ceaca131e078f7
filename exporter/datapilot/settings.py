"""Settings: flags beat DATAPILOT_* variables, which beat datapilot.yaml.

`datapilot job` imports this, so PyYAML is loaded only where a configuration file exists.
"""

import os

from datapilot.errors import DatapilotError, InputError, excerpt
from datapilot.model.labels import RUN_LABELS, checked_label

CONFIG_NAME = "datapilot.yaml"
MAX_CONFIG_BYTES = 1 << 20
PATH_KEYS = ("data_dir", "spool_dir", "token_file", "ca_file")
KEYS = (*PATH_KEYS, *RUN_LABELS, "server", "mounts", "timezone", "keep_steps", "series_budget", "max_series")
SECTIONS = ("prices", "energy")
"""Keys that hold more than a value. The code that uses one reads it."""


def variable_name(key: str) -> str:
    return f"DATAPILOT_{key.upper()}"


def user_folder(variable: str, in_home: str) -> str | None:
    """An XDG folder. A relative path, such as a HOME of `~`, is passed over: it would lead into the job's folder."""
    if os.path.isabs(chosen := os.environ.get(variable, "")):
        return chosen
    if not os.path.isabs(home := os.environ.get("HOME", "")):
        import pwd

        try:
            home = pwd.getpwuid(os.getuid()).pw_dir
        except KeyError:
            return None
    return os.path.join(home, in_home) if os.path.isabs(home) else None


def expanded(path: str) -> str:
    """A shell leaves `~` as it is in `--data-dir=~/x`, and so do service files."""
    if path.partition("/")[0] != "~":
        return os.path.expanduser(path)
    if (inside := user_folder("", path[1:].lstrip("/"))) is None:
        raise DatapilotError(f"{path} is in the home folder, and this user has none")
    return inside


def default_data_dir() -> str:
    if (folder := user_folder("XDG_DATA_HOME", ".local/share")) is None:
        raise DatapilotError("this user has no home folder; set DATAPILOT_DATA_DIR")
    return os.path.join(folder, "datapilot")


def spool_dir(data_dir: str | None, chosen: str | None) -> str:
    return os.path.abspath(expanded(chosen or os.path.join(data_dir or default_data_dir(), "spool")))


def config_path() -> str | None:
    """Find the configuration file. An empty DATAPILOT_CONFIG means there is none."""
    if "DATAPILOT_CONFIG" in os.environ:
        return os.environ["DATAPILOT_CONFIG"] or None
    if os.path.exists(CONFIG_NAME):
        return CONFIG_NAME
    folder = user_folder("XDG_CONFIG_HOME", ".config")
    return path if folder and os.path.exists(path := os.path.join(folder, "datapilot", CONFIG_NAME)) else None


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
            value = os.path.abspath(os.path.join(os.path.dirname(path), expanded(value)))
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
