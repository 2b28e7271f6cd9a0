"""What the user's consent policy allows. This is the only place that interprets it."""

from dataclasses import replace

from factkeep.domain.errors import NotAllowedError
from factkeep.domain.items import ASKS_ALWAYS, ASKS_IF_SENSITIVE, Owner, Version
from factkeep.facts.echoes import Claim, Claims, sentences_that, source_sentences
from factkeep.language import LANGUAGE
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.transaction import Transaction

MEMORY_OFF = "Nothing is stored: the user has turned memory off, or this thread is private."

# The special categories of data protection law, with money and crime.
_SENSITIVE_CATEGORIES = frozenset(
    {"sensitive", "allergy", "medication", "health", "sexuality", "religion", "politics", "ethnicity", "finance"}
)


def is_off(owner: Owner) -> bool:
    return owner.consent == "off"


def is_automatic(owner: Owner) -> bool:
    """Whether things may be stored with no review. If not, messages are withheld from recall until extracted."""
    return owner.consent == "automatic"


def require_memory_on(owner: Owner) -> None:
    if is_off(owner):
        raise NotAllowedError("This user has turned memory off. Change that with memory.consent.set().")


def allows(reader: Reader, thread_id: str | None, *, if_claimed: bool = False) -> bool:
    """Whether anything from this thread may enter long-term memory. Erasing a user ends their claims to threads."""
    private = False if thread_id is None else reader.is_private(thread_id)
    return not (is_off(reader.owner) or private or (if_claimed and private is None))


def reason_to_ask(owner: Owner, version: Version, *, sensitive: bool = False) -> str | None:
    """Why the user must be asked before this is stored, if they must. `sensitive` is the extractor's judgement."""
    if owner.consent == "ask_always":
        return ASKS_ALWAYS
    if owner.consent != "ask_sensitive":
        return None
    # With no model nothing can judge what is sensitive, so the user is asked.
    judged = version.writer != "verbatim"
    sensitive = sensitive or version.category in _SENSITIVE_CATEGORIES or LANGUAGE.health.is_sensitive(version.text)
    return ASKS_IF_SENSITIVE if sensitive or not judged else None


def release_withheld(tx: Transaction, keys: list[int], *, judged: bool) -> None:
    """Opens withheld messages to recall once they are extracted, but for what is sensitive or awaits approval.

    If no model has `judged` them, they stay withheld for as long as the user wants to be asked.
    """
    withheld = [message for _, message in sorted(tx.messages(keys).items()) if message.withheld]
    if not withheld or tx.owner.consent in ("ask_always", "off") or not (judged or is_automatic(tx.owner)):
        return
    waiting = [held.version for held in tx.pending_reviews()]
    quoted = source_sentences(tx, (v for v in waiting if any(c.message in keys for c in v.citations)))
    claims = Claims(Claim(version.text) for version in waiting)
    for message in withheld:
        asked = tx.message(message.answers)
        # A reply to a guarded message may give it away in any words.
        if not (asked and (asked.hidden or asked.withheld)):
            hidden = {
                *message.hidden,
                *quoted[message.key],
                *sentences_that(LANGUAGE.health.is_sensitive, message.text),
            }
            hidden |= claims.spans_in(message, prompted=False)
            tx.replace(message, replace(message, withheld=False, hidden=tuple(sorted(hidden))))
