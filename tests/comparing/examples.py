"""Runs whose figures can be worked out in the head."""

import itertools

from datapilot.model.records import Job, Labels, Report, Run

START, HOUR, GIB = 1_700_000_000, 3600, 2**30
_numbers = itertools.count(1)


def job(step="align", status="completed", *, node=None, times=(None, None), instance_type=None, **measures):
    started_at, ended_at = (None if offset is None else START + offset for offset in times)
    details = instance_type and {"instance_type": instance_type}
    name = f"{step} {next(_numbers)}"
    return Job(name, name, step, status, measures, 1, None, node, None, started_at, ended_at, details=details)


def run(wall, *records, name=None, pipeline="rna", compute="hpc", storage="nfs", samples="8", status="succeeded"):
    """Each run starts after the one made before it. With no records, it has one job that lasts as long."""
    number = next(_numbers)
    labels = Labels(name or f"run-{number}", pipeline, compute, storage, samples)
    stated = Run(status, START + number, START + number + wall)
    return [Report(labels, record) for record in (stated, *(records or [job(work_seconds=wall)]))]


def runs(walls, **labels):
    return [report for wall in walls for report in run(wall, **labels)]


def phased(work, setup, pending, step="align"):
    times = {"work_seconds": work, "setup_seconds": setup, "pending_seconds": pending}
    return job(step, full_seconds=work + setup + pending, **times)
