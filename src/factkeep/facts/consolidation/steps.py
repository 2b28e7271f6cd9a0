"""The steps of consolidation, in the order that they run for each user."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import groupby

from factkeep.domain.consolidation import ARCHIVE_AFTER_DAYS, MAX_TOKENS, Consolidation
from factkeep.domain.inputs import checked_count, checked_id
from factkeep.domain.items import Version
from factkeep.domain.proposals import Batch, Extraction, Extractor
from factkeep.domain.results import Fact
from factkeep.domain.scope import Scope
from factkeep.facts import consent
from factkeep.facts.consolidation import writes
from factkeep.facts.consolidation.clusters import condense
from factkeep.facts.consolidation.run import ConsolidationContext, Run
from factkeep.facts.consolidation.writes import is_protected, merge_key, replace_verbatim, shares_words
from factkeep.facts.reconcile import reconcile_all
from factkeep.facts.validate import Validator
from factkeep.models.json_model import JsonModel, metered
from factkeep.models.prompting import group_by_size
from factkeep.stores.ledger.accounts import mark_consolidated, recalling_replies, users_to_consolidate
from factkeep.stores.ledger.outlines import OutlineReader
from factkeep.stores.ledger.transaction import Transaction
from factkeep.stores.storage import Storage

_QUIET = timedelta(minutes=15)
_BETWEEN_IDLE_RUNS = timedelta(days=1)
_IDLE_TOKENS = 10_000
_LONGEST_DAYS = 36_500
# Owners share this many locks.
_LOCKS = 16

VERBATIM = "verbatim"

_BOOKMARK = "consolidation.reread"
_BATCH_CHARS = 4_000
# However short, a message counts as this long, which keeps a batch to twelve.
_SHORTEST_MESSAGE = _BATCH_CHARS // 12
_EARLIER_MESSAGES = 2
# What a call takes before any message: the prompt and the known facts.
_OVERHEAD_TOKENS = {"mem0": 10_000}
_USUAL_OVERHEAD_TOKENS = 2_500

# Time alone shows nothing: the user may have been away, and `search` and `context` leave no record of use.
REPLIES_WITHOUT = 20
# Keeps each transaction short, since a reply may be waiting for the owner's lock.
_AT_ONCE = 100


class Consolidator:
    """`related` gives the facts in a scope that are nearest to a text."""

    def __init__(
        self,
        storage: Storage,
        extractor: Extractor,
        model: JsonModel | None,
        related: Callable[[Scope, str, int], Sequence[Fact]],
    ) -> None:
        self._storage = storage
        self._model = model
        self._reextraction = Reextraction(extractor, related, storage.settings.pinned_categories)

    def run(
        self,
        *,
        user_id: str | None = None,
        dry_run: bool = False,
        max_tokens: int = MAX_TOKENS,
        archive_after_days: int = ARCHIVE_AFTER_DAYS,
    ) -> Consolidation:
        """Consolidates one user or all. If the model fails, the rest is done first and then the failure is raised."""
        run = Run(checked_count(max_tokens, "max_tokens"), bool(dry_run))
        days = min(checked_count(archive_after_days, "archive_after_days"), _LONGEST_DAYS)
        for user in self._storage.ledger.user_ids() if user_id is None else [checked_id(user_id, "user_id")]:
            self._consolidate_user(run, user, days, wait=True)
        if not dry_run:
            self._storage.indexer.compact()
            self._storage.indexer.sync(wait=True)
        return run.report()

    def run_idle(self, stopping: Callable[[], bool], now: datetime | None = None) -> None:
        """Consolidates each user who has fallen quiet, at most once a day. Any number of processes may call it."""
        now = now or datetime.now(UTC)
        ledger = self._storage.ledger
        for user_id in users_to_consolidate(
            ledger, quiet_since=now - _QUIET, consolidated_before=now - _BETWEEN_IDLE_RUNS
        ):
            if stopping():
                return
            run = Run(_IDLE_TOKENS, stopping=stopping)
            self._consolidate_user(run, user_id, ARCHIVE_AFTER_DAYS, wait=False)
            run.report()

    def _consolidate_user(self, run: Run, user_id: str, days: int, *, wait: bool) -> None:
        context = ConsolidationContext(run, self._storage, user_id)
        if not context.owner.key:
            return
        with context.ledger.db.lock(f"consolidate-{context.owner.key % _LOCKS}", wait=wait) as held:
            if not held:
                return
            merge_identical(context)
            # Under any other policy, what a model writes would need the user's approval or is not wanted at all.
            automatic = consent.is_automatic(context.owner)
            if automatic and run.may_ask and self._reextraction.extractor.name != VERBATIM:
                self._reextraction.run(context)
            if automatic and run.may_ask and self._model:
                condense(context, partial(_ask, self._model), self._storage.embedder)
            archive_unused(context, timedelta(days=days))
            if not run.dry_run:
                mark_consolidated(context.ledger, user_id)


def _ask(model: JsonModel, system: str, user: str) -> tuple[list[object], Extraction]:
    with metered() as cost:
        return model.entries(system, user, cost), cost.extraction()


def merge_identical(context: ConsolidationContext) -> None:
    alike = defaultdict(list)
    for fact in sorted(context.facts(), key=lambda fact: fact.at):
        if not fact.parents:
            alike[fact.gist, merge_key(fact)].append(fact)
    for survivor, *others in (facts for facts in alike.values() if len(facts) > 1):
        with context.writing([survivor, *others]) as tx:
            for other in others:
                if tx and writes.merge(tx, other, survivor):
                    context.note("merged", [other], [survivor])


@dataclass(frozen=True, slots=True)
class Reextraction:
    extractor: Extractor
    related: Callable[[Scope, str, int], Sequence[Fact]]
    pinned_categories: Collection[str]

    def run(self, context: ConsolidationContext) -> None:
        protected = {fact.fact for fact in context.facts() if is_protected(fact)}
        verbatim = [fact for fact in context.readable() if fact.writer == VERBATIM and fact.citations]
        with context.progress(_BOOKMARK) as done:
            done &= {fact.key for fact in verbatim}
            waiting = [fact for fact in verbatim if fact.key not in done]
            # Shown a fact in the very words that it is reading, a model would only call it a repeat.
            unseen = protected | {fact.fact for fact in waiting}
            for group in _groups(context, waiting):
                if not context.run.may_ask:
                    break
                if self._reread(context, context.current(group), unseen):
                    done.update(fact.key for fact in group)

    def _reread(self, context: ConsolidationContext, facts: Sequence[Version], unseen: Collection[int]) -> bool:
        with context.ledger.read(context.user_id) as reader:
            messages = [m for _, m in sorted(reader.messages(set(map(_source, facts))).items()) if m.visible]
            if not messages or reader.owner.key != context.owner.key:
                return True
            first = messages[0]
            before = reader.before(first, _EARLIER_MESSAGES)
        earlier = [m for m in before if m.origin in ("user", "assistant") and m.place == first.place and m.visible]
        shown: dict[str, Fact] = {}

        def related(text: str, limit: int) -> list[Fact]:
            nearest = self.related(Scope(context.user_id, *first.place), text, 4 * limit)
            known = [fact for fact in nearest if context.owner.key_of(fact.id) not in unseen][:limit]
            shown.update((fact.id, fact) for fact in known)
            return known

        batch = Batch(messages, earlier, related)
        overhead = _OVERHEAD_TOKENS.get(self.extractor.name, _USUAL_OVERHEAD_TOKENS)
        # The reply quotes and rewords what it reads, so a byte read costs about a token in all.
        estimate = overhead + sum(len(message.visible.encode()) for message in messages)
        if not (extraction := context.ask(estimate, lambda: self.extractor.extract(batch))):
            return False
        drafter = Validator(batch, shown, context.owner, context.user_id, self.extractor.name, self.pinned_categories)
        drafted = list(map(drafter.drafts, extraction.proposals))
        stored = (draft for some in drafted for draft in some if draft.action == "store")
        drafts = [draft for draft in stored if any(shares_words(draft.version, f) for f in facts)]
        refused = 0
        with context.writing([*facts, *earlier, *messages], context.storage.embed([d.version for d in drafts])) as tx:
            if tx:
                outcomes = reconcile_all(tx, drafts)
                refused = outcomes.count(None) + drafted.count([])
                _replace_verbatim_facts(context, tx, facts, [o for o in outcomes if isinstance(o, Version)])
        context.count(extraction, refused)
        return tx is not None


def _replace_verbatim_facts(
    context: ConsolidationContext, tx: Transaction, verbatim: Sequence[Version], admitted: Sequence[Version]
) -> None:
    """Ends the word-for-word facts that have heirs now, and reports those and whatever else is new."""
    unreported = {version.key: version for version in admitted if version.key > tx.owner.size}
    for fact in verbatim:
        if heirs := replace_verbatim(tx, fact):
            context.note("reextracted", [fact], heirs)
            for heir in heirs:
                unreported.pop(heir.key, None)
    for version in unreported.values():
        before, after = ([version], []) if version.retired else ([], [version])
        context.note("reextracted", before, after)


def _source(fact: Version) -> int:
    """The message that last said it."""
    return max(citation.message for citation in fact.citations)


def _groups(context: ConsolidationContext, facts: Sequence[Version]) -> list[list[Version]]:
    """The facts in the order said, those of a few messages of one thread together."""
    by_source = defaultdict(list)
    for fact in facts:
        by_source[_source(fact)].append(fact)
    with context.ledger.read(context.user_id) as reader:
        messages = sorted(reader.messages(by_source).values(), key=lambda message: (message.at, message.key))
    return [
        [fact for message in batch for fact in by_source[message.key]]
        for _, together in groupby(messages, key=lambda message: (message.thread_id, message.place))
        for batch in group_by_size(together, lambda message: max(len(message.text), _SHORTEST_MESSAGE), _BATCH_CHARS)
    ]


def archive_unused(context: ConsolidationContext, after: timedelta) -> None:
    with context.ledger.read(context.user_id) as reader:
        replies = sorted(recalling_replies(reader))
        if len(replies) < REPLIES_WITHOUT:
            return
        cutoff = min(reader.owner.now - after, replies[-REPLIES_WITHOUT].at)
    in_use = {key for reply in replies if reply.at >= cutoff for key in reply.used}
    old = [f for f in context.facts() if f.recorded_at < cutoff and f.fact not in in_use]
    idle = [fact for fact in old if not is_protected(fact)]
    for start in range(0, len(idle), _AT_ONCE):
        if facts := _not_said_lately(context, context.current(idle[start : start + _AT_ONCE]), cutoff, in_use):
            _archive(context, facts)


def _not_said_lately(
    context: ConsolidationContext, facts: Sequence[Version], cutoff: datetime, in_use: set[int]
) -> list[Version]:
    with context.ledger.read(context.user_id) as reader:
        sources = reader.messages({citation.message for fact in facts for citation in fact.citations})
    live = {key for key, message in sources.items() if message.at >= cutoff or key in in_use}
    return [fact for fact in facts if live.isdisjoint(citation.message for citation in fact.citations)]


def _archive(context: ConsolidationContext, facts: Sequence[Version]) -> None:
    # The archived version has the same words, and so takes the stored vector.
    texts = {fact.key: fact.visible for fact in facts}
    vectors = {
        texts[key]: data
        for page in OutlineReader(lambda: context.ledger).vectors(context.owner, list(texts))
        for key, data in page
    }
    with context.writing(facts, vectors) as tx:
        if tx:
            writes.archive(tx, facts)
            for fact in facts:
                context.note("archived", [fact])
