"""All that `datapilot run` does about Nextflow."""

from collections.abc import Mapping, Sequence

from datapilot.probe.child import warn
from datapilot.probe.companion import Companion
from datapilot.probe.context import Context
from datapilot.probe.nextflow import launch
from datapilot.probe.nextflow.trace_follower import TraceFollower

READY_SECONDS = 5
NAMED_TRACE_PATIENCE_SECONDS = 60


def in_foreground(command: list[str]) -> list[str]:
    """The command for the wrapper to wait for. This is called before anything is recorded."""
    return command


class Tasks:
    """Records a run's Nextflow tasks, if it has any. The wrapper starts `command`, with `variables` added."""

    def __init__(
        self, context: Context, inherited: Mapping[str, str], command: list[str], traces: Sequence[str], *, weblog: bool
    ) -> None:
        self.command = command
        self._traces = [*traces, *launch.traces_named_in(command)]
        self.variables = launch.variables(context, inherited, self._traces, weblog=weblog)
        self._follower = Companion(TraceFollower(context, [*self._traces, self.variables[launch.TRACE_VARIABLE]]).work)
        self._follower.receive(READY_SECONDS)

    def finish(self, patience: float) -> None:
        self._follower.send("finish")
        while (answer := self._follower.receive(NAMED_TRACE_PATIENCE_SECONDS if self._traces else patience)) is True:
            pass
        if not isinstance(answer, tuple):
            warn(f"the trace could not be read to its end ({answer or 'no answer'}); import it afterwards")
            return
        jobs, problems = answer
        if self._traces and not jobs and not problems:
            problems = [f"no tasks were written to {self._traces[0]}"]
        for problem in problems:
            warn(problem)
