"""The two things that recall does to every array: grow it, and find its best entries."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Keys: TypeAlias = NDArray[np.integer[Any]]
"""Keys of items. They count from 1, so they serve as positions, and position 0 stands for no item."""
Mask: TypeAlias = NDArray[np.bool_]
Scores: TypeAlias = NDArray[np.floating[Any]]

T = TypeVar("T", bound=np.generic)


def grown(array: NDArray[T], length: int) -> NDArray[T]:
    """`array` if it is that long, else a copy padded with zeros and with an eighth to spare."""
    if length <= len(array):
        return array
    longer = np.zeros((length + length // 8, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


def top(scores: NDArray[Any], count: int) -> Keys:
    """The positions of the `count` highest scores, in no order. Among equals the later wins."""
    if count >= len(scores):
        return np.arange(len(scores))
    least = np.partition(scores, -count)[-count]
    above = np.flatnonzero(scores > least)
    return np.concatenate([above, np.flatnonzero(scores == least)[len(above) - count :]])
