"""The section catalogue and the HTML report."""
