"""What Slurm's `seff` prints."""
