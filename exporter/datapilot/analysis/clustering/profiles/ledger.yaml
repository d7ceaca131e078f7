# Jobs in the ledger, or in the table that `datapilot export --level job` writes.
name: job
application: step
provider: [pipeline, samples, compute, storage]
time: work_seconds
categories:
  Step: step
  Pipeline: pipeline
  Compute: compute
  Storage: storage
  Samples: samples
  Status: status
  User: user
  Run: run
volumes:
  Work: work_seconds
  CPU time: cpu_seconds
  Peak real memory: peak_resident_memory_bytes
  Bytes read: read_bytes
  Bytes written: written_bytes
  Read calls: read_syscalls
  Write calls: write_syscalls
ratios:
  Cores in use: average_cpu_cores
  Read share of bytes: read_bytes / (read_bytes + written_bytes)
  Read share of calls: read_syscalls / (read_syscalls + write_syscalls)
  Preempted switches: involuntary_context_switches / (voluntary_context_switches + involuntary_context_switches)
# These say more about the cache and the queue than about the job.
shown:
  Disk reads: disk_read_bytes
  Disk writes: disk_written_bytes
  Pending: pending_seconds
