data_dir: .
pipeline: rnaseq
compute: hpc
timezone: Europe/Berlin
keep_steps: [STAR_ALIGN*, SALMON*]
series_budget: 0
max_series: 1000
prices:
  currency: USD
  compute:                  # by compute label, or a pattern of labels
    hpc*: {core_hour: 0.02, gb_hour: 0.003}
    cloud-vm: {instance_hour: 0.34}
  instance_types:           # per hour, for runs whose compute is not listed above
    c5.4xlarge: 0.68
  storage:                  # by storage label, or a pattern
    blob: {gb_month: 0.02, days: 30, transfer_gb: 0.09}
    nfs: {gb_month: 0}
