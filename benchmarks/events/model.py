"""A consumer that suffers from wrong prices: it tells a pizza's size from its name and its price."""

from collections.abc import Sequence

import numpy as np

from benchmarks.events.traffic import Line

_SIZES = ("S", "M", "L", "XL", "XXL")


class SizeModel:
    """Least squares, with an intercept for each name."""

    def __init__(self, history: Sequence[Line]) -> None:
        self._names = np.array(sorted({line["name"] for line in history}))
        self._weights = np.linalg.lstsq(self._inputs(history), _sizes(history))[0]

    def error(self, lines: Sequence[Line]) -> float:
        """The mean absolute error, where 1 is the step from one size to the next. NaN without lines."""
        return float(np.abs(self._inputs(lines) @ self._weights - _sizes(lines)).mean()) if lines else np.nan

    def _inputs(self, lines: Sequence[Line]) -> np.ndarray:
        names = np.array([line["name"] for line in lines])
        return np.column_stack([names[:, None] == self._names, [line["price"] for line in lines]])


def _sizes(lines: Sequence[Line]) -> np.ndarray:
    return np.array([_SIZES.index(line["size"]) for line in lines])
