"""Data out: run and job tables, and RO-Crates. `datapilot import` reads all of them back."""
