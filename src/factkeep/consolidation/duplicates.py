"""Merges facts that have the same words, which takes no judgement. An update can leave two such."""

from collections import defaultdict

from factkeep.consolidation.desk import Desk
from factkeep.gate import consolidating


def merge_identical(desk: Desk) -> None:
    alike = defaultdict(list)
    for fact in sorted(desk.facts(), key=lambda fact: fact.at):
        if not fact.parents:
            alike[fact.gist, consolidating.setting(fact)].append(fact)
    for survivor, *others in (facts for facts in alike.values() if len(facts) > 1):
        with desk.writing([survivor, *others]) as ledger:
            for other in others:
                if ledger and consolidating.merge(ledger, other, survivor):
                    desk.note("merged", [other], [survivor])
