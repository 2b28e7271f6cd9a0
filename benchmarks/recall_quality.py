"""How much of the evidence is found, and how much reaches the prompt."""

import re
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from benchmarks.datasets import History, Question
from factkeep import Memory


class Held(NamedTuple):
    evidence: float
    mean_tokens: int
    most_tokens: int


def recall(question: Question, cited: Iterable[str], k: int = 10) -> float:
    """The share of the evidence among the first `k` distinct ids."""
    return len(question.evidence.intersection(list(dict.fromkeys(cited))[:k])) / len(question.evidence)


def quotes(shown: str, said: str) -> bool:
    """Whether `shown` has four words of `said` in a row, or all of it if it is shorter."""
    words, among = re.findall(r"\w+", said.lower()), " ".join(re.findall(r"\w+", shown.lower()))
    return any(" ".join(words[start : start + 4]) in among for start in range(max(len(words) - 3, 1)))


def contexts(memory: Memory, histories: Sequence[History], *, reworded: bool = False) -> Held:
    """A message is held if a hit cites it and quotes it, which a fact that an extractor has `reworded` need not."""
    shares, tokens = [], []
    for history in histories:
        texts = {message["id"]: message["content"] for message in history.messages}
        for question in history.questions:
            context = memory.context(question.text, user_id=history.user_id, now=question.now)
            cited = [id for hit in context.hits for id in hit.source_ids if reworded or quotes(hit.text, texts[id])]
            shares.append(recall(question, cited, k=len(cited)))
            tokens.append(context.tokens)
    return Held(fmean(shares), round(fmean(tokens)), max(tokens))


def silence(memory: Memory, histories: Sequence[History], messages: Sequence[str]) -> float:
    """The share of contexts that hold nothing but what an empty message gets: pinned facts and the profile."""
    silent = []
    for history in histories:
        always = {hit.id for hit in memory.context("", user_id=history.user_id).hits}
        recalled = (memory.context(message, user_id=history.user_id).hits for message in messages)
        silent += [always.issuperset(hit.id for hit in hits) for hits in recalled]
    return fmean(silent)
