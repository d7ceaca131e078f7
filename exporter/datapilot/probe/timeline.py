"""A job's samples over time, at a bounded size. `datapilot job` imports this: keep it light."""

COLUMNS = ("cpu_seconds", "resident_memory_bytes", "virtual_memory_bytes", "read_bytes", "written_bytes")
"""What follows the seconds since the job's start in each point. A test holds it to `records.TIMELINE_COLUMNS`."""
MAX_POINTS = 120
SHORTEST_CPU_WINDOW_SECONDS = 0.5
"""CPU time comes in ticks of 10 ms, so a rate over a shorter time would be mostly rounding."""
AVERAGED = ("resident_memory_bytes", "virtual_memory_bytes")

Point = list[float | None]


class Timeline:
    """Thins its points evenly as the job goes on. Averages and the peak rest on every sample."""

    def __init__(self) -> None:
        self._kept: list[Point] = []
        self._latest: Point | None = None
        self._spacing = 0.0
        self._seconds = 0.0
        self._next_at = 0.0
        self._area = {column: [0.0, 0.0] for column in AVERAGED}
        self._cpu_window = (0.0, 0.0)
        self._peak_cpu: float | None = None

    def add(self, seconds: float, measures: dict[str, float]) -> None:
        """`measures` holds the counters so far and the memory now."""
        if seconds <= self._seconds:
            return
        for column, sums in self._area.items():
            if column in measures:
                sums[0] += measures[column] * (seconds - self._seconds)
                sums[1] += seconds - self._seconds
        since, cpu_then = self._cpu_window
        if "cpu_seconds" in measures and seconds - since >= SHORTEST_CPU_WINDOW_SECONDS:
            self._peak_cpu = max(self._peak_cpu or 0, (measures["cpu_seconds"] - cpu_then) / (seconds - since))
            self._cpu_window = (seconds, max(measures["cpu_seconds"], cpu_then))
        self._seconds = seconds
        self._latest = [round(seconds, 3), *map(measures.get, COLUMNS)]
        if seconds >= self._next_at:
            self._kept.append(self._latest)
            self._latest = None
            if len(self._kept) >= MAX_POINTS:
                self._kept, self._spacing = self._kept[1::2], 2 * seconds / MAX_POINTS
            self._next_at = seconds + 0.95 * self._spacing

    def points(self) -> list[Point]:
        return self._kept + ([self._latest] if self._latest else [])

    def figures(self) -> dict[str, float]:
        """The averages and the peak, by their columns in the table of measures."""
        found: dict[str, float] = {f"average_{c}": round(area / time) for c, (area, time) in self._area.items() if time}
        return found if self._peak_cpu is None else found | {"peak_cpu_cores": round(self._peak_cpu, 3)}
