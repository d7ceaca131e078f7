"""Builds the dashboards and the recording rules from the section catalogue."""
