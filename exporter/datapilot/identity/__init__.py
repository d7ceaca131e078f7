"""Pure functions that decide which reports are one job or one run, and what then holds of it."""
