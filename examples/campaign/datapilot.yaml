# The section that shows STAR's alignment by itself shows this step instead.
keep_steps: [ALIGN]

# Made up, so that --dry-run and `compare` have a cost to show.
prices:
  currency: USD
  compute:
    local: {instance_hour: 0.10}
    slurm: {instance_hour: 0.05, instances: 1}
