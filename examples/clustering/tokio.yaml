# The job summaries of NERSC's TOKIO project: summaries/*.csv.gz in github.com/NERSC/tokio-abcutils.
name: darshan_jobid
application: darshan_app
categories:
  Application: darshan_app
  File system: _file_system
io_bytes: darshan_tot_bytes_read_posix + darshan_tot_bytes_written_posix
volumes:
  Bytes moved: darshan_tot_bytes_read_posix + darshan_tot_bytes_written_posix
  Accesses: darshan_tot_reads_posix + darshan_tot_writes_posix
  Opens: darshan_tot_opens_posix
  Stats: darshan_tot_stats_posix
  Processes: darshan_nprocs
ratios:
  Read share of bytes: darshan_tot_bytes_read_posix / (darshan_tot_bytes_read_posix + darshan_tot_bytes_written_posix)
  Read share of accesses: darshan_tot_reads_posix / (darshan_tot_reads_posix + darshan_tot_writes_posix)
  Sequential reads: darshan_tot_seq_reads_posix / (darshan_tot_reads_posix + darshan_tot_writes_posix)
  Sequential writes: darshan_tot_seq_writes_posix / (darshan_tot_reads_posix + darshan_tot_writes_posix)
  Unaligned in file: darshan_tot_file_not_aligned_posix / (darshan_tot_reads_posix + darshan_tot_writes_posix)
  Unaligned in memory: darshan_tot_mem_not_aligned_posix / (darshan_tot_reads_posix + darshan_tot_writes_posix)
# The same job runs faster or slower from day to day, so these do not shape the clusters.
shown:
  Throughput (MiB/s): darshan_agg_perf_by_slowest_posix
  Wall time (s): darshan_walltime
