"""What is measured. A new measure is one row here: the ledger, metrics and exports follow."""

from typing import Literal, NamedTuple

Unit = Literal["seconds", "bytes", "count", "ratio", "joules", "grams"]


class Measure(NamedTuple):
    """One figure, under the name it has in the ledger and in exported tables."""

    column: str
    title: str
    unit: Unit
    combine: Literal["sum", "max"]
    """How a run's value follows from those of its jobs or daemons."""
    kind: Literal["gauge", "counter", "fact"]
    """Facts describe a job, and are not exposed as metrics."""
    meaning: str

    def metric(self, subject: str = "job") -> str:
        return f"datapilot_{subject}_{self.column}{'_total' if self.kind == 'counter' else ''}"


def _time(column: str, title: str, meaning: str) -> Measure:
    return Measure(column, title, "seconds", "sum", "gauge", meaning)


def _memory(column: str, title: str, meaning: str) -> Measure:
    return Measure(column, title, "bytes", "max", "gauge", meaning)


def _counter(column: str, title: str, unit: Unit, meaning: str) -> Measure:
    return Measure(column, title, unit, "sum", "counter", meaning)


def _of_run(column: str, title: str, unit: Unit, meaning: str) -> Measure:
    return Measure(column, title, unit, "sum", "fact", meaning)


TIMES = (
    _time("work_seconds", "Work", "Time in the job's own command."),
    _time("execution_seconds", "Job", "Work plus Setup: time on the node."),
    _time("setup_seconds", "Job Setup", "Time in image pulls, container start and file staging."),
    _time("pending_seconds", "Job Pending", "Time from submission until the job had a node."),
    _time("full_seconds", "Full", "Time from submission to the end: Work plus Setup plus Pending."),
)
IO = (
    _counter("read_bytes", "All reads", "bytes", "Bytes read from files, cache, pipes and sockets (rchar)."),
    _counter("written_bytes", "All writes", "bytes", "Bytes written to files, pipes and sockets (wchar)."),
    _counter("disk_read_bytes", "Disk reads", "bytes", "Bytes fetched from a block device (read_bytes)."),
    _counter("disk_written_bytes", "Disk writes", "bytes", "Bytes bound for a block device (write_bytes)."),
    _counter("read_syscalls", "Read calls", "count", "Read system calls (syscr)."),
    _counter("write_syscalls", "Write calls", "count", "Write system calls (syscw)."),
)
MEMORY = (
    _memory("peak_resident_memory_bytes", "Peak real memory", "Peak resident memory (VmHWM)."),
    _memory("peak_virtual_memory_bytes", "Peak virtual memory", "Peak virtual memory (VmPeak)."),
    _memory("resident_memory_bytes", "Real memory", "Resident memory when last sampled (VmRSS)."),
    _memory("virtual_memory_bytes", "Virtual memory", "Virtual memory when last sampled (VmSize)."),
)
SCHEDULING = (
    _counter("cpu_seconds", "CPU", "seconds", "User plus system CPU time."),
    _counter("voluntary_context_switches", "Voluntary switches", "count", "Times the job gave up the CPU."),
    _counter("involuntary_context_switches", "Involuntary switches", "count", "Times it was preempted."),
)
NETWORK = (
    _counter("network_received_bytes", "Network received", "bytes", "Bytes that the job's container received."),
    _counter("network_sent_bytes", "Network sent", "bytes", "Bytes that the job's container sent."),
)
FACTS = (
    Measure("cpus", "Requested CPUs", "count", "max", "fact", "CPUs that the job asked for."),
    Measure("memory_bytes", "Requested memory", "bytes", "max", "fact", "Memory that the job asked for."),
    Measure("input_bytes", "Input size", "bytes", "sum", "fact", "Size of the job's input files."),
    Measure("output_bytes", "Output size", "bytes", "sum", "fact", "Size of the job's output files."),
    Measure("threads", "Threads", "count", "max", "fact", "Threads that the job was told to use."),
    Measure("average_cpu_cores", "Average CPU", "count", "max", "fact", "CPU time over Work, in cores."),
    Measure("peak_cpu_cores", "Peak CPU", "count", "max", "fact", "Highest CPU use between two samples, in cores."),
    Measure("average_resident_memory_bytes", "Average real memory", "bytes", "max", "fact", "Mean VmRSS over time."),
    Measure("average_virtual_memory_bytes", "Average virtual memory", "bytes", "max", "fact", "Mean VmSize over time."),
)

GPUS = Measure("gpus", "Requested GPUs", "count", "max", "fact", "GPUs that the job asked for.")
POWER = (
    _counter("gpu_seconds", "GPU time", "seconds", "Time for which the job kept a GPU busy, summed over its GPUs."),
    _memory("peak_gpu_memory_bytes", "Peak GPU memory", "Peak memory of the job's processes, summed over its GPUs."),
    _counter("energy_joules", "Measured energy", "joules", "Energy of the job's nodes by Slurm, or its GPUs by NVML."),
)
ESTIMATES = (
    Measure("estimated_energy_joules", "Estimated energy", "joules", "sum", "fact", "Energy by a model, not measured."),
    Measure("co2e_grams", "Estimated CO2e", "grams", "sum", "fact", "Emissions that go with the estimated energy."),
)
"""The ledger holds those that came with a job. `analysis.energy` works out the others."""

JOB_METRICS = (*TIMES, *IO, *MEMORY, *SCHEDULING, *NETWORK, *POWER)
RUN_TOTALS = (*JOB_METRICS, *ESTIMATES)
JOB_MEASURES = (*JOB_METRICS, *FACTS, GPUS, *ESTIMATES)
OCCASIONAL = (GPUS, *POWER, *ESTIMATES)
"""Most runs have none of these. They come last in tables, and are shown only where they are known."""
JOB_COLUMNS = tuple(measure.column for measure in JOB_MEASURES)

DAEMON_MEASURES = (
    *IO,
    _counter("transferred_bytes", "Transferred", "bytes", "Bytes transferred, by Rclone's own count."),
    _counter("errors", "Errors", "count", "Errors, by Rclone's own count."),
    Measure("pending_uploads", "Pending uploads", "count", "sum", "gauge", "Files not yet uploaded."),
)

EFFICIENCY = (
    _of_run("reserved_core_seconds", "Reserved core time", "seconds", "Requested CPUs times time on the node, summed."),
    _of_run("cpu_efficiency", "CPU efficiency", "ratio", "CPU time over reserved core time, of the jobs with both."),
    _of_run(
        "memory_efficiency", "Memory efficiency", "ratio", "Peak over requested memory, summed over jobs with both."
    ),
)
"""Figures of a whole run, which `identity.reservation` works out."""

BY_COLUMN = {measure.column: measure for measure in (*JOB_MEASURES, *DAEMON_MEASURES)}
