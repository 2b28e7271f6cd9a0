"""What a user asked to have forgotten in a conversation stays out of its import. Nothing stored is touched."""

from collections import defaultdict
from collections.abc import Sequence

from factkeep.domain.text import terms
from factkeep.gate import requests
from factkeep.interchange.records import Said


def unwanted(messages: Sequence[Said]) -> set[int]:
    """The places of the requests, of the earlier messages that they name, and of the replies to both."""
    found: set[int] = set()
    # By one of its words, each topic that is to be forgotten from here back.
    topics: defaultdict[str, set[frozenset[str]]] = defaultdict(set)
    end, last, everything = len(messages), False, False
    for start in reversed([place for place, said in enumerate(messages) if said.origin == "user"]):
        asked = messages[start].text
        words = {word for said in messages[start:end] for word in terms(said.text)} if topics else set()
        named = any(topic <= words for word in words for topic in topics.get(word, ()))
        request = requests.to_forget(asked)
        if request or named or last or everything or requests.declines(asked):
            found.update(range(start, end))
        kind = request.kind if request else None
        end, last, everything = start, kind == "last", everything or kind == "everything"
        if request and (topic := frozenset(terms(request.topic))):
            topics[min(topic)].add(topic)
    return found
