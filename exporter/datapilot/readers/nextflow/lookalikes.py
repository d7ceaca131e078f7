"""Files that people find beside Nextflow's traces, and that hold nothing to import."""

import re

from datapilot.readers.nextflow import report
from datapilot.tables.source import Source

_LAUNCHES = re.compile(r"TIMESTAMP\W+DURATION\W+RUN.NAME\W+STATUS", re.IGNORECASE)


def why_not_read(source: Source) -> str | None:
    if _LAUNCHES.search(source.head):
        return (
            "is the list of launches that `nextflow log` prints, and holds no tasks. Import a launch's trace or"
            " report, or make a trace from its cache:\n"
            "  F=task_id,hash,name,status,exit,attempt,submit,start,complete,duration,realtime,peak_rss,rchar,wchar\n"
            "  (echo $F,%cpu | tr , '\\t'; nextflow log RUN_NAME -f $F,pcpu) > trace.txt"
        )
    if report.is_carbon_report(source):
        return "is the report of the nf-co2footprint plugin. Import its trace, and Nextflow's own trace or report"
    return None
