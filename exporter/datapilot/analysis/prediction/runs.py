"""How long a whole run will take, and the most memory that one of its jobs will need."""

from collections.abc import Sequence
from typing import NamedTuple

from datapilot.analysis.prediction import validation
from datapilot.analysis.prediction.history import (
    MEMORY,
    WORK,
    Example,
    Place,
    Plan,
    TooLittleHistoryError,
    sample_count,
)
from datapilot.analysis.prediction.predictor import Estimate, Predictor, Target
from datapilot.model.labels import UNKNOWN
from datapilot.model.records import Labels
from datapilot.store.summary import RunSummary

WALL = "wall_seconds"
# Work grows with the samples and the largest job does not. Wall time lies between, by how full the cluster is.
TARGETS = tuple(
    Target(measure, {"samples": growth}, "run") for measure, growth in ((WALL, 0.5), (WORK, 1), (MEMORY, 0))
)


class RunEstimate(NamedTuple):
    """One measure of a run in one place."""

    place: Place
    measure: str
    estimate: Estimate
    accuracy: validation.Accuracy | None
    """None where the history is too short to hold any of it out."""


def predict_run(runs: Sequence[RunSummary], labels: Labels, *, check: bool = True) -> list[RunEstimate]:
    """Estimate wall time, total Work and peak memory from the ledger's `runs`, or raise TooLittleHistoryError.

    A measure that the history lacks is left out. With compute or storage unknown, each matching place that has run
    the pipeline gets its own estimates. Without `check`, there is no accuracy, and the work is a sixth.
    """
    history = [_example(run) for run in runs if run.compared]
    pipeline = chosen_pipeline(history, labels.pipeline)
    wanted = Place(labels.compute, labels.storage)
    seen = sorted({plan.place for _, plan, _ in history if plan.pipeline == pipeline and wanted.may_be(plan.place)})
    places = seen if seen and UNKNOWN in wanted else [wanted]
    plans = [Plan(pipeline, pipeline, place, sample_count(labels.samples)) for place in places]
    found, refusals = [], []
    for target in TARGETS:
        for place, answer in zip(places, Predictor(history, target).estimate(plans), strict=True):
            if not isinstance(answer, Estimate):
                refusals.append(answer)
            elif not check:
                found.append(RunEstimate(place, target.measure, answer, None))
            elif answer.carried_over:
                accuracy = validation.on_held_out_places(history, target, [place])
                found.append(RunEstimate(place, target.measure, answer, accuracy))
            else:
                accuracy = validation.on_held_out_runs(history, target, [(pipeline, pipeline)], [place])
                found.append(RunEstimate(place, target.measure, answer, accuracy))
    if not found:
        # Many sources give Work and no times of day, so its refusal says most.
        raise refusals[len(places)]
    return sorted(found, key=lambda one: one.place)


def chosen_pipeline(history: Sequence[Example], pipeline: str) -> str:
    """The pipeline need not be named where the history has only one."""
    known = sorted({example.plan.pipeline for example in history})
    if pipeline in known:
        return pipeline
    if pipeline == UNKNOWN and len(known) == 1:
        return known[0]
    if not known:
        raise TooLittleHistoryError("the ledger has no successful runs; add some with `datapilot import`")
    lack = "choose a pipeline with --pipeline" if pipeline == UNKNOWN else f"{pipeline} has no successful run"
    raise TooLittleHistoryError(f"{lack}; the ledger has {', '.join(known[:20])}{', ...' if len(known) > 20 else ''}")


def _example(run: RunSummary) -> Example:
    labels, outcome = run.labels, dict(run.totals)
    # A resumed run's wall time leaves out its cached jobs.
    if run.wall_seconds is not None and "resumed" not in run.caveats:
        outcome[WALL] = run.wall_seconds
    place = Place(labels.compute, labels.storage)
    return Example(run.id, Plan(labels.pipeline, labels.pipeline, place, sample_count(labels.samples)), outcome)
