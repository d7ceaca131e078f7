"""What Snakemake's Slurm executor writes."""
