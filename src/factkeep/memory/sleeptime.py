"""`memory.vault.sleeptime`: files what was settled and learned in each project's note, and then consolidates."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import accumulate, groupby

from pydantic import ValidationError

from factkeep.consolidation.report import Consolidation
from factkeep.domain.errors import ExtractionError, FactkeepError, InvalidInputError
from factkeep.domain.items import Message, Owner
from factkeep.domain.proposals import Batch, Proposal, Quote
from factkeep.domain.scope import Scope
from factkeep.domain.secrets import masked
from factkeep.domain.text import terms
from factkeep.extraction.english.outcomes import outcomes
from factkeep.extraction.model import Cost, Model
from factkeep.gate.drafts import Drafter
from factkeep.memory.consolidating import consolidate
from factkeep.memory.parts import Parts
from factkeep.prompts import filing as prompt
from factkeep.stores.ledger import notes
from factkeep.vault import filing
from factkeep.vault.doctor import why_finished
from factkeep.vault.naming import file_name
from factkeep.vault.projects import Project, named, projects_in

_BOOKMARK = "vault.filed_up_to"
_PAGE = 100
_PROMPT_CHARS = 16_000
_MOST_CALLS = 20
_TOGETHER = re.compile(r"\b(?:we|our|let['’]s|team|decision|lesson)\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Slept:
    filed: tuple[filing.Filed, ...]
    finished: dict[str, str]
    """The projects that could be archived, and why. None has been."""
    consolidation: Consolidation | None
    unfinished: tuple[str, ...]
    """What failed or was left for the next run. Nothing is lost."""


def sleeptime(parts: Parts, user_id: str) -> Slept:
    filer, consolidation, unfinished = _Filer(parts, user_id), None, []
    # Extraction goes first, so that a line is filed with the facts that it made of the same words.
    for step in (partial(parts.worker.flush, user_id), filer.run):
        try:
            step()
        except FactkeepError as error:
            unfinished.append(str(error))
    parts.vaults.sync(user_id)
    try:
        consolidation = consolidate(parts, user_id=user_id)
    except FactkeepError as error:
        unfinished.append(str(error))
    if filer.calls >= _MOST_CALLS or (consolidation and not consolidation.finished):
        unfinished.append("There is more than one run may spend on the model. Run it again for the rest.")
    today = datetime.now().astimezone().date()
    finished = {project.name: why for project in filer.projects() if (why := why_finished(project, today))}
    return Slept(tuple(filer.filed), finished, consolidation, tuple(unfinished))


class _Filer:
    """Goes through what has been said since the last run, a page at a time."""

    def __init__(self, parts: Parts, user_id: str) -> None:
        self._parts = parts
        self._user_id = user_id
        self._model = Model(parts.model) if parts.model else None
        self._topics: dict[str | None, Project] = {}
        self.filed: list[filing.Filed] = []
        self.calls = 0

    def projects(self) -> list[Project]:
        with self._parts.ledger.read(self._user_id) as reader:
            return projects_in(notes.listed(reader))

    def run(self) -> None:
        ledger, user_id = self._parts.ledger, self._user_id
        self._parts.vaults.sync(user_id)
        with ledger.read(user_id) as reader:
            owner, done = reader.owner, reader.bookmark(_BOOKMARK) or 0
        projects, start = self.projects(), done
        try:
            while done < owner.size and self.calls < _MOST_CALLS:
                end = min(done + _PAGE, owner.size)
                with ledger.read(user_id) as reader:
                    page = sorted(reader.messages(range(done + 1, end + 1)).values(), key=lambda m: m.key)
                threads: defaultdict[tuple[str, str | None], list[Message]] = defaultdict(list)
                for message in page:
                    if message.origin in ("user", "assistant") and message.visible:
                        threads[self._path(message, projects), message.thread_id].append(message)
                for (path, _), said in threads.items():
                    for some in _portions(said) if path else ():
                        self._file(owner, path, some)
                done = end
        finally:
            if done > start:
                with ledger.write(user_id, create=False) as transaction:
                    if transaction.owner.key == owner.key:
                        transaction.set_bookmark(_BOOKMARK, done)

    def _path(self, message: Message, projects: Sequence[Project]) -> str:
        """The note of the project that it was said in, that its thread last named, or that is the only one."""
        if project_id := message.place.project_id:
            if project := named(projects, project_id):
                return project.note.path
            with suppress(InvalidInputError):
                return self._parts.vaults.paths(self._user_id).placed(f"Projects/{file_name(project_id)}")
            return ""
        under_way = [project for project in projects if not project.is_finished]
        mentioned = [project for project in under_way if message.origin == "user" and _names(message.text, project)]
        if len(mentioned) == 1 and message.thread_id is not None:
            self._topics[message.thread_id] = mentioned[0]
        marked = [project for project in under_way if project.fields.get("active") is True]
        # Every agent reads the notes, so what was said to just one is never filed on a guess.
        guessed = [] if message.place.agent_id else marked or under_way
        topic = self._topics.get(message.thread_id)
        likely = mentioned or ([topic] if topic else guessed)
        return likely[0].note.path if len(likely) == 1 else ""

    def _file(self, owner: Owner, path: str, said: Sequence[Message]) -> None:
        parts = self._parts
        with parts.ledger.read(self._user_id) as reader:
            note = notes.current(reader, [path]).get(path)
        cost = Cost()
        try:
            proposals = list(self._proposals(path, note.text if note else "", said, cost))
        except ExtractionError:
            # A call that failed was paid for all the same.
            with parts.ledger.write(self._user_id, create=False) as ledger:
                ledger.count(cost.extraction(), refused=0)
            raise
        drafter = Drafter(Batch(said, (), lambda *_: ()), {}, owner, self._user_id, filing.WRITER, ())
        drafts = [(kind, drafter.draft(proposal)) for kind, proposal in proposals]
        found = [(kind, d) for kind, d in drafts if d and not d.doubt and d.version.firmness != "assistant"]
        if not found and not cost.calls:
            return
        with parts.gate.writing(Scope(self._user_id), [draft.version for _, draft in found]) as ledger:
            if ledger.owner.key != owner.key:
                return
            ledger.count(cost.extraction(), refused=len(drafts) - len(found))
            # A message may have been forgotten while the model read it.
            same = {key for key, message in ledger.messages([m.key for m in said]).items() if message in said}
            found = [(kind, draft) for kind, draft in found if draft.version.citations[0].message in same]
            if note is None or notes.current(ledger, [path]):
                self.filed += filing.file(ledger, self._user_id, path, found)

    def _proposals(self, path: str, note: str, said: Sequence[Message], cost: Cost) -> Iterator[tuple[str, Proposal]]:
        spoken = [message for message in said if message.origin == "user"]
        # Nobody has agreed to pay for reading an imported history.
        if self._model and any("imported_from" not in message.metadata for message in spoken):
            self.calls += 1
            for entry in self._model.entries(prompt.SYSTEM, prompt.request(path, masked(note), said), cost):
                with suppress(ValidationError):
                    one = prompt.Entry.model_validate(entry)
                    yield one.kind, Proposal("add", masked(one.text), (Quote(one.message, one.quote),))
            return
        topic = set(terms(path.partition("/")[2].rpartition(".")[0]))
        for message in spoken:
            for kind, text in outcomes(message.visible):
                # Outside a project's own threads, "I decided to get a haircut" is not about it.
                if message.place.project_id or _TOGETHER.search(text) or topic.intersection(terms(message.text)):
                    yield kind, Proposal("add", text, (Quote(message.key, text),))


def _portions(said: Sequence[Message]) -> Iterator[list[Message]]:
    """As many at a time as fit one prompt."""
    totals = accumulate(len(prompt.line(message)) for message in said)
    for _, some in groupby(zip(totals, said, strict=True), key=lambda pair: pair[0] // _PROMPT_CHARS):
        yield [message for _, message in some]


def _names(text: str, project: Project) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(project.name)}(?!\w)", text, re.IGNORECASE))
