# Darshan's POSIX counters, after Gauge (Isakov and others, SC 2020).
name: log
application: application
time: run_seconds
categories:
  Application: application
  User: user
io_bytes: bytes_read + bytes_written
min_io: 100 MB
volumes:
  Bytes moved: bytes_read + bytes_written
  Accesses: reads + writes
  Files: total_files
  Opens: opens
  Seeks: seeks
  Stats: stats
  Memory maps: mmaps
  Syncs: fsyncs
  Processes: processes
  Run time: run_seconds
ratios:
  Read share of bytes: bytes_read / (bytes_read + bytes_written)
  Bytes in unshared files: unique_bytes / total_bytes
  Bytes in read-only files: read_only_bytes / total_bytes
  Bytes in write-only files: write_only_bytes / total_bytes
  Unshared files: unique_files / total_files
  Read-only files: read_only_files / total_files
  Write-only files: write_only_files / total_files
  Read share of accesses: reads / (reads + writes)
  Read-write switches: rw_switches / (reads + writes)
  Sequential reads: seq_reads / (reads + writes)
  Sequential writes: seq_writes / (reads + writes)
  Consecutive reads: consec_reads / (reads + writes)
  Consecutive writes: consec_writes / (reads + writes)
  Unaligned in file: file_not_aligned / (reads + writes)
  Unaligned in memory: mem_not_aligned / (reads + writes)
  Reads up to 100 B: size_read_0_100 / (reads + writes)
  Reads of 100 B to 1 KiB: size_read_100_1k / (reads + writes)
  Reads of 1 to 10 KiB: size_read_1k_10k / (reads + writes)
  Reads of 10 to 100 KiB: size_read_10k_100k / (reads + writes)
  Reads of 100 KiB to 1 MiB: size_read_100k_1m / (reads + writes)
  Reads of 1 to 4 MiB: size_read_1m_4m / (reads + writes)
  Reads of 4 to 10 MiB: size_read_4m_10m / (reads + writes)
  Reads of 10 to 100 MiB: size_read_10m_100m / (reads + writes)
  Reads of 100 MiB to 1 GiB: size_read_100m_1g / (reads + writes)
  Reads over 1 GiB: size_read_1g_plus / (reads + writes)
  Writes up to 100 B: size_write_0_100 / (reads + writes)
  Writes of 100 B to 1 KiB: size_write_100_1k / (reads + writes)
  Writes of 1 to 10 KiB: size_write_1k_10k / (reads + writes)
  Writes of 10 to 100 KiB: size_write_10k_100k / (reads + writes)
  Writes of 100 KiB to 1 MiB: size_write_100k_1m / (reads + writes)
  Writes of 1 to 4 MiB: size_write_1m_4m / (reads + writes)
  Writes of 4 to 10 MiB: size_write_4m_10m / (reads + writes)
  Writes of 10 to 100 MiB: size_write_10m_100m / (reads + writes)
  Writes of 100 MiB to 1 GiB: size_write_100m_1g / (reads + writes)
  Writes over 1 GiB: size_write_1g_plus / (reads + writes)
  Commonest access size: access1_count / (reads + writes)
  Second access size: access2_count / (reads + writes)
  Third access size: access3_count / (reads + writes)
  Fourth access size: access4_count / (reads + writes)
# An outcome of the pattern, so it is explained by the clusters and does not shape them.
shown:
  Throughput: bytes_per_second
