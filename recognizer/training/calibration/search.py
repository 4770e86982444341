"""One-dimensional searches for a threshold."""

from collections.abc import Callable, Sequence

import numpy as np


def bisect_threshold(is_sufficient: Callable[[float], bool], low: float, high: float) -> float:
    """Return the smallest sufficient value, to 1/64 of the range. `is_sufficient` must be monotonic."""
    for _ in range(6):
        middle = (low + high) / 2
        low, high = (low, middle) if is_sufficient(middle) else (middle, high)
    return round(high, 4)


def grid_search(candidates: Sequence[float], compute_cost: Callable[[float], float]) -> float:
    """Return the candidate with the lowest cost. Among several that tie, return the middle one."""
    costs = np.array([compute_cost(candidate) for candidate in candidates])
    best_indices = np.flatnonzero(costs == costs.min())
    return round(float(candidates[int(best_indices[(len(best_indices) - 1) // 2])]), 3)
