"""Converts items to rows and back. A row's `body` is JSON of the item's fields, without those at their defaults."""

from collections.abc import Callable
from dataclasses import MISSING, fields
from datetime import UTC, datetime, timedelta
from typing import Any, cast

import orjson

from factkeep.domain.items import Citation, Entity, Item, Link, Message, PendingReview, Version
from factkeep.domain.results import Event
from factkeep.domain.scope import Place
from factkeep.language.text import packed_terms
from factkeep.stores.ledger.codec import Codec

FACT = "fact"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_DEFAULTS = {
    record: {f.name: f.default if f.default_factory is MISSING else f.default_factory() for f in fields(record)}
    for record in (Message, Version)
}
# How to restore the fields that JSON does not give back as they were.
_RESTORE: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(("at", "recorded_at", "until", "expires", "edited_at"), datetime.fromisoformat),
    **dict.fromkeys(("used", "parents"), tuple),
    "place": Place._make,
    "hidden": lambda spans: tuple(map(tuple, spans)),
    "citations": lambda citations: tuple(map(Citation._make, citations)),
    "links": lambda links: tuple(map(Link._make, links)),
    "entities": lambda entities: tuple(Entity(name, type, tuple(aliases)) for name, type, aliases in entities),
}


def micros(when: datetime) -> int:
    return (when - _EPOCH) // _MICROSECOND


def from_micros(value: int) -> datetime:
    return _EPOCH + value * _MICROSECOND


def message_identity(message: Message, codec: Codec) -> bytes:
    # A message with no thread is identified within its agent and project. Otherwise message "1" of one project would
    # look like an edit of message "1" of another.
    within = [message.thread_id] if message.thread_id else ["", *(name or "" for name in message.place)]
    return codec.digest("message", *within, message.source_id)


def fact_identity(version: Version, codec: Codec) -> bytes:
    return codec.digest(FACT, version.author, version.gist)


def columns_of(item: Item, codec: Codec) -> dict[str, object]:
    """The columns of `items` that follow from the item alone."""
    visible = item.visible
    common = {
        "at": micros(item.at),
        "agent": codec.short(item.place.agent_id),
        "project": codec.short(item.place.project_id),
        "terms": codec.encrypt(packed_terms(visible)) if visible else None,
        "body": encode_json(to_dict(item), codec),
    }
    if isinstance(item, Message):
        return common | {
            "kind": item.origin,
            "thread": codec.short(item.thread_id),
            "identity": message_identity(item, codec),
            **dict.fromkeys(("fact", "until", "recorded_at", "retired")),
        }
    return common | {
        "kind": FACT,
        "thread": 0,
        "identity": fact_identity(item, codec),
        "fact": item.fact,
        "until": item.until and micros(item.until),
        "recorded_at": micros(item.recorded_at),
        "retired": item.retired,
    }


def item_from(body: bytes, codec: Codec) -> Item:
    return from_dict(decode_json(body, codec))


def event_from(body: bytes, codec: Codec) -> Event:
    at, *rest = decode_json(body, codec)
    return Event(datetime.fromisoformat(at), *rest)


def event_body(event: Event, codec: Codec) -> bytes:
    return encode_json([event.at, event.actor, event.action, event.subject], codec)


def review_from(version: dict[str, Any], why: str) -> PendingReview:
    return PendingReview(cast(Version, from_dict(version)), why)


def to_dict(item: Item) -> dict[str, object]:
    defaults = _DEFAULTS[type(item)]
    return {name: value for name, default in defaults.items() if (value := getattr(item, name)) != default}


def from_dict(body: dict[str, Any]) -> Item:
    for name in body.keys() & _RESTORE.keys():
        body[name] = _RESTORE[name](body[name])
    return Version(**body) if FACT in body else Message(**body)


def encode_json(value: object, codec: Codec) -> bytes:
    return codec.encrypt(orjson.dumps(value, default=_encodable, option=orjson.OPT_PASSTHROUGH_DATETIME))


def decode_json(data: bytes, codec: Codec) -> Any:
    return orjson.loads(codec.decrypt(data))


def _encodable(value: Any) -> object:
    # orjson takes neither named tuples nor subclasses of datetime, such as pandas's.
    return value.isoformat() if isinstance(value, datetime) else list(value)
