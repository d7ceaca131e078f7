"""Measure a container from its cgroup. Imported only for a job whose command is a container client."""
