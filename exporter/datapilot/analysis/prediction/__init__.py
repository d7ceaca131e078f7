"""Estimate time and peak memory from the ledger's history.

`runs.predict_run` is the way in for a whole run, `jobs.predict_jobs` for single jobs, and `requests.right_size` for
what to ask a scheduler for. They need the `analysis` extra: check for it before importing them.
"""
