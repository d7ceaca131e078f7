"""Nextflow's trace, report, work folder and weblog."""
