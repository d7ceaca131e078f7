"""Run a command over a grid of settings. Every trial is an ordinary measured run."""
