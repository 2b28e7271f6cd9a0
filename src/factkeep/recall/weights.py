"""The ranker: an item's score is the sum of its signals, each times its weight."""

import math

WEIGHTS = {
    "meaning": 1.8,
    "whole meaning": 3.6,
    "session meaning": 5.0,
    "answers a like question": 1.3,
    "meaning two back": 0.5,
    "keywords": 0.3,
    "keywords nearby": 2.7,
    "keywords against the best": 1.6,
    "keywords in one passage": 0.2,
    "speaker named": 2.4,
    "assistant's reply": -1.7,
    "reply asked for": 4.0,
    "date": 1.0,
    "near the date": 4.0,
    "tells of the date": 1.6,
    "opens the session": 1.0,
    "fact": 0.3,
    "length": -0.1,
    "ends in a question": -0.5,
    "question": -0.8,
    "impersonal": -0.3,
    "rare word": 2.4,
    "no name": -0.5,
    "no name, though asked": -0.3,
    "no time, though asked": -1.9,
    "no taste, though asked": -1.1,
    "identifier": 4.0,
}

_MIDDLE = 7.0
_SPREAD = 2.0


def score_of(total: float) -> float:
    """A sum of weighted signals as a score from 0 to 1."""
    return 1 / (1 + math.exp((_MIDDLE - total) / _SPREAD))
