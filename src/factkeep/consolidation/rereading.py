"""Has a model extract from the messages whose facts were kept word for word, for want of one."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import groupby

from factkeep.consolidation.desk import Desk
from factkeep.domain.items import Version
from factkeep.domain.proposals import Batch, Extractor
from factkeep.domain.results import Fact
from factkeep.domain.scope import Scope
from factkeep.gate import consolidating
from factkeep.gate.admission import admit_all
from factkeep.gate.drafts import Drafter
from factkeep.prompts.portions import portions
from factkeep.stores.ledger.transaction import Transaction

VERBATIM = "verbatim"

_BOOKMARK = "consolidation.reread"
_BATCH_CHARS = 4_000
# However short, a message counts as this long, which keeps a batch to twelve.
_SHORTEST_MESSAGE = _BATCH_CHARS // 12
_EARLIER_MESSAGES = 2
# What a call takes before any message: the prompt and the known facts.
_OVERHEAD_TOKENS = {"mem0": 10_000}
_USUAL_OVERHEAD_TOKENS = 2_500


@dataclass(frozen=True, slots=True)
class Rereading:
    extractor: Extractor
    related: Callable[[Scope, str, int], Sequence[Fact]]
    pinned_categories: Collection[str]

    def run(self, desk: Desk) -> None:
        protected = {fact.fact for fact in desk.facts() if consolidating.is_protected(fact)}
        verbatim = [fact for fact in desk.readable() if fact.writer == VERBATIM and fact.citations]
        with desk.progress(_BOOKMARK) as done:
            done &= {fact.key for fact in verbatim}
            waiting = [fact for fact in verbatim if fact.key not in done]
            # Shown a fact in the very words that it is reading, a model would only call it a repeat.
            unseen = protected | {fact.fact for fact in waiting}
            for group in _groups(desk, waiting):
                if not desk.run.may_ask:
                    break
                if self._reread(desk, desk.current(group), unseen):
                    done.update(fact.key for fact in group)

    def _reread(self, desk: Desk, facts: Sequence[Version], unseen: Collection[int]) -> bool:
        with desk.ledger.read(desk.user_id) as reader:
            messages = [m for _, m in sorted(reader.messages(set(map(_source, facts))).items()) if m.visible]
            if not messages or reader.owner.key != desk.owner.key:
                return True
            first = messages[0]
            before = reader.before(first, _EARLIER_MESSAGES)
        earlier = [m for m in before if m.origin in ("user", "assistant") and m.place == first.place and m.visible]
        shown: dict[str, Fact] = {}

        def related(text: str, limit: int) -> list[Fact]:
            nearest = self.related(Scope(desk.user_id, *first.place), text, 4 * limit)
            known = [fact for fact in nearest if desk.owner.key_of(fact.id) not in unseen][:limit]
            shown.update((fact.id, fact) for fact in known)
            return known

        batch = Batch(messages, earlier, related)
        overhead = _OVERHEAD_TOKENS.get(self.extractor.name, _USUAL_OVERHEAD_TOKENS)
        # The reply quotes and rewords what it reads, so a byte read costs about a token in all.
        estimate = overhead + sum(len(message.visible.encode()) for message in messages)
        if not (extraction := desk.ask(estimate, lambda: self.extractor.extract(batch))):
            return False
        drafter = Drafter(batch, shown, desk.owner, desk.user_id, self.extractor.name, self.pinned_categories)
        drafted = list(filter(None, map(drafter.draft, extraction.proposals)))
        drafts = [draft for draft in drafted if any(consolidating.shares_words(draft.version, f) for f in facts)]
        refused = 0
        with desk.writing([*facts, *earlier, *messages], desk.gate.embedded([d.version for d in drafts])) as ledger:
            if ledger:
                outcomes = admit_all(ledger, drafts)
                refused = outcomes.count(None) + len(extraction.proposals) - len(drafted)
                _give_way(desk, ledger, facts, [o for o in outcomes if isinstance(o, Version)])
        desk.count(extraction, refused)
        return ledger is not None


def _give_way(desk: Desk, ledger: Transaction, verbatim: Sequence[Version], admitted: Sequence[Version]) -> None:
    """Ends the word-for-word facts that have heirs now, and reports those and whatever else is new."""
    unreported = {version.key: version for version in admitted if version.key > ledger.owner.size}
    for fact in verbatim:
        if heirs := consolidating.give_way(ledger, fact):
            desk.note("reextracted", [fact], heirs)
            for heir in heirs:
                unreported.pop(heir.key, None)
    for version in unreported.values():
        before, after = ([version], []) if version.retired else ([], [version])
        desk.note("reextracted", before, after)


def _source(fact: Version) -> int:
    """The message that last said it."""
    return max(citation.message for citation in fact.citations)


def _groups(desk: Desk, facts: Sequence[Version]) -> list[list[Version]]:
    """The facts in the order said, those of a few messages of one thread together."""
    by_source = defaultdict(list)
    for fact in facts:
        by_source[_source(fact)].append(fact)
    with desk.ledger.read(desk.user_id) as reader:
        messages = sorted(reader.messages(by_source).values(), key=lambda message: (message.at, message.key))
    return [
        [fact for message in batch for fact in by_source[message.key]]
        for _, together in groupby(messages, key=lambda message: (message.thread_id, message.place))
        for batch in portions(together, lambda message: max(len(message.text), _SHORTEST_MESSAGE), _BATCH_CHARS)
    ]
