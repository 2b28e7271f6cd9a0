"""Shows the model each cluster of facts once, and lets it name duplicates and write a summary."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from pydantic import OnErrorOmit, TypeAdapter

from factkeep.consolidation.clusters import clusters
from factkeep.consolidation.desk import Desk
from factkeep.domain.items import Version
from factkeep.domain.proposals import Extraction
from factkeep.gate import consolidating
from factkeep.models.embedder import Embedder, Vectors, whole
from factkeep.prompts.consolidation import LONGEST_FACT, SYSTEM_PROMPT, Verdict, user_prompt
from factkeep.recall.vectors import centred
from factkeep.stores.ledger.entries import Entries
from factkeep.stores.ledger.transaction import Transaction

_BOOKMARK = "consolidation.condensed"
_REPLY_TOKENS = 400
_VERDICTS = TypeAdapter(list[OnErrorOmit[Verdict]])

Ask: TypeAlias = Callable[[str, str], tuple[Sequence[object], Extraction]]
"""Sends a system and a user prompt, and gives the entries of the reply's JSON list and what they cost."""


def condense(desk: Desk, ask: Ask, embedder: Embedder) -> None:
    eligible = [fact for fact in desk.readable() if not fact.parents and len(fact.text) <= LONGEST_FACT]
    with desk.progress(_BOOKMARK) as done:
        if all(fact.key in done for fact in eligible):
            return
        done &= {fact.key for fact in eligible}
        # A cluster that fails waits for the next run, and is not asked about again for each of its facts.
        tried = set(done)
        for cluster in clusters(*_with_vectors(desk, eligible, embedder.centre), tried):
            if not desk.run.may_ask:
                break
            tried.update(fact.key for fact in cluster)
            # An earlier cluster may have merged some of these away, or added to their evidence.
            current = desk.current(cluster)
            if len(current) < 2 or _consult(desk, ask, current):
                done.update(fact.key for fact in cluster)


def _with_vectors(desk: Desk, facts: Sequence[Version], centre: Vectors) -> tuple[list[Version], Vectors]:
    """A fact that has no vector yet waits for a later run."""
    desk.ledger.check_embedder(desk.owner.embedder)
    by_key = {fact.key: fact for fact in facts}
    found: list[Version] = []
    vectors = np.empty((len(facts), len(centre)), np.float32)
    for page in Entries(desk.ledger).vectors(desk.owner, list(by_key)):
        rows = np.array([whole(data, len(centre)) for _, data in page])
        vectors[len(found) : len(found) + len(page)] = centred(rows, centre)
        found += (by_key[key] for key, _ in page)
    return found, vectors[: len(found)]


def _consult(desk: Desk, ask: Ask, facts: Sequence[Version]) -> bool:
    """Has the model judge the facts, and does what the gate allows of it. False if that must be tried again."""
    shown = dict(enumerate(sorted(facts, key=lambda fact: (fact.at, fact.key)), 1))
    prompt = user_prompt(shown)
    estimate = len((SYSTEM_PROMPT + prompt).encode()) // 3 + _REPLY_TOKENS
    if not (answer := desk.ask(estimate, lambda: ask(SYSTEM_PROMPT, prompt))):
        return False
    entries, spent = answer
    merges, summaries, refused = [], {}, 0
    for verdict in _VERDICTS.validate_python(entries):
        if shown.keys() >= {*verdict.facts}:
            named = [shown[number] for number in verdict.facts]
            if verdict.action == "merge":
                merges.append(named)
            elif draft := consolidating.summary(verdict.text, named, facts):
                summaries[verdict.text] = draft
    with desk.writing(facts, desk.gate.embedded(list(summaries.values()))) as ledger:
        if ledger:
            merged = sum(_merge(desk, ledger, named) for named in merges)
            summarised = sum(_summarise(desk, ledger, draft) for draft in summaries.values())
            refused = len(entries) - merged - summarised
    desk.count(spent, refused)
    return ledger is not None


def _merge(desk: Desk, ledger: Transaction, facts: Sequence[Version]) -> bool:
    survivor, *others = facts
    merged = [other for other in others if consolidating.merge(ledger, other, survivor)]
    if merged:
        desk.note("merged", merged, [survivor])
    return bool(merged)


def _summarise(desk: Desk, ledger: Transaction, draft: Version) -> bool:
    if parents := consolidating.summarise(ledger, draft):
        desk.note("summarised", parents, [draft])
    return bool(parents)
