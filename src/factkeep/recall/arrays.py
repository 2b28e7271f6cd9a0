"""Array types and NumPy helpers that the recall modules share."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Keys: TypeAlias = NDArray[np.integer[Any]]
"""Keys of items. They count from 1, so they serve as positions, and position 0 stands for no item."""
Mask: TypeAlias = NDArray[np.bool_]
Scores: TypeAlias = NDArray[np.floating[Any]]

T = TypeVar("T", bound=np.generic)


def ensure_length(array: NDArray[T], length: int) -> NDArray[T]:
    """Returns `array` if it is long enough, or else a zero-padded copy with an eighth of spare capacity."""
    if length <= len(array):
        return array
    longer = np.zeros((length + length // 8, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


def top_k(scores: NDArray[Any], count: int) -> Keys:
    """The positions of the `count` highest scores, in no order. Among equals the later wins."""
    if count >= len(scores):
        return np.arange(len(scores))
    threshold = np.partition(scores, -count)[-count]
    above = np.flatnonzero(scores > threshold)
    return np.concatenate([above, np.flatnonzero(scores == threshold)[len(above) - count :]])
