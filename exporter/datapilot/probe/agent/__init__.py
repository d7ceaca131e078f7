"""`datapilot agent`: measures the Slurm jobs of one node from outside."""
