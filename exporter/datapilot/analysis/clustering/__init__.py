"""Group jobs by behaviour: `datasets` and a `profile` give `features`, and those a `hierarchy` with `findings`."""
