"""Tie measured jobs to the rows that their rules' `benchmark:` files hold, so that importing those adds nothing."""

import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from datapilot.model.records import Quality
from datapilot.probe.engines import inline
from datapilot.probe.engines.wrapping import Step


class Benchmarks:
    """Each job runs in a thread of its own, which also writes its file."""

    def __init__(self) -> None:
        self._thread = threading.local()
        self._records: list[dict[str, object]] = []

    def around_writing(self, original: Callable[..., None]) -> Callable[..., None]:
        def write_benchmark_records(records: Any, path: Any, *arguments: Any, **options: Any) -> None:
            original(records, path, *arguments, **options)
            self._thread.path = Path(os.path.abspath(path))

        return write_benchmark_records

    def tie(self, commands: Sequence[Step]) -> None:
        """After a job, with what it ran: one command for each round of a `repeat()`."""
        path, self._thread.path = getattr(self._thread, "path", None), None
        if path is None:
            return
        from datapilot.readers.snakemake import benchmark
        from datapilot.tables.source import Source

        rows = benchmark.read_run(path.parent, [Source(path)]).jobs
        self._records += [
            inline.mention(step, "completed") | {"likeness": row.likeness, "quality": int(Quality.PARTIAL)}
            for step, row in zip(commands, rows, strict=False)
        ]

    def deliver(self) -> None:
        inline.deliver_jobs(self._records)
