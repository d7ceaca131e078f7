"""A small pipeline that really runs, so that there is something to look at."""
