"""Follow a job's use of NVIDIA GPUs through NVML, from a thread of the recorder. See docs/guides/energy.md."""

import contextlib
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import cache
from statistics import fmean
from typing import Any

from datapilot.probe import child
from datapilot.wire.processes import PARENT_FIELD, read_proc

SAMPLE_SECONDS = 1.0
LAST_READING_SECONDS = 1
NO_DEVICES = ("", "-1", "NoDevFiles")
"""Values of CUDA_VISIBLE_DEVICES that keep a job from every GPU."""

Figures = dict[str, float]


class _Gpu:
    """The job's part in one device. A figure becomes None once any stretch of it is unknown."""

    def __init__(self, nvml: Any, index: int) -> None:
        self._nvml, self._handle = nvml, nvml.nvmlDeviceGetHandleByIndex(index)
        self.was_used = False
        self.busy_seconds: float | None = 0
        self.joules: float | None = 0
        self.memory_bytes: int | None = 0
        self._millijoules: int | None = None
        """The device's counter at the last sample, if the job had the device then."""

    def _ask(self, function: str, *arguments: object) -> Any:
        try:
            return getattr(self._nvml, f"nvmlDeviceGet{function}")(self._handle, *arguments)
        except self._nvml.NVMLError as error:
            # This is how NVML says that no process was busy.
            return [] if (function, error.value) == ("ProcessUtilization", self._nvml.NVML_ERROR_NOT_FOUND) else None

    def is_idle(self) -> bool:
        rates = self._ask("UtilizationRates")
        return rates is not None and rates.gpu == 0 and self._ask("ComputeRunningProcesses") == []

    def sample(self, is_own: Callable[[int], bool], seconds: float) -> None:
        """`seconds` have passed since the last sample."""
        if (computing := self._ask("ComputeRunningProcesses")) is None:
            if self.was_used:
                self.busy_seconds = self.joules = self.memory_bytes = None
            return
        memory = {one.pid: one.usedGpuMemory for one in (*(self._ask("GraphicsRunningProcesses") or ()), *computing)}
        own = {pid: size for pid, size in memory.items() if is_own(pid)}
        self.was_used |= bool(own)
        self.memory_bytes = None if None in own.values() else sum(own.values())
        has_others = len(own) < len(memory)
        self._add_energy(is_held=bool(own), has_others=has_others)
        if own and self.busy_seconds is not None:
            percent = self._own_percent(own, seconds) if has_others else self._whole_percent()
            self.busy_seconds = None if percent is None else self.busy_seconds + seconds * percent / 100

    def _whole_percent(self) -> float | None:
        rates = self._ask("UtilizationRates")
        return None if rates is None else rates.gpu

    def _own_percent(self, own: Collection[int], seconds: float) -> float | None:
        if (samples := self._ask("ProcessUtilization", int((time.time() - seconds) * 1e6))) is None:
            return None
        by_process = defaultdict(list)
        for sample in samples:
            if sample.pid in own:
                by_process[sample.pid].append(sample.smUtil)
        return min(sum(map(fmean, by_process.values())), 100)

    def _add_energy(self, *, is_held: bool, has_others: bool) -> None:
        before, self._millijoules = self._millijoules, None
        if is_held and has_others:
            self.joules = None
        if self.joules is None or has_others or (before is None and not is_held):
            return
        # The counter begins anew when the driver is loaded again.
        if (now := self._ask("TotalEnergyConsumption")) is None or now < (before or 0):
            self.joules = None
            return
        self.joules += 0 if before is None else (now - before) / 1000
        self._millijoules = now if is_held else None


class GpuUse:
    """Adds up samples of every GPU that NVML shows."""

    def __init__(self, nvml: Any, *, has_asked_for_gpus: bool) -> None:
        self._gpus = []
        self._were_idle = has_asked_for_gpus
        self._peak_bytes: int | None = 0
        for index in range(nvml.nvmlDeviceGetCount()):
            # A scheduler may keep the job from the GPUs of other jobs.
            with contextlib.suppress(nvml.NVMLError):
                self._gpus.append(_Gpu(nvml, index))

    def sample(self, is_own: Callable[[int], bool], seconds: float) -> Figures:
        """Return the figures so far."""
        for gpu in self._gpus:
            gpu.sample(is_own, seconds)
        if not (used := [gpu for gpu in self._gpus if gpu.was_used]):
            # A container can hide which processes are the job's, so only idle devices prove a zero.
            self._were_idle = self._were_idle and bool(self._gpus) and all(gpu.is_idle() for gpu in self._gpus)
            return {"gpu_seconds": 0} if self._were_idle else {}
        memory = _total([gpu.memory_bytes for gpu in used])
        self._peak_bytes = None if memory is None or self._peak_bytes is None else max(self._peak_bytes, int(memory))
        figures = {
            "gpu_seconds": _total([gpu.busy_seconds for gpu in used]),
            "peak_gpu_memory_bytes": self._peak_bytes or None,
            "energy_joules": _total([gpu.joules for gpu in used]) or None,
        }
        return {column: round(value, 3) for column, value in figures.items() if value is not None}


def _total(parts: list[float | None]) -> float | None:
    return None if None in parts else sum(filter(None, parts))


class GpuWatch:
    """NVML can be slow to start and can hang, so nothing waits for it for long."""

    def __init__(self, wrapper: int, contained: Callable[[], Collection[int]], *, has_asked_for_gpus: bool) -> None:
        """`contained` gives the processes of the job's container, which do not descend from the wrapper."""
        self._wrapper, self._contained, self._has_asked = wrapper, contained, has_asked_for_gpus
        self._figures: Figures = {}
        self._own: set[int] = set()
        self._has_ended = threading.Event()
        self._is_following = False
        self._thread = threading.Thread(target=self._follow, daemon=True)
        if os.environ.get("CUDA_VISIBLE_DEVICES") not in NO_DEVICES:
            self._thread.start()

    def so_far(self) -> Figures:
        """Without energy, which a later sample may show to be shared."""
        return {column: value for column, value in self._figures.items() if column != "energy_joules"}

    def finish(self) -> Figures:
        self._has_ended.set()
        if self._is_following:
            self._thread.join(LAST_READING_SECONDS)
        return {} if self._thread.is_alive() else self._figures

    def _follow(self) -> None:
        try:
            import pynvml

            pynvml.nvmlInit()
            use, last = GpuUse(pynvml, has_asked_for_gpus=self._has_asked), time.monotonic()
            self._is_following, is_last = True, False
            while not is_last:
                is_last = self._has_ended.wait(SAMPLE_SECONDS)
                before, last = last, time.monotonic()
                figures = use.sample(cache(self._is_own), last - before)
                # The job is gone by the last sample, so that one cannot show that it left its GPU idle.
                self._figures = figures if self._figures or not is_last else {}
        except Exception:  # noqa: BLE001 - without the extra or a working driver, the job only lacks these figures
            self._figures = {}

    def _is_own(self, pid: int) -> bool:
        """One that has ended since NVML listed it stays what it was."""
        if pid in self._contained() or self._descends(pid):
            self._own.add(pid)
        elif os.path.exists(f"/proc/{pid}"):
            self._own.discard(pid)
        return pid in self._own

    def _descends(self, pid: int) -> bool:
        while pid > 1 and pid != self._wrapper:
            try:
                name, _, rest = read_proc(f"/proc/{pid}/stat").rpartition(b")")
            except OSError:
                return False
            # A job inside this one has a wrapper of its own, and counts there.
            if name.partition(b"(")[2] == child.PROCESS_NAME:
                return False
            pid = int(rest.split()[PARENT_FIELD])
        return pid == self._wrapper
