"""Which files the archive has passages of."""

from sqlalchemy import func, select

from factkeep.domain.scope import Place
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.schema import items


def ingested(reader: Reader, place: Place) -> dict[str, str | None]:
    """The files that were ingested at `place`: by path, the digest of where each was read from."""
    firsts = select(func.min(items.c.key)).where(
        items.c.owner == reader.owner.key,
        items.c.kind == "document",
        items.c.body.is_not(None),
        items.c.agent == reader.codec.short(place.agent_id),
        items.c.project == reader.codec.short(place.project_id),
    )
    found = reader.messages(reader.connection.scalars(firsts.group_by(items.c.thread)).all()).values()
    files = (first.metadata for first in found if (first.thread_id or "").startswith("document:"))
    return {file["path"]: file.get("read_from") for file in files if "path" in file}
