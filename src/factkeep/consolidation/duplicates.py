"""Merges facts that have the same words, which takes no judgement. An update can leave two such."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from factkeep.consolidation.desk import Desk
from factkeep.domain.items import Version
from factkeep.gate import consolidating
from factkeep.stores.ledger.transaction import Transaction


def merge_identical(desk: Desk) -> None:
    by_words = defaultdict(list)
    for fact in desk.facts():
        if not fact.parents:
            by_words[fact.gist].append(fact)
    for same in (facts for facts in by_words.values() if len(facts) > 1):
        alike = defaultdict(list)
        for fact in same:
            alike[consolidating.setting(fact)].append(fact)
        for facts in (facts for facts in alike.values() if len(facts) > 1):
            desk.write(facts, partial(_merge, desk, facts))


def _merge(desk: Desk, facts: Sequence[Version], ledger: Transaction) -> None:
    survivor, *others = sorted(facts, key=lambda fact: fact.at)
    for other in others:
        if consolidating.merge(ledger, other, survivor):
            desk.note("merged", [other], [survivor])
