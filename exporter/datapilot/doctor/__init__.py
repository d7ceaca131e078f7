"""Checks of a node or an installation. Each yields findings, and changes nothing."""
