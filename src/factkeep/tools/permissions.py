"""What a model may do to memory through its tools. Each refusal is worded for the model.

A model repeats what it reads. So once it has read untrusted text, a change goes through only as far as the user's own
words support it. A fact that they do not support is held for review, and any other change is refused.
"""

from datetime import datetime

from factkeep.domain.errors import NotAllowedError
from factkeep.domain.inputs import clean_text
from factkeep.domain.items import NEW, Version
from factkeep.domain.scope import Scope
from factkeep.facts import consent
from factkeep.facts.support import ConversationText, is_quoting_user, is_rooted_in, is_users_wording
from factkeep.language import LANGUAGE
from factkeep.tools.definition import ToolContext

ASK_THE_USER = "Ask the user, in a question that states it and that they can answer with yes. Then call again."
_UNSAID = "The user did not say it in these words, and has not confirmed it."
_UNASKED = "The user did not ask for this change."


def check_wanted(context: ToolContext) -> None:
    if context.private or LANGUAGE.forgetting.declines_memory(context.latest):
        raise NotAllowedError("Nothing is stored: the user asked that this not be remembered.")


def check_consent(context: ToolContext, text: str) -> None:
    """Refuses to keep `text` anywhere that has no review queue, unless the user's policy needs no review."""
    check_wanted(context)
    now = datetime.now().astimezone()
    draft = Version(NEW, NEW, clean_text(text), now, now)
    with context.memory.storage.reading(Scope(context.scope.user_id)) as reader:
        if not consent.allows(reader, context.thread_id):
            raise NotAllowedError(consent.MEMORY_OFF)
        if draft.text and (why := consent.reason_to_ask(reader.owner, draft)):
            raise NotAllowedError(f"{why} Use remember_fact, which asks them.")
        if reader.was_rejected(draft):
            raise NotAllowedError("The user has rejected this before, so it is not stored.")


def check_change(context: ToolContext, old: str, new: str) -> None:
    """Refuses to turn `old` into `new`, of which either may be empty, if untrusted text may be what asks for it."""
    if context.confirm:
        context.confirm(old, new)
    if not (said := context.conversation):
        return
    if new.strip() and not is_quoting_user(new, said, known=old):
        raise NotAllowedError(f"Nothing changed. {_UNSAID} {ASK_THE_USER}")
    if old and not LANGUAGE.forgetting.asks_to_replace(context.latest, old, new):
        raise NotAllowedError(f"Nothing changed. {_UNASKED} {ASK_THE_USER}")


def check_instruction(context: ToolContext, text: str) -> None:
    """Refuses a standing instruction that the user has not just given or agreed to."""
    check_change(context, "", text)
    if context.question_id and not is_rooted_in(text, ConversationText(context.latest, "")):
        raise NotAllowedError(f"Nothing changed. {_UNSAID} {ASK_THE_USER}")


def check_unpinned(context: ToolContext, fact: Version) -> None:
    """Refuses to forget a pinned fact, unless the user has just asked for that very thing."""
    if fact.pinned and not LANGUAGE.forgetting.asks_to_forget(context.latest, fact.text):
        cure = "Only the user can remove it, in memory's own settings."
        if context.latest:
            cure = "Ask the user whether to forget it, in a question that quotes it. After a yes, call again."
        raise NotAllowedError(f"Nothing changed: {fact.text!r} is pinned. {cure}")


def reason_to_hold(context: ToolContext, old: str, new: str) -> str | None:
    """Why a plain fact must wait for review, if it must. It may be reworded as freely as an extractor's."""
    if not context.conversation:
        return None
    if not is_users_wording(new, context.conversation, known=old):
        return _UNSAID
    return _UNASKED if old and not LANGUAGE.forgetting.asks_to_replace(context.latest, old, new) else None
