"""One entry of a model's reply, as outside data.

What an entry does, and on what evidence, must be readable. A detail that is not falls back to its default.
"""

import re
from calendar import monthrange
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, time
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    OnErrorOmit,
    TypeAdapter,
    ValidationError,
    WrapValidator,
    model_validator,
)
from pydantic_core import PydanticUseDefault

from factkeep.domain.errors import ExtractionError
from factkeep.domain.inputs import clean_text
from factkeep.domain.items import FactKind
from factkeep.domain.proposals import Proposal
from factkeep.domain.results import Fact
from factkeep.models.json_model import Cost

_T = TypeVar("_T")
_SYNONYMS = {"create": "add", "replace": "update", "delete": "retire", "remove": "retire", "none": "nothing"}
_DAY = re.compile(r"([12]\d{3})(?:-(\d\d?)(?:-(\d\d?))?)?(?![\d/-])")
_Text = Annotated[str, BeforeValidator(lambda value: clean_text(str(value) if type(value) is int else value))]
_Words = Annotated[_Text, Field(min_length=1)]


def _or_default(value: object, validate: Any) -> object:
    try:
        return validate(value)
    except ValidationError:
        raise PydanticUseDefault from None


def _word(value: object) -> object:
    return _SYNONYMS.get(word := value.strip().lower(), word) if isinstance(value, str) else value


def _each(field: str) -> BeforeValidator:
    """Reads a lone item as a list of one, and a bare string as an object with that one field."""

    def listed(value: object) -> list[object]:
        items = value if isinstance(value, list) else [value]
        return [{field: item} if isinstance(item, str) else item for item in items]

    return BeforeValidator(listed)


_Detail = Annotated[_T, WrapValidator(_or_default)]
_Word = Annotated[_T, BeforeValidator(_word)]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, value: object) -> object:
        return {key: inner for key, inner in value.items() if inner is not None} if isinstance(value, dict) else value


class Quoted(_Record):
    text: _Words = Field(validation_alias=AliasChoices("text", "quote"))
    message: _Detail[int | None] = None


class Named(_Record):
    name: _Words
    type: _Detail[_Words | None] = None
    aliases: _Detail[list[OnErrorOmit[_Words]]] = []


class Linked(_Record):
    subject: _Words
    relation: _Words
    object: _Words

    @model_validator(mode="before")
    @classmethod
    def _from_triple(cls, value: Any) -> Any:
        return dict(zip(cls.model_fields, value, strict=True)) if isinstance(value, list) else value


class ReplyEntry(_Record):
    action: _Word[Literal["add", "update", "retire", "repeat", "forget", "fiction", "nothing"]] = Field(
        "add", validation_alias=AliasChoices("action", "op", "operation", "event")
    )
    id: _Detail[_Text] = ""
    target: _Text = ""
    text: _Text = Field("", validation_alias=AliasChoices("text", "fact", "memory"))
    quotes: Annotated[list[Quoted], _each("text")] = Field(
        [], validation_alias=AliasChoices("quotes", "quote", "evidence")
    )
    message: _Detail[int | None] = None
    """The number of the message, for quotes that have none of their own."""
    firmness: _Detail[_Word[Literal["stated", "mentioned", "tentative", "inferred"]]] = "stated"
    kind: _Detail[_Word[FactKind]] = "semantic"
    general: _Detail[bool] = False
    field: _Detail[_Text] = ""
    value: Any = None
    correction: _Detail[bool] = False
    sensitive: _Detail[bool] = False
    category: _Detail[_Text] = ""
    at: _Detail[_Text] = ""
    expires: _Detail[_Text] = ""
    entities: Annotated[list[OnErrorOmit[Named]], _each("name")] = []
    links: _Detail[list[OnErrorOmit[Linked]]] = []
    reason: _Detail[_Text] = ""
    attributed_to: _Detail[_Word[Literal["user", "assistant"]]] = "user"
    """Whose words mem0 drew it from."""

    def began(self, said: datetime) -> datetime | None:
        """The start of `at` in the time zone of `said`. Only a change can lie ahead: a plan is true once it is told."""
        first = _day(self.at, last=False)
        if not first or first == said.date() or (first > said.date() and self.action not in ("update", "retire")):
            return None
        return datetime.combine(first, time.min, said.tzinfo)

    def ends(self, said: datetime) -> datetime | None:
        """The end of `expires`, unless it had passed: a fact about the past stays true."""
        last = _day(self.expires, last=True)
        return datetime.combine(last, time.max, said.tzinfo) if last and last >= said.date() else None


_ENTRIES = TypeAdapter(list[OnErrorOmit[ReplyEntry]])


def parse_entries(entries: Sequence[object], cost: Cost) -> list[ReplyEntry]:
    """The entries that can be read, in order. The rest are counted, and it is a failure if that is all of them."""
    read = [e for e in _ENTRIES.validate_python(entries) if e.text or e.target or e.action != "add"]
    cost.malformed += len(entries) - len(read)
    if entries and not read:
        raise ExtractionError("No entry in the extraction model's reply could be read. Use a more capable model.")
    return read


def _day(text: str, *, last: bool) -> date | None:
    """The first or the last day of a year, a month or a day."""
    if not (match := _DAY.match(text)):
        return None
    year, month = int(match[1]), int(match[2] or (12 if last else 1))
    try:
        return date(year, month, int(match[3] or (monthrange(year, month)[1] if last else 1)))
    except ValueError:
        return None


class ProposalList:
    """The proposals for one window, in the order said. A target is a known fact or an earlier entry."""

    def __init__(self, known: Mapping[str, Fact]) -> None:
        self._known = {_key(name): fact for handle, fact in known.items() for name in (fact.text, handle[1:], handle)}
        self._named: dict[str, Proposal] = {}
        self.proposals: list[Proposal] = []

    def record(self, action: str, draft: Proposal, *, target: str, handle: str) -> None:
        """Records `draft` with the reply's `action`. Later entries may target it as `handle`."""
        earlier = None if _key(target) in self._known else self._named.get(_key(target))
        if action == "fiction":
            proposal = replace(draft, action="fiction")
        elif action == "forget":
            fact = self._known.get(_key(target))
            proposal = replace(draft, action="forget", target=fact.id if fact else None)
        elif action == "add":
            proposal = draft if draft.text else self._on_known("repeat", draft, target)
        elif earlier and action == "repeat":
            proposal = replace(draft, text=earlier.text, kind=earlier.kind)
        elif earlier:
            proposal = replace(draft, action="retire" if action == "retire" else "update", follows=earlier)
        else:
            proposal = self._on_known(action, draft, target)
        self._named |= {_key(name): proposal for name in (handle, target) if name}
        self.proposals.append(proposal)

    def _on_known(self, action: str, draft: Proposal, target: str) -> Proposal:
        fact = self._known.get(_key(target or draft.text))
        if action == "repeat":
            # A repeat is known by its text.
            return replace(draft, text=fact.text, kind=fact.kind) if fact else draft
        # A target that was not shown goes through as it is, to be refused and counted.
        return replace(draft, action="retire" if action == "retire" else "update", target=fact.id if fact else target)


def _key(name: str) -> str:
    return name.strip().casefold()
