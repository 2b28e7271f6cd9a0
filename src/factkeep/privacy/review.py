"""`memory.review`: what is not stored without the user's word."""

from dataclasses import replace
from typing import Literal

from factkeep.domain.async_methods import async_method
from factkeep.domain.errors import InvalidInputError, NotFoundError
from factkeep.domain.inputs import When, checked_id, fact_text, to_datetime
from factkeep.domain.items import NEW, Version
from factkeep.domain.results import Fact, ReviewItem
from factkeep.domain.scope import Scope
from factkeep.facts.echoes import source_sentences
from factkeep.facts.facts import as_stated, fact_from, revisions
from factkeep.facts.rewording import carried_over
from factkeep.facts.versions import add_evidence, append_version, find_repeated, hide_words
from factkeep.privacy.forget import forget_items
from factkeep.stores.ledger import tombstones
from factkeep.stores.ledger.tombstones import of_rejection
from factkeep.stores.ledger.transaction import Transaction
from factkeep.stores.storage import Storage


class Review:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def pending(self, *, user_id: str, agent_id: str | None = None, project_id: str | None = None) -> list[ReviewItem]:
        """Lists what waits for a decision.

        Args:
            user_id: The user whose memory this is.
            agent_id: Look only at this agent's memories and the user's general ones.
            project_id: Look only at this project's memories and the user's general ones.

        Returns:
            The items, oldest first.
        """
        scope = Scope(user_id, agent_id, project_id)
        with self._storage.ledger.read(user_id) as reader:
            waiting = [held for held in reader.pending_reviews() if scope.place.sees(held.version.place)]
            proposals = revisions(reader, [replace(held.version, until=held.version.expires) for held in waiting])
            histories = map(reader.history, {held.version.fact for held in waiting} - {NEW})
            facts = {history[-1].fact: fact_from(history, reader.owner) for history in histories if history}
        return [
            ReviewItem(reader.owner.id_of(held.version.key), facts.get(held.version.fact), proposed, held.why)
            for held, proposed in zip(waiting, proposals, strict=True)
        ]

    def approve(
        self,
        id: str,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        text: str | None = None,
        until: When | Literal[False] | None = None,
    ) -> Fact:
        """Stores a proposal as stated outright.

        Args:
            id: The review item's id.
            user_id: The user whose memory this is.
            agent_id: Look only at this agent's memories and the user's general ones.
            project_id: Look only at this project's memories and the user's general ones.
            text: Store it in these words, and forget the first ones. If the proposal was to end a fact, other words
                take that fact's place. The proposal's own words approve it as it is.
            until: When it stops being true, or False for no end. By default the proposal's end date stays, unless
                `text` no longer bears it out.

        Returns:
            The fact.

        Raises:
            NotFoundError: No such item waits in this scope.
        """
        scope = Scope(user_id, agent_id, project_id)
        text = None if text is None else fact_text(text)
        end = None if until is False else to_datetime(until, "until", end_of_day=True)
        with self._storage.writing(scope) as tx:
            draft = replace(_take(tx, scope, id), firmness="stated", writer="review")
            history = tx.history_since(draft.fact, draft.at)
            # Approval is the user's latest word, so it is not filed behind a change that was made while it waited.
            since = (version.at for version in history if version.key > draft.key and version.at <= tx.owner.now)
            draft = replace(draft, at=max([draft.at, *since]))
            if reworded := text is not None and replace(draft, text=text).gist != draft.gist:
                _forget(tx, draft)
                draft = self._reworded(scope, draft, text or "", pinned=bool(history and history[-1].pinned))
            elif text and not draft.retired:
                draft = replace(draft, text=self._storage.masked_text(text))
            if end and end <= draft.at:
                raise InvalidInputError(f"It starts on {draft.at.date()}, so it cannot end before that.")
            draft = draft if until is None else replace(draft, expires=end)
            history = tx.history_since(draft.fact, draft.at)
            same = draft.fact == NEW and find_repeated(tx, draft)
            version = add_evidence(tx, same, draft) if same else append_version(tx, history, draft)
            tx.log(user_id, "approve", tx.owner.id_of(version.fact))
        if reworded:
            self._storage.ledger.db.scrub()
        return Fact.of(version, tx.owner)

    def reject(self, id: str, *, user_id: str, agent_id: str | None = None, project_id: str | None = None) -> None:
        """Drops a proposal. The words behind it are no longer recalled, and it is not proposed again.

        Args:
            id: The review item's id.
            user_id: The user whose memory this is.
            agent_id: Look only at this agent's memories and the user's general ones.
            project_id: Look only at this project's memories and the user's general ones.

        Raises:
            NotFoundError: No such item waits in this scope.
        """
        scope = Scope(user_id, agent_id, project_id)
        with self._storage.removing(scope, "reject", id) as tx:
            proposed = _take(tx, scope, id)
            if not proposed.retired:
                tx.reject(proposed)
                tombstones.add(tx, [of_rejection(proposed)])
            # A rejected memory loses its words. Words that only spoke against a fact are kept, out of recall.
            if proposed.fact == NEW:
                _forget(tx, proposed)
            else:
                hide_words(tx, source_sentences(tx, [proposed]))

    apending = async_method(pending)
    aapprove = async_method(approve)
    areject = async_method(reject)

    def _reworded(self, scope: Scope, proposed: Version, text: str, *, pinned: bool) -> Version:
        bare = replace(proposed, retired=False, reason="", citations=(), entities=(), links=(), pinned=pinned)
        draft = replace(as_stated(self._storage, scope, replace(bare, text=text)), place=proposed.place)
        return replace(draft, expires=carried_over(proposed, draft).expires)


def _take(tx: Transaction, scope: Scope, id: str) -> Version:
    """Takes the item out of the queue."""
    found = tx.reviews([tx.owner.key_of(checked_id(id, "id")) or NEW])
    if not (found and scope.place.sees(found[0].version.place)):
        raise NotFoundError("review item", id)
    tx.remove_reviews(found)
    return found[0].version


def _forget(tx: Transaction, proposed: Version) -> None:
    """As a fact of its own, so that the one which it would have changed is left alone."""
    forget_items(tx, [replace(proposed, fact=proposed.key)])
