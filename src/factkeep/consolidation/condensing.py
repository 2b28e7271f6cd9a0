"""Shows the model each cluster of facts once, and lets it name duplicates and write a summary."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from pydantic import ValidationError

from factkeep.consolidation.allowance import Allowance
from factkeep.consolidation.clusters import clusters
from factkeep.consolidation.desk import Desk
from factkeep.domain.items import Version
from factkeep.domain.proposals import Extraction
from factkeep.gate import consolidating
from factkeep.models.embedder import Vectors, whole
from factkeep.prompts.consolidation import LONGEST_FACT, SYSTEM_PROMPT, Verdict, user_prompt
from factkeep.recall.vectors import centred
from factkeep.stores.ledger.entries import Entries
from factkeep.stores.ledger.transaction import Transaction

_BOOKMARK = "consolidation.condensed"
_REPLY_TOKENS = 400


class Answer(NamedTuple):
    entries: Sequence[object]
    spent: Extraction


Ask: TypeAlias = Callable[[str, str], Answer]
"""Sends a system and a user prompt, and gives the entries of the reply's JSON list."""


def condense(desk: Desk, ask: Ask, allowance: Allowance) -> None:
    eligible = [fact for fact in desk.readable() if not fact.parents and len(fact.text) <= LONGEST_FACT]
    with desk.progress(_BOOKMARK) as done:
        if all(fact.key in done for fact in eligible):
            return
        done &= {fact.key for fact in eligible}
        for cluster in clusters(*_with_vectors(desk, eligible), done):
            if not allowance.open:
                break
            # An earlier cluster may have merged some of these away, or added to their evidence.
            current = desk.current(cluster)
            if len(current) < 2 or _consult(desk, ask, allowance, current):
                done.update(fact.key for fact in cluster)


def _with_vectors(desk: Desk, facts: Sequence[Version]) -> tuple[list[Version], Vectors]:
    """A fact that has no vector yet waits for a later run."""
    desk.ledger.check_embedder(desk.owner.embedder)
    by_key, centre = {fact.key: fact for fact in facts}, desk.embedder.centre
    found: list[Version] = []
    vectors = np.empty((len(facts), len(centre)), np.float32)
    for page in Entries(desk.ledger).vectors(desk.owner, list(by_key)):
        rows = np.array([whole(data, len(centre)) for _, data in page])
        vectors[len(found) : len(found) + len(page)] = centred(rows, centre)
        found += (by_key[key] for key, _ in page)
    return found, vectors[: len(found)]


def _consult(desk: Desk, ask: Ask, allowance: Allowance, facts: Sequence[Version]) -> bool:
    shown = dict(enumerate(sorted(facts, key=lambda fact: (fact.at, fact.key)), 1))
    prompt = user_prompt(shown)
    estimate = len((SYSTEM_PROMPT + prompt).encode()) // 3 + _REPLY_TOKENS
    if not (answer := allowance.attempt(estimate, partial(ask, SYSTEM_PROMPT, prompt))):
        return False
    allowance.charge(answer.spent)
    verdicts = [verdict for entry in answer.entries if (verdict := _read(entry)) and shown.keys() >= {*verdict.facts}]
    summaries = {
        verdict.text: draft
        for verdict in verdicts
        if verdict.action == "summarise"
        and (draft := consolidating.summary(verdict.text, [shown[n] for n in verdict.facts], facts))
    }

    def apply(ledger: Transaction) -> None:
        admitted = sum(_merge(desk, ledger, [shown[n] for n in v.facts]) for v in verdicts if v.action == "merge")
        for draft in summaries.values():
            if parents := consolidating.summarise(ledger, draft):
                desk.note("summarised", parents, [draft])
                admitted += 1
        desk.refused += len(answer.entries) - admitted

    return desk.write(facts, apply, embedded=desk.gate.embedded(list(summaries.values())), spent=answer.spent)


def _merge(desk: Desk, ledger: Transaction, facts: Sequence[Version]) -> bool:
    survivor, *others = facts
    merged = [other for other in others if consolidating.merge(ledger, other, survivor)]
    if merged:
        desk.note("merged", merged, [survivor])
    return bool(merged)


def _read(entry: object) -> Verdict | None:
    try:
        return Verdict.model_validate(entry)
    except ValidationError:
        return None
