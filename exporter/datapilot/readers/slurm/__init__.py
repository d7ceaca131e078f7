"""What Slurm's accounting prints."""
