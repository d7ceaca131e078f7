"""Measure the tasks of a Nextflow pipeline that `datapilot run` starts."""
