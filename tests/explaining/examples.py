"""Jobs whose times are given in seconds since one start."""

from datapilot.model.records import Job, Labels, Report

T0 = 1_700_000_000
GIB = 2**30


def job(name, times, status="completed", *, origin=T0, attempt=1, facts=None, **measures):
    """`times` has the submission, the start, the start of Work and the end, as far as the job got."""
    submitted, started, working, ended = (*times, None, None, None)[:4]
    if ended is not None:
        measures |= {"work_seconds": ended - working}
        if started is not None:
            measures |= {"setup_seconds": working - started, "execution_seconds": ended - started}
    moments = [None if moment is None else origin + moment for moment in (submitted, started, ended)]
    found = Job(
        f"{name}.{attempt}.{origin}", name, name.partition(" ")[0], status, measures, attempt, None, None, *moments
    )
    return found._replace(**facts or {})


def run(name, *records, pipeline="p", storage="nfs"):
    return [Report(Labels(name, pipeline, "hpc", storage, "8"), record, name) for record in records]


def said(document, topic):
    return " ".join(sentence for a in document["answers"] if a["topic"] == topic for sentence in a["sentences"])
