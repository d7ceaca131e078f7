"""Run and job tables, exported or typed."""
