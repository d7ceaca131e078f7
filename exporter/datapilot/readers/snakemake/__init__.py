"""Snakemake's benchmark files."""
