"""One run of mem0's `add`, with parts of ours for its model client, embedder, stores and history."""

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from types import SimpleNamespace
from typing import Any, NamedTuple

from factkeep.domain.errors import ExtractionError, FactkeepError
from factkeep.domain.items import Origin
from factkeep.domain.results import Fact
from factkeep.extraction.entries import readable
from factkeep.extraction.replies import entries_in
from factkeep.extraction.windows import Window
from factkeep.prompts.extraction import Line
from factkeep.prompts.quoting import quoted, shortened

_LONGEST_FACT = 600
_DATE_HEADING = "## Observation Date\n"


class Statement(NamedTuple):
    text: str
    origin: Origin


class Run:
    """Lives for one window of one user, so nothing carries over to another."""

    def __init__(self, window: Window, known: Mapping[str, Fact], ask: Callable[[str, str], str]) -> None:
        self._window = window
        self._known = known
        self._ask = ask
        self._day = window.new[-1].message.at.date()
        self._inserted: list[Statement] = []
        self._failure: FactkeepError | None = None
        self.malformed = 0

    def statements(self, memory_class: Any, instructions: str) -> list[Statement]:
        """What mem0 would have stored."""
        # The constructor would open a provider's client, a vector store and a history file.
        memory = memory_class.__new__(memory_class)
        vars(memory).update(
            config=SimpleNamespace(llm=SimpleNamespace(config={})),
            api_version="v1.1",
            custom_instructions=instructions or None,
            llm=SimpleNamespace(generate_response=self._generate),
            embedding_model=SimpleNamespace(embed=_nothing, embed_batch=lambda texts, _: [[] for _ in texts]),
            vector_store=SimpleNamespace(search=self._search, insert=self._insert),
            _entity_store=SimpleNamespace(list=_nothing, search_batch=_nothing, insert=_nothing),
            db=SimpleNamespace(get_last_messages=self._earlier, save_messages=_nothing, batch_add_history=_nothing),
        )
        try:
            memory.add([_message(line, self._day) for line in self._window.new], user_id="user")
        except Exception as error:  # A new release may need other parts.
            raise ExtractionError(f'mem0 failed: {error!r}. Check its version, or use extractor="llm".') from error
        if self._failure:
            raise self._failure
        return self._inserted

    def _generate(self, messages: Sequence[Mapping[str, str]], **_: object) -> str:
        system, user = (message["content"] for message in messages)
        # mem0 dates every conversation today, which puts "yesterday" in an old one on the wrong day.
        start, heading, rest = user.rpartition(_DATE_HEADING)
        dated = start + heading + str(self._day) + rest[rest.index("\n") :] if heading else user
        # mem0 reads a reply that it cannot parse as "no facts", so it is handed only one that we could.
        # It would also log a duplicate, and an error, which can quote the messages.
        try:
            written = [{"text": e} if isinstance(e, str) else e for e in entries_in(self._ask(system, dated))]
            entries = [entry for entry in readable(written) if entry.text]
        except FactkeepError as error:
            self._failure, written, entries = error, [], []
        self.malformed = len(written) - len(entries)
        distinct = {e.text: {"text": e.text, "attributed_to": e.attributed_to} for e in entries}
        return json.dumps({"memory": list(distinct.values())})

    def _search(self, top_k: int, **_: object) -> list[SimpleNamespace]:
        return [
            SimpleNamespace(id=handle, payload={"data": shortened(fact.text, _LONGEST_FACT)})
            for handle, fact in list(self._known.items())[:top_k]
        ]

    def _insert(self, payloads: Sequence[Mapping[str, Any]], **_: object) -> None:
        self._inserted += [Statement(payload["data"], payload["attributed_to"]) for payload in payloads]

    def _earlier(self, *_: object, **__: object) -> list[dict[str, str]]:
        return [_message(line, self._day) for line in self._window.earlier]


def _message(line: Line, day: date) -> dict[str, str]:
    """mem0 writes "role: content" lines as they are, so content is quoted and cannot forge a line."""
    message = line.message
    speaker = f"{quoted(shortened(message.speaker, 60))} says " if message.speaker else ""
    when = "" if message.at.date() == day else f"(on {message.at.date()}) "
    return {"role": message.origin, "content": f"{when}{speaker}{quoted(line.text)}"}


def _nothing(*_: object, **__: object) -> list[object]:
    return []
