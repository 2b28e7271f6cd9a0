"""Array types and NumPy helpers that the recall modules share."""

from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np
import orjson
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


def pack_arrays(header: object, columns: Mapping[str, NDArray[Any]], others: Mapping[str, NDArray[Any]]) -> bytes:
    """Some JSON and some arrays, in a form that takes almost no time to read back.

    Integers come back in the narrowest type that holds them. A column that has few distinct values is stored as those
    values and a short code for each element, or no codes if it has only one.
    """
    stored = {name: [_narrowed(array)] for name, array in others.items()}
    for name, column in columns.items():
        values, codes = np.unique(column := _narrowed(column), return_inverse=True)
        codes = _narrowed(codes[: len(codes) if len(values) > 1 else 1])
        stored[name] = [values, codes] if values.nbytes + codes.nbytes < column.nbytes else [column]
    shapes = {name: [(array.dtype.str, len(array)) for array in arrays] for name, arrays in stored.items()}
    parts = [
        orjson.dumps([header, shapes]) + b"\n",
        *(array.tobytes() for arrays in stored.values() for array in arrays),
    ]
    return b"".join(part.ljust(_aligned(len(part))) for part in parts)


def unpack_arrays(data: bytes) -> tuple[Any, dict[str, NDArray[Any]]]:
    """The inverse of `pack_arrays`. An array may be a read-only view of `data`.

    A column whose elements are all equal has one element, which broadcasts.
    """
    end = data.index(b"\n") + 1
    (header, shapes), arrays = orjson.loads(data[:end]), {}
    for name, parts in shapes.items():
        found = []
        for dtype, length in parts:
            found.append(np.frombuffer(data, dtype, length, _aligned(end)))
            end = _aligned(end) + found[-1].nbytes
        arrays[name] = found[0].take(found[1]) if len(found) == 2 else found[0]
    return header, arrays


def _narrowed(array: NDArray[Any]) -> NDArray[Any]:
    is_natural = array.dtype.kind in "iu" and array.min(initial=0) >= 0
    return array.astype(np.min_scalar_type(array.max(initial=0))) if is_natural else array


def _aligned(size: int) -> int:
    return size + -size % 8
