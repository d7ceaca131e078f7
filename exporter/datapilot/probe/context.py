"""What a measuring command knows: its run's labels, and where records go.

A bad setting costs a warning, because the job must run regardless. Only having nowhere to record raises.
"""

import os

from datapilot import settings
from datapilot.errors import DatapilotError
from datapilot.model import tags
from datapilot.model.labels import RUN_LABELS, UNKNOWN, checked_label
from datapilot.probe.child import warn
from datapilot.wire import spool

RUN_ID_VARIABLE = "DATAPILOT_RUN_ID"
RUN_PROCESS_VARIABLE = "DATAPILOT_RUN_PROCESS"
TRACED_VARIABLE = "DATAPILOT_RUN_TRACED"
TRIAL_VARIABLE = "DATAPILOT_RUN_TRIAL"
"""Set by each step of a sweep, to the id of its trial's run."""
WALL_FILE_VARIABLE = "DATAPILOT_RUN_WALL_FILE"
"""Where a trial's run leaves its wall time for the sweep, which may have no way to read the ledger."""
DELIVERY_KEYS = ("data_dir", "spool_dir", "server", "token_file", "ca_file")
KEYS = (*RUN_LABELS, *DELIVERY_KEYS, "mounts")
LOST_AFTER_SECONDS = 120


class Context:
    """Settings, by their keys. `flags` holds those given on the command line."""

    def __init__(self, flags: dict[str, str]) -> None:
        try:
            # Inside a run, the variables already hold all that its configuration file said.
            config = {} if RUN_ID_VARIABLE in os.environ else settings.read_config()
        except DatapilotError as error:
            warn(f"{error}; carrying on without that file")
            config = {}
        self.values = settings.with_variables(config, KEYS) | {key: flags[key] for key in KEYS if flags.get(key)}
        self.values |= {key: settings.expanded(self.values[key]) for key in settings.PATH_KEYS if key in self.values}
        self.data_dir = self.values.get("data_dir") or self._default_data_dir()
        self.spool_dir = settings.spool_dir(self.data_dir, self.values.get("spool_dir"))
        self.node = os.uname().nodename or UNKNOWN
        self.labels: dict[str, str] = {}
        for name in RUN_LABELS:
            try:
                if (value := checked_label(name, self.values.get(name, ""))) != UNKNOWN:
                    self.labels[name] = value
            except ValueError as error:
                warn(f"{error}; it is recorded as unknown")
        self.tags: dict[str, str] = {}
        self.version: str | None = None
        try:
            self.tags |= tags.listed_tags(os.environ.get(tags.VARIABLE, ""))
        except ValueError as error:
            warn(f"{tags.VARIABLE} is ignored: {error}")
        for text in flags.get("tag", "").splitlines():
            try:
                self.tags = tags.checked_tags((self.tags | tags.parsed_tags([text])).items())
            except ValueError as error:
                warn(f"{error}; it is left out")
        inherits_run = self.values.get("run") == os.environ.get("DATAPILOT_RUN")
        self.run_id = (os.environ.get(RUN_ID_VARIABLE) or None) if inherits_run else None

    def _default_data_dir(self) -> str:
        try:
            return settings.default_data_dir()
        except DatapilotError:
            if self.values.keys().isdisjoint(("server", "spool_dir")):
                raise
        # As in a container run under a bare uid. The records have somewhere else to go.
        from datapilot.probe.node_state import private_folder

        return str(private_folder())

    def warn_of_overruled_labels(self) -> None:
        """Labels belong to the run, so a job cannot have others."""
        for name, value in self.labels.items() if self.run_id else ():
            if (of_run := os.environ.get(settings.variable_name(name)) or value) != value:
                warn(f"--{name} {value} is ignored: the job is part of a run whose {name} is {of_run}")

    def is_run(self, key: str | None) -> bool:
        """Whether a run key is this run's. What was mounted ahead of `datapilot run` knows only the name."""
        return key is not None and key in (self.run_key, self.labels.get("run"))

    @property
    def run_key(self) -> str:
        """The same for every process of the run, on every node."""
        return self.run_id or self.labels.get("run", UNKNOWN)

    @property
    def chosen_mounts(self) -> list[str]:
        return [os.path.abspath(path) for path in self.values.get("mounts", "").split(os.pathsep) if path]

    def line(self, kind: str, record: dict[str, object], process: str | None = None) -> bytes:
        """A record of this run. With `process`, it is lost once that falls silent."""
        envelope: dict[str, object] = {"labels": self.labels, "run_id": self.run_id}
        envelope |= {"tags": self.tags or None, "version": self.version}
        if process is not None:
            envelope |= {"process": process, "lost_after": LOST_AFTER_SECONDS}
        return spool.line(kind, envelope, record)
