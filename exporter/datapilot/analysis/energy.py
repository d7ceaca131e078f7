"""Estimates of energy and CO2, from the `energy` section of datapilot.yaml. See docs/guides/energy.md.

Like a cost, an estimate is worked out whenever it is asked for, so a corrected factor reaches every run.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from datapilot import settings
from datapilot.analysis.cost import GB
from datapilot.analysis.prices import amount_in, label_in, named_entries, price_for, section_of
from datapilot.errors import InputError, excerpt
from datapilot.identity.attempts import Attempt
from datapilot.identity.power import Draw, draw_of
from datapilot.model.measures import ESTIMATES
from datapilot.store.summary import RunSummary
from datapilot.yamlfile import Entry

JOULES_PER_KWH = 3.6e6
COLUMNS = tuple(measure.column for measure in ESTIMATES)


class Factors(NamedTuple):
    """Of one compute provider."""

    watts_per_core: float
    watts_per_gb: float
    pue: float
    grams_per_kwh: float
    watts_per_gpu: float | None = None

    def estimate(self, draw: Draw) -> dict[str, float]:
        """By the Green Algorithms formula, doi:10.1002/advs.202100707."""
        joules = self.pue * (
            draw.core_seconds * self.watts_per_core
            + draw.byte_seconds / GB * self.watts_per_gb
            + draw.gpu_seconds * (self.watts_per_gpu or 0)
        )
        figures = (joules, joules / JOULES_PER_KWH * self.grams_per_kwh)
        return {column: float(f"{figure:.9g}") for column, figure in zip(COLUMNS, figures, strict=True)}


class Estimator(NamedTuple):
    """Where factors give a run an estimate, it replaces any that came with the run, so that all rest on one model."""

    factors: Mapping[str, Factors] = {}
    """By compute label, or by pattern of labels."""

    def factors_or_reason(self, run: RunSummary) -> Factors | str:
        if (factors := price_for(self.factors, run.labels.compute)) is None:
            return f"datapilot.yaml has no energy factors for compute {excerpt(run.labels.compute)}"
        if run.draw is None:
            return "its jobs lack their Work, their CPUs or their memory"
        if factors.watts_per_gpu is None and (Draw(*run.draw).gpu_seconds or "peak_gpu_memory_bytes" in run.totals):
            return f"it has GPUs, and compute {excerpt(run.labels.compute)} has no watts_per_gpu"
        return factors

    def run(self, run: RunSummary) -> RunSummary:
        """The run with its estimates among its totals."""
        if not self.factors or run.draw is None or isinstance(factors := self.factors_or_reason(run), str):
            return run
        caveats = [caveat for caveat in run.caveats if caveat != "partial_estimate"]
        return run._replace(totals=run.totals | factors.estimate(Draw(*run.draw)), caveats=caveats)

    def attempts(self, run: RunSummary, attempts: Iterable[Attempt]) -> list[Attempt]:
        """Jobs of the run with their estimates among their measures."""
        if isinstance(factors := self.factors_or_reason(run), str):
            return list(attempts)
        estimated = []
        for attempt in attempts:
            measures = {column: value for column, value in attempt.job.measures.items() if column not in COLUMNS}
            measures |= factors.estimate(draw) if (draw := draw_of(measures)) else {}
            estimated.append(attempt._replace(job=attempt.job._replace(measures=measures)))
        return estimated


def configured_estimator() -> Estimator:
    path = settings.config_path()
    return Estimator() if path is None else read_estimator(path)


def read_estimator(path: str) -> Estimator:
    section = section_of(path, "energy")
    return Estimator({label_in(entry, entry.key): _factors(entry) for entry in section.entries()} if section else {})


def _factors(entry: Entry) -> Factors:
    if entry.key.lower() in Factors._fields:
        raise InputError(entry.path, f"{entry.key} must stand under a compute label, or under '*'", entry.line)
    fields = named_entries(entry.entries(), Factors._fields)
    if lacking := [name for name in Factors._fields if name not in (*fields, *Factors._field_defaults)]:
        raise InputError(entry.path, f"{entry.key} needs {' and '.join(lacking)}", entry.line)
    factors = Factors(**{name: amount_in(field, field.text(), "is blank") for name, field in fields.items()})
    if factors.pue < 1:
        raise InputError(entry.path, "pue must be 1 or more", fields["pue"].line)
    return factors
