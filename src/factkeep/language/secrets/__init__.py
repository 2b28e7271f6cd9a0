"""Masks passwords, keys, PINs and card numbers in text and in JSON data.

A secret is found in one of four ways:

1. By its format (`formats.py`): a vendor's key, or a position that only a credential can fill, as in
   `https://user:HERE@host`.
2. By its check digit (`formats.py`), if it is a card number that the words around it do not call something else.
3. By a label, such as "password" or `JWT_SECRET`. `labels.py` finds the labels, and `labelled.py` finds their values.
4. By its shape (`nearby.py`), if the passage speaks of passwords, of logging in or of unlocking something.

A value is never masked only because it looks random, so a UUID or a commit hash stays. Each search around a label
covers a fixed distance, which keeps the time linear in the length of the text.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from factkeep.language.secrets.formats import find_card_numbers, find_known_formats
from factkeep.language.secrets.labelled import find_labelled_values, fits_assignment
from factkeep.language.secrets.labels import find_labels
from factkeep.language.secrets.nearby import find_nearby_values
from factkeep.language.secrets.values import MASK, Span, Value, lowercase

__all__ = ["MASK", "masked", "masked_data"]


def masked(text: str) -> str:
    """The text with each secret replaced by `MASK`. Masking the result again changes nothing."""
    # Shortening a text can bring another value within a label's reach. The limit keeps the time linear.
    for _ in range(5):
        before = text
        for find in (find_known_formats, find_card_numbers, find_labelled_values, find_nearby_values):
            text = _replace(text, find(text))
        if text == before:
            break
    return text


def masked_data(value: Any) -> Any:
    """JSON data with every string in it masked, and the whole of a value whose key names a secret."""
    if isinstance(value, Mapping):
        return {key: _masked_field(str(key), inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [masked_data(inner) for inner in value]
    return masked(value) if isinstance(value, str) else value


def _masked_field(key: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_masked_field(key, inner) for inner in value]
    if isinstance(value, str | int) and not isinstance(value, bool):
        # The field is judged as the line `key="value"` would be.
        line = f'{key}="{value}"'
        lower = lowercase(line)
        whole = Value(str(value), len(key) + 2, len(line) - 1, quote=1)
        labels = (label for label in find_labels(key, lower[: len(key)]) if label.end == len(key))
        if any(fits_assignment(line, lower, label, whole) for label in labels):
            return MASK
    return masked_data(value)


def _replace(text: str, spans: Iterable[Span]) -> str:
    parts, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            parts += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*parts, text[done:]])
