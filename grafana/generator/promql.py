"""Building blocks of PromQL. A query that would not fit on one line is broken and indented."""

import json
from textwrap import indent
from typing import NamedTuple

from datapilot.model.labels import GROUP_LABELS
from datapilot.model.measures import BY_COLUMN

EXPORTER = "site, instance"
RUN = f"{EXPORTER}, run"
"""What identifies a run. `job` is no part of it, because Prometheus may have replaced that label."""
GROUP = ", ".join(GROUP_LABELS)
RUN_AND_GROUP = f"{RUN}, {GROUP}"
COMPARED = 'compared="true"'
LINE_LENGTH = 100


def call(head: str, argument: str, *more: str) -> str:
    """A function or an aggregation. With no head, parentheses."""
    opening = f"{head} (" if head.endswith(")") else f"{head}("
    one_line = f"{opening}{', '.join((argument, *more))})"
    if "\n" not in one_line and len(one_line) <= LINE_LENGTH:
        return one_line
    body = f"{argument},\n{', '.join(more)}" if more else argument
    return f"{opening}\n{indent(body, '  ')}\n)"


def grouped(expression: str) -> str:
    return call("", expression)


def lines(*parts: str) -> str:
    return "\n".join(parts)


def either(*choices: str) -> str:
    return grouped("\nor ".join(choices))


class Scope(NamedTuple):
    """Which runs to read, and at which scrape."""

    matchers: tuple[str, ...] = ()
    pin: str = ""

    def select(self, metric: str, *matchers: str) -> str:
        listed = ", ".join((*self.matchers, *matchers))
        return metric + (f"{{{listed}}}" if listed else "") + self.pin

    def of_run(self, name: str, *matchers: str) -> str:
        return self.select(f"datapilot_run_{name}", *matchers)

    def total(self, metric: str, *matchers: str, combine: str = "sum", by: str = RUN_AND_GROUP) -> str:
        return call(f"{combine} by ({by})", self.select(metric, *matchers))

    def job_total(self, column: str, *matchers: str, by: str = RUN_AND_GROUP) -> str:
        """The sum over each run's jobs, or for memory the maximum."""
        measure = BY_COLUMN[column]
        return self.total(measure.metric(), *matchers, combine=measure.combine, by=by)

    def daemon_total(self, metric: str, *matchers: str, by: str = RUN_AND_GROUP) -> str:
        """The maximum of each Rclone daemon, then the sum over each run's daemons."""
        return call(f"sum by ({by})", self.total(metric, *matchers, combine="max", by=f"{by}, node, pid, started"))

    def rclone_total(self, column: str, by: str = RUN_AND_GROUP) -> str:
        return self.daemon_total(BY_COLUMN[column].metric("rclone"), by=by)


def among(values: str, runs: str) -> str:
    return lines(values, f"and on ({RUN}) {runs}")


def without(values: str, runs: str) -> str:
    return lines(values, f"unless on ({RUN}) {runs}")


def mean(values: str, by: str) -> str:
    return call(f"avg by ({by})", values)


def count(values: str, by: str) -> str:
    return call(f"count by ({by})", values)


def standard_error(values: str, by: str) -> str:
    """PromQL's stddev is the population's, hence n - 1. A single run gives no result."""
    return f"{call(f'stddev by ({by})', values)} / {call('sqrt', f'{count(values, by)} - 1 > 0')}"


def literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def rewritten(values: str, label: str, source: str, pattern: str, replacement: str = "$1") -> str:
    """Set a label from another, where that one matches the pattern."""
    return call("label_replace", values, *map(literal, (label, replacement, source, pattern)))


def labelled(values: str, label: str, text: str) -> str:
    return rewritten(values, label, "", "", text)


def joined(values: str, label: str, separator: str, *sources: str) -> str:
    return call("label_join", values, *map(literal, (label, separator, *sources)))


def with_job_name(values: str) -> str:
    """Put a job's name in `job`, whether or not honor_labels is on."""
    return rewritten(values, "job", "exported_job", "(.+)")
