"""cwltool's provenance, and CWL-metrics."""
