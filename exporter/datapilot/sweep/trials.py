"""A sweep's trials: their labels, and their order."""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple

from datapilot.errors import InputError
from datapilot.model.labels import GROUP_LABELS, checked_label
from datapilot.model.records import Labels
from datapilot.sweep.definition import Definition, Point
from datapilot.sweep.entries import MEBIBYTE
from datapilot.sweep.places import Compute, Storage


class Trial(NamedTuple):
    """One repeat of one point of the grid."""

    labels: Labels
    repeat: int
    point: Point
    compute: Compute
    storage: Storage
    key: str
    """The same whenever the sweep is started again, however the grid has grown."""

    @property
    def memory_bytes(self) -> int | None:
        return self.point.memory_mebibytes and self.point.memory_mebibytes * MEBIBYTE

    @property
    def group(self) -> dict[str, str]:
        """The labels and tags that it shares with its repeats."""
        return dict(zip(GROUP_LABELS, self.labels[1:], strict=True)) | dict(self.point.parameters)


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:12]


class Grid(NamedTuple):
    """A sweep, with what stands in for the axes that it leaves out."""

    sweep: Definition
    defaults: Labels
    folder: Path
    through_slurm: bool
    destination: str
    """Stands for the ledger that will hold the runs."""

    def round(self, repeat: int) -> list[Trial]:
        """Each is shuffled on its own: a busy hour then falls on all points alike, and so does an early stop."""
        trials = [self._trial(point, repeat) for point in self.sweep.points]
        return sorted(trials, key=lambda t: digest(self.sweep.seed, t.labels[1:], repeat, *t.point.parameters))

    def _trial(self, point: Point, repeat: int) -> Trial:
        sweep, source, settings = self.sweep, point.input, point.settings()
        compute = point.compute or Compute(sweep.compute or self.defaults.compute, () if self.through_slurm else None)
        storage = point.storage or Storage(self.defaults.storage, self.folder)
        # Runs are averaged by their labels, so these must show in one.
        sizes = (f"{name}={settings[name]}" for name in ("cpus", "memory", "threads") if name in settings)
        group = (
            f"{point.pipeline} {source.name}" if source and sweep.names_inputs else point.pipeline,
            " ".join([compute.label, *sizes]),
            storage.label,
            (source and source.samples) or sweep.samples or self.defaults.samples,
        )
        paths = (source and source.path, storage.remote or storage.path)
        key = digest(sweep.path, self.destination, group, *paths, repeat, *point.parameters)
        try:
            labels = Labels(*map(checked_label, Labels._fields, (f"{point.pipeline}-{key[:8]}-{repeat}", *group)))
        except ValueError as error:
            raise InputError(sweep.path, f"with the grid's settings added, {error}") from None
        return Trial(labels, repeat, point, compute, storage, key)
