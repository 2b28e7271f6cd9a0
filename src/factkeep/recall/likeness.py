"""How like the query the candidates are in meaning."""

import numpy as np

from factkeep.recall.arrays import Keys, Scores
from factkeep.recall.candidates import Candidates
from factkeep.recall.keywords import Keywords
from factkeep.recall.matches import Match, match
from factkeep.recall.meanings import Meanings
from factkeep.recall.readings import Reading
from factkeep.recall.vectors import Cosines

# An item with no vector is taken to be this near in meaning for each share of the query's words that it holds.
_GUESSED_MEANING = 0.6


class Likeness:
    """Each array has a value for each candidate: the highest of its own and its facts'."""

    def __init__(self, candidates: Candidates, keywords: Keywords, meanings: Meanings | None) -> None:
        self._candidates = candidates
        self._keywords = keywords
        compared = np.concatenate([candidates.keys, candidates.facts, candidates.questions])
        self._position = {key: position for position, key in enumerate(compared.tolist())}
        self._coverage = keywords.coverage[compared]
        self._cosines = _cosines(meanings, compared, self._coverage * _GUESSED_MEANING)
        self.meaning = self._with_facts(self._cosines.best)
        self.whole = self._with_facts(self._cosines.whole)
        self.asked = self._cosines.last[len(compared) - len(candidates.keys) :]
        """Of the question that the candidate answers."""

    def match(self, reading: Reading) -> Match:
        """For a candidate, or a fact drawn from one."""
        position = self._position[reading.item.key]
        meaning, coverage = self._cosines.best.item(position), self._coverage.item(position)
        return match(reading, meaning, coverage, self._cosines.of_passages(position), self._keywords)

    def _with_facts(self, compared: Scores) -> Scores:
        count, source_of = len(self._candidates.keys), self._candidates.source_of
        values = compared[:count].copy()
        np.maximum.at(values, source_of, compared[count : count + len(source_of)])
        return values


def _cosines(meanings: Meanings | None, keys: Keys, guess: Scores) -> Cosines:
    if meanings is None:
        return Cosines(guess, guess, guess, np.zeros(len(keys), np.bool_), [], [0] * len(keys))
    cosines = meanings.cosines(keys)
    guess = guess * ~cosines.embedded
    return cosines._replace(best=cosines.best + guess, whole=cosines.whole + guess)
