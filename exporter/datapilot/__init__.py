"""Datapilot measures pipeline runs and compares them.

Its interface is the command line, the metrics and the HTTP routes. Every module here is internal.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
