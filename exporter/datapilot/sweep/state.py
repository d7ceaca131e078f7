"""What a sweep has done so far, in a folder beside its file. Trials write their own outcomes there."""

import fcntl
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from datapilot.errors import DatapilotError
from datapilot.model.labels import MAX_LABEL_LENGTH
from datapilot.model.records import Labels
from datapilot.sweep.definition import Definition
from datapilot.sweep.trials import Trial, digest

log = logging.getLogger(__name__)


class State:
    """Nothing is written until `held`."""

    def __init__(self, sweep: Definition) -> None:
        self.folder = sweep.path.with_name(f"{sweep.path.stem}.state")
        self._sweep, self._steps = sweep, digest(list(sweep.steps.items()))
        self._steps_file = self.folder / f"steps-{digest(sweep.name)}"

    def log(self, trial: Trial) -> Path:
        return self.folder / f"{trial.key}.log"

    def outcome(self, trial: Trial) -> Path:
        return self.folder / f"{trial.key}.status"

    def mount_point(self, trial: Trial) -> Path:
        return self.folder / f"{trial.key}.mount"

    def wall_file(self, trial: Trial) -> Path:
        return self.folder / f"{trial.key}.wall"

    def wall_seconds(self, trial: Trial) -> float | None:
        try:
            return float(self.wall_file(trial).read_text())
        except (OSError, ValueError):
            return None

    def run_id_file(self, trial: Trial) -> Path:
        return self.folder / f"{trial.key}.run"

    def run_id(self, trial: Trial) -> str | None:
        """Of the trial's latest start, if that got as far as its first step."""
        try:
            return self.run_id_file(trial).read_text().strip() or None
        except (OSError, ValueError):
            return None

    def exit_status(self, trial: Trial) -> int | None:
        """None for a trial that has not run to its end."""
        try:
            return int(self.outcome(trial).read_text())
        except (OSError, ValueError):
            return None

    def _end_mark(self, trial: Trial) -> Path:
        return self.folder / f"{trial.key}.ended"

    def note_end(self, trial: Trial) -> None:
        """A trial that Slurm killed leaves no exit status, and yet was not interrupted."""
        self._end_mark(trial).touch()

    def has_ended(self, trial: Trial) -> bool:
        return self.exit_status(trial) is not None or self._end_mark(trial).exists()

    def refresh(self) -> None:
        """NFS remembers that a file was missing, until its folder is listed."""
        os.listdir(self.folder)

    def forget(self, trials: Sequence[Trial]) -> None:
        for trial in trials:
            self.outcome(trial).unlink(missing_ok=True)
            self.run_id_file(trial).unlink(missing_ok=True)
            self.wall_file(trial).unlink(missing_ok=True)
            self._end_mark(trial).unlink(missing_ok=True)

    def refuse_changes(self, trials: Sequence[Trial]) -> None:
        is_changed = self._steps_file.exists() and self._steps_file.read_text() != self._steps
        if is_changed and any(self.exit_status(trial) == 0 for trial in trials):
            raise DatapilotError(
                "the commands have changed since this sweep's earlier runs, and the means would mix the two."
                " Give the pipeline a new name, or delete those runs and use --restart."
            )
        for trial in trials:
            file = self.folder / f"{trial.key}.setup"
            if self.exit_status(trial) == 0 and file.exists() and file.read_text() != self._setup(trial):
                raise DatapilotError(
                    f"the options, flags or staging of {trial.compute.label} / {trial.storage.label} have changed since"
                    " its earlier runs, and the means would mix the two. Give it a new name, or delete those runs and"
                    " use --restart."
                )

    def _setup(self, trial: Trial) -> str:
        return digest(
            trial.compute.sbatch or (), trial.storage.flags, self._sweep.stages_inputs, self._sweep.page_cache
        )

    def _starts(self, trial: Trial) -> int:
        try:
            return int((self.folder / f"{trial.key}.starts").read_text())
        except (OSError, ValueError):
            # The first release kept no count.
            return int(self.log(trial).exists())

    def labels(self, trial: Trial, *, of_next_start: bool = False) -> Labels:
        """Each start is a run with a name of its own. Left to the ledger, the name would be unknown here."""
        if (number := self._starts(trial) + of_next_start) < 2:
            return trial.labels
        return trial.labels._replace(run=f"{trial.labels.run[: MAX_LABEL_LENGTH - 8]}-{number}")

    def begin(self, trial: Trial) -> None:
        self.forget([trial])
        number = self._starts(trial) + 1
        (self.folder / f"{trial.key}.starts").write_text(str(number))
        (self.folder / f"{trial.key}.setup").write_text(self._setup(trial))

    def note_steps(self) -> None:
        self._steps_file.write_text(self._steps)

    @contextmanager
    def held(self) -> Iterator[IO[bytes]]:
        """The lock's file. A local trial keeps it open, so the lock lasts even if the sweep itself is killed."""
        self.folder.mkdir(exist_ok=True)
        with (self.folder / "lock").open("a+b") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise DatapilotError("this sweep, or one of its trials, is already running") from None
            except OSError as error:
                # Lustre and some NFS mounts have no locks.
                log.warning("cannot lock %s (%s); start this sweep only once", self.folder, error.strerror)
            yield lock
