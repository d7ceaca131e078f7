"""Delimited text to typed cells."""
