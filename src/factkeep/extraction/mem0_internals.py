"""One run of mem0's `add`, with parts of ours for its model client, embedder, stores and history."""

import json
import os
import threading
from collections.abc import Mapping, Sequence
from datetime import date
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from factkeep.domain.errors import ExtractionError, FactkeepError
from factkeep.extraction.entries import ReplyEntry, parse_entries
from factkeep.extraction.windows import Line, Window
from factkeep.models.json_model import Cost, JsonModel
from factkeep.models.prompting import quoted, shortened
from factkeep.settings import Settings

_LONGEST_FACT = 600
_DATE_HEADING = "## Observation Date\n"
_importing = threading.Lock()


def memory_class(folder: Path) -> Any:
    """mem0's `Memory`, with nothing sent, downloaded or written to the home folder.

    Its telemetry goes off for the whole process: it has no narrower switch.
    """
    with _importing:
        # mem0 reads these once, as it is imported, and makes its folder there and then.
        quiet = {"MEM0_TELEMETRY": "False", "MEM0_DIR": str(folder)}
        before = {name: os.environ[name] for name in quiet if name in os.environ}
        os.environ.update(quiet)
        try:
            main = import_module("mem0.memory.main")
        finally:
            for name in quiet:
                del os.environ[name]
            os.environ.update(before)
        # The app may have imported mem0 first.
        vars(import_module("mem0.memory.telemetry"))["MEM0_TELEMETRY"] = False
        # Where spaCy is installed, mem0 downloads this model unless it believes that loading has failed.
        if find_spec("en_core_web_sm") is None:
            vars(import_module("mem0.utils.spacy_models")).update(_load_failed_full=True, _load_failed_lemma=True)
        return main.Memory


class Mem0Run:
    """Lives for one window of one user, so nothing carries over to another."""

    def __init__(self, window: Window, model: JsonModel, cost: Cost) -> None:
        self._window = window
        self._known = window.known()
        self._model = model
        self._cost = cost
        self._day = window.new[-1].message.at.date()
        self._inserted: list[ReplyEntry] = []
        self._failure: FactkeepError | None = None

    def statements(self, settings: Settings) -> list[ReplyEntry]:
        """What mem0 would have stored."""
        # The constructor would open a provider's client, a vector store and a history file.
        memory = object.__new__(memory_class(settings.data_dir / "mem0"))
        vars(memory).update(
            config=SimpleNamespace(llm=SimpleNamespace(config={})),
            api_version="v1.1",
            custom_instructions=settings.instructions or None,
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
            written = self._model.entries(system, dated, self._cost)
            entries = parse_entries([{"text": e} if isinstance(e, str) else e for e in written], self._cost)
        except FactkeepError as error:
            self._failure, entries = error, []
        distinct = {e.text: {"text": e.text, "attributed_to": e.attributed_to} for e in entries if e.text}
        return json.dumps({"memory": list(distinct.values())})

    def _search(self, top_k: int, **_: object) -> list[SimpleNamespace]:
        return [
            SimpleNamespace(id=handle, payload={"data": shortened(fact.text, _LONGEST_FACT)})
            for handle, fact in list(self._known.items())[:top_k]
        ]

    def _insert(self, payloads: Sequence[Mapping[str, Any]], **_: object) -> None:
        self._inserted += [ReplyEntry(text=one["data"], attributed_to=one["attributed_to"]) for one in payloads]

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
