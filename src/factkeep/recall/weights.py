"""An item's total is the sum of its signals, each times its weight. One set of weights serves all data and stores."""

import math
from collections.abc import Mapping

import numpy as np

from factkeep.recall.arrays import Mask, Scores

# Fitted by `python -m benchmarks.fit_recall`, which holds the last three as they are.
WEIGHTS = {
    "meaning": 1.63,
    "whole meaning": 4.20,
    "session meaning": 5.49,
    "answers a like question": 1.80,
    "keywords": 2.67,
    "speaker named": 2.40,
    "assistant's reply": -2.80,
    "reply asked for": 2.74,
    "date": 0.87,
    "near the date": 2.98,
    "tells of the date": 1.55,
    "opens the session": 0.93,
    "length": -1.21,
    "ends in a question": -0.48,
    "question": -0.79,
    "rare word": 2.27,
    "no name": -0.40,
    "no name, though asked": -0.90,
    "no time, though asked": -1.75,
    "no number, though asked": -0.75,
    "no taste, though asked": -0.90,
    "a fact, for advice": 3.13,
    "old, and asked for": 2.50,
    "sole holder of the words": 5.00,
    "identifier": 4.00,
}
MEANING_WEIGHT = WEIGHTS["meaning"] + WEIGHTS["whole meaning"] + WEIGHTS["session meaning"]

# An unrelated item totals about 4, typical evidence 10 and an exact match 17.
_MIDDLE = 8.0
_SPREAD = 2.0


def total_of(signals: Mapping[str, Scores | Mask], length: int) -> Scores:
    total = np.zeros(length, np.float32)
    for name, signal in signals.items():
        total += np.float32(WEIGHTS[name]) * signal
    return total


def score_of(total: float) -> float:
    """A total as a score from 0 to 1."""
    return 1 / (1 + math.exp((_MIDDLE - total) / _SPREAD))
