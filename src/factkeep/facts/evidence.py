"""Whose words a proposal's quotes are: the user's, another speaker's, the assistant's or outside text."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from factkeep.domain.items import REPORTERS, Citation, Message
from factkeep.domain.proposals import Batch, Quote
from factkeep.domain.results import Fact
from factkeep.domain.spans import Span, blank, overlaps, readable, subtract_spans
from factkeep.facts.quotes import QuoteFinder
from factkeep.facts.support import ConversationText, is_other_person
from factkeep.language import LANGUAGE
from factkeep.language.pastes import pasted
from factkeep.language.text import questions_in, terms
from factkeep.stores.ledger.reader import Reader

_OPENING_MESSAGES = 20


class Support(NamedTuple):
    """What a proposal's quotes come to."""

    citations: tuple[Citation, ...]
    last: Message
    """The last new message that it cites: one that a person typed, if there is any."""
    author: str
    quotes: Sequence[str]
    """The quoted words that a person typed. Without any, the proposal is only a report."""
    said: str
    """The assistant's questions that those words answer, and all but the person's own questions in their messages."""
    accepted: str
    """Those of the assistant's questions that did not get a plain no. Their words count as the user's."""
    reporter: str
    """Who gave the rest: one of `REPORTERS`."""
    bystander: bool
    """The person is one of several in the thread, and is not known to be the user."""

    @property
    def typed(self) -> str:
        return "\n".join(self.quotes)


class Transcript:
    """A batch as the extractor read it. `voices` are the names of all who speak in the user's role in its thread."""

    def __init__(self, batch: Batch, shown: Mapping[str, Fact], user_id: str, voices: Collection[str | None]) -> None:
        self._batch = batch
        self._shown = shown
        self._user_id = user_id
        messages = sorted((*batch.earlier, *batch.messages, *batch.tool_results), key=lambda message: message.key)
        self._messages = {message.key: message for message in messages}
        self._finders = {message.key: QuoteFinder(message) for message in messages}
        self._new = {message.key for message in (*batch.messages, *batch.tool_results)}
        self._pasted = {message.key: pasted(message.text) for message in messages if message.origin == "user"}
        self._voices = {*voices, *(message.speaker for message in messages if message.origin == "user")}
        speech = [message for message in messages if message.origin != "tool"]
        self._asked = {
            answer.key: reply
            for reply, answer in pairwise(speech)
            if (reply.origin, answer.origin) == ("assistant", "user")
        }
        # One long message can have thousands of proposals, which share these.
        self._exchanges: dict[tuple[int, ...], tuple[str, str]] = {}
        self._words: dict[tuple[bool, str], ConversationText] = {}

    @property
    def text(self) -> str:
        return "\n".join([*(m.text for m in self._messages.values()), *(fact.text for fact in self._shown.values())])

    def support(self, quotes: Sequence[Quote]) -> Support | None:
        """None unless every quote is in its message, and one is from a new message."""
        found = [finder.cite(q.text) if (finder := self._finders.get(q.message)) else [] for q in quotes]
        citations = tuple(dict.fromkeys(citation for some in found for citation in some))
        cited = [self._messages[key] for key in sorted({citation.message for citation in citations})]
        if not all(found) or self._new.isdisjoint(message.key for message in cited):
            return None
        if not any(terms(self._messages[c.message].text[c.start : c.end]) for c in citations):
            return None
        typed = {c: words for c in citations if c.message in self._pasted and (words := self._typed(c))}
        spoken = [message for message in cited if any(citation.message == message.key for citation in typed)]
        last = [message for message in (*cited, *spoken) if message.key in self._new][-1]
        said, accepted = self._exchange(spoken)
        return Support(
            citations,
            last,
            author=(spoken[-1].speaker if spoken else None) or "user",
            quotes=list(typed.values()),
            said=said,
            accepted=accepted,
            reporter=self._reporter(citations),
            bystander=bool(spoken) and self.is_bystander(spoken[-1].speaker),
        )

    def is_bystander(self, speaker: str | None) -> bool:
        """A thread's only voice is the user, whatever its name."""
        return len(self._voices) > 1 and is_other_person(speaker, self._user_id)

    def words(self, *, bystander: bool, accepted: str = "") -> ConversationText:
        """All that the extractor read. For a fact of a bystander's, no speaker's words count as outside text.

        The `accepted` questions count as the user's words.
        """
        if (bystander, accepted) not in self._words:
            own = [self._user_id]
            outside: list[str] = []
            replies: list[str] = []
            group = not bystander and any(map(self.is_bystander, self._voices))
            for message in self._messages.values():
                if message.origin == "assistant":
                    replies += [message.text] if message.tainted or group else []
                elif message.origin == "user" and (bystander or not self.is_bystander(message.speaker)):
                    own += [message.speaker or "", blank(message.text, self._pasted[message.key])]
                    outside += (message.text[start:end] for start, end in self._pasted[message.key])
                else:
                    outside.append(message.text)
            others = (fact for fact in self._shown.values() if not self._is_users(fact))
            outside += (fact.text for fact in others if not bystander or fact.author in REPORTERS)
            self._words[bystander, accepted] = ConversationText(*map("\n".join, ([*own, accepted], outside, replies)))
        return self._words[bystander, accepted]

    def without_outside_text(self) -> Batch:
        """The batch with only what the user wrote, the questions that they answered, and replies that are safe."""

        known = list(filter(self._is_users, self._shown.values()))
        messages, earlier = (list(self._cleaned(some)) for some in (self._batch.messages, self._batch.earlier))
        # The same facts as before, so that the two readings can agree on a target.
        return Batch(messages, earlier, lambda *_: known)

    def _cleaned(self, messages: Sequence[Message]) -> Iterator[Message]:
        answered, group = {reply.key for reply in self._asked.values()}, any(map(self.is_bystander, self._voices))
        for message in messages:
            whole: list[Span] = [(0, len(message.text))]
            if message.origin == "user":
                outside = whole if self.is_bystander(message.speaker) else self._pasted[message.key]
            else:
                asked = questions_in(message.text) if message.key in answered else []
                outside = subtract_spans(whole, asked) if message.tainted or group else []
            if (cleaned := replace(message, hidden=(*message.hidden, *outside))).visible:
                yield cleaned

    def _is_users(self, fact: Fact) -> bool:
        alone = self._voices == {fact.author}
        return fact.author not in REPORTERS and (alone or not is_other_person(fact.author, self._user_id))

    def _typed(self, citation: Citation) -> str:
        """The cited words that were not pasted."""
        span = (citation.start, citation.end)
        typed = subtract_spans([span], self._pasted[citation.message])
        text = " ".join(readable(self._messages[citation.message].text[start:end]) for start, end in typed).strip()
        return text if typed == [span] or terms(text) else ""

    def _exchange(self, spoken: Sequence[Message]) -> tuple[str, str]:
        """`Support.said` and `Support.accepted` for these messages."""
        keys = tuple(message.key for message in spoken)
        if keys not in self._exchanges:
            questions = (question for message in spoken for question in self._questions(message))
            accepted = (q for m in spoken if not LANGUAGE.wording.opens_with_no(m.text) for q in self._questions(m))
            statements = (blank(m.text, [*self._pasted[m.key], *questions_in(m.text)]) for m in spoken)
            self._exchanges[keys] = "\n".join([*questions, *statements]), "\n".join(accepted)
        return self._exchanges[keys]

    def _questions(self, answer: Message) -> list[str]:
        reply = self._asked.get(answer.key)
        return [reply.text[start:end] for start, end in questions_in(reply.text)] if reply else []

    def _reporter(self, citations: Sequence[Citation]) -> str:
        if any(overlaps((c.start, c.end), span) for c in citations for span in self._pasted.get(c.message, ())):
            return "document"
        cited = (self._messages[citation.message] for citation in citations)
        from_tools = any(message.origin == "tool" for message in self._messages.values())
        return "tool" if from_tools and any(m.origin == "tool" or m.tainted for m in cited) else "assistant"


def voices_in(reader: Reader, messages: Sequence[Message], before: Sequence[Message]) -> set[str | None]:
    """The names of those who speak in the user's role in the messages, just `before` them and as their thread opens."""
    seen = [*before, *messages]
    thread_id = messages[0].thread_id
    if thread_id is not None and before and any(message.speaker for message in seen):
        seen += reader.thread(thread_id, since=0, limit=_OPENING_MESSAGES)
    return {message.speaker for message in seen if message.origin == "user"}
