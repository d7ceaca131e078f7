"""Small runs whose means can be worked out in the head."""

from datapilot.model.records import Daemon, FileSet, Job, Labels, Report, Run

START = 1_700_000_000  # 2023-11-14 22:13:20 UTC
DAY = 86400
MIB = 2**20
AWKWARD = """<img src=x onerror="throw 1"> 'é'/%{x} &amp; </script><b>$a$"""


def job(name, status="completed", attempt=1, at=START, step=None, **measures):
    times = {} if at is None else {"submitted_at": at, "started_at": at + 1}
    if at is not None and status != "running":
        times["ended_at"] = at + 1 + measures.get("work_seconds", 1)
    return Job(f"{name}.{attempt}", name, step or name, status, measures, attempt, int(status == "failed"), **times)


def daemon(pid, **measures):
    return Daemon(f"daemon-{pid}", "node1", pid, START, START + 5, "mount", "/mnt/data", measures, owned=True)


def run(name, *records, pipeline="rna", compute="hpc", storage="nfs", samples="8", status=None):
    stated = [Run(status)] if status else []
    return [Report(Labels(name, pipeline, compute, storage, samples), record) for record in (*stated, *records)]


def study():
    """With 8 samples, Work is 10, 20 and 30 s on hpc/nfs, and 40 and 60 s on hpc/blob, where a run of 100 s failed."""

    def jobs(work, day):
        at = START + day * DAY
        reads = {"read_bytes": 100 * MIB, "disk_read_bytes": 40 * MIB}
        return job("WF:STAR_ALIGN", at=at, work_seconds=work - 4, **reads), job("WF:QC", at=at, work_seconds=4)

    files = (FileSet("input", START, 50 * MIB, 8), FileSet("output", START, 20 * MIB, 3))
    retried = (
        job("WF:STAR_ALIGN", at=START + 4 * DAY, work_seconds=50),
        job("WF:QC", "failed", at=START + 4 * DAY, work_seconds=6),
        job("WF:QC", attempt=2, at=START + 4 * DAY + 10, work_seconds=4),
    )
    mounts = (daemon(2, read_bytes=120 * MIB), daemon(3, read_bytes=80 * MIB))
    return [
        *run("nfs-1", *jobs(10, 0), *files),
        *run("nfs-2", *jobs(20, 1)),
        *run("nfs-3", *jobs(30, 2)),
        *run("blob-1", *jobs(40, 3), *files, daemon(1, read_bytes=100 * MIB), storage="blob"),
        *run("blob-2", *retried, *files, *mounts, storage="blob"),
        *run("blob-failed", job("WF:QC", "failed", at=START + 5 * DAY, work_seconds=100), storage="blob"),
        *run("large", *jobs(90, 6), samples="16"),
        *run(AWKWARD, job(AWKWARD, at=START + 7 * DAY, work_seconds=7), pipeline=AWKWARD, compute=AWKWARD),
    ]
