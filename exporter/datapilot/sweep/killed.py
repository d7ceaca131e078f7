"""Record what a trial that was killed cannot say of itself."""

import logging
from collections.abc import Mapping

from datapilot.model.records import SCHEDULER, Report, Run
from datapilot.model.slurm import STATUSES, job_from
from datapilot.probe import slurm_log
from datapilot.probe.context import Context
from datapilot.probe.delivery import Delivery
from datapilot.probe.nextflow.slurm_times import ended_jobs
from datapilot.sweep.state import State
from datapilot.sweep.trials import Trial
from datapilot.wire import codec

log = logging.getLogger(__name__)


def record_end(trial: Trial, slurm_job: str, state: State, flags: Mapping[str, str]) -> None:
    """Of a trial that Slurm killed. Its wrappers died with it, so it would otherwise stay lost."""
    run_id, allocation = state.run_id(trial), ended_jobs([slurm_job]).get(slurm_job)
    if run_id is None or allocation is None:
        return
    # A job can still be COMPLETING, or in a state that a later Slurm added.
    is_known = STATUSES.get(allocation.state) in ("failed", "aborted")
    allocation = allocation._replace(name=trial.labels.pipeline, state=allocation.state if is_known else "FAILED")
    job = job_from(allocation, {}, SCHEDULER)
    reason = slurm_log.reason_in(state.log(trial)) or job.failure_reason
    job = job._replace(failure_reason=reason, details={**(job.details or {}), "log": str(state.log(trial))})
    records = (job, Run("failed", ended_at=allocation.ended_at))
    _deliver([Report(state.labels(trial), record, run_id) for record in records], flags)


def record_interruption(trial: Trial, state: State, flags: Mapping[str, str]) -> None:
    """The sweep ended the trial, which says nothing against its provider."""
    if state.exit_status(trial) is None and (run_id := state.run_id(trial)):
        _deliver([Report(state.labels(trial), Run(), run_id, excluded_because="Its sweep was interrupted.")], flags)


def _deliver(reports: list[Report], flags: Mapping[str, str]) -> None:
    delivery = Delivery(Context(dict(flags)))
    delivery.deliver(codec.encode(reports), last=True)
    if delivery.problem:
        log.warning("%s", delivery.problem)
