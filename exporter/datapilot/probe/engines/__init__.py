"""Run Snakemake or cwltool unchanged, with each of their jobs measured as by `datapilot job`."""
