"""Give rows with missing values a position. The guesses place a row, and are never shown as its figures."""

import numpy as np

from datapilot.analysis.clustering.spanning_tree import Floats

MAX_DONORS = 2048
DONORS_PER_ROW = 16
ROWS_AT_ONCE = 1024


def filled(points: Floats) -> Floats:
    """Borrow each missing value from the most similar row that has it.

    A column's median would carry the row out of its group, and rows with the same gap would form a false one.
    """
    is_known = ~np.isnan(points)
    if is_known.all():
        return points
    medians = np.round(np.nanmedian(points, axis=0))
    donors = np.unique(np.where(is_known, points, np.inf), axis=0)
    donors = donors[np.linspace(0, len(donors) - 1, min(len(donors), MAX_DONORS)).astype(int)]
    has = np.isfinite(donors)
    # Where a donor has a gap of its own, it counts as far off as two random rows are.
    unlike = np.round(2 * np.nanvar(points, axis=0))
    zeroed = np.where(has, donors, 0)
    factors = np.hstack([has, -2 * zeroed, np.where(has, zeroed**2, unlike)]).T

    result = points.copy()
    incomplete = np.flatnonzero(~is_known.all(axis=1))
    count = min(DONORS_PER_ROW, len(donors))
    for rows in np.array_split(incomplete, 1 + len(incomplete) // ROWS_AT_ONCE):
        own = np.nan_to_num(points[rows])
        # The fraction settles ties, as distances are whole numbers.
        distances = np.hstack([own**2, own, is_known[rows]]) @ factors + np.arange(len(donors)) / MAX_DONORS
        nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
        nearest = np.take_along_axis(nearest, np.take_along_axis(distances, nearest, 1).argsort(axis=1), 1)
        part = points[rows]
        for donor in nearest.T:
            part = np.where(np.isfinite(part), part, donors[donor])
        result[rows] = np.where(np.isfinite(part), part, medians)
    return result
