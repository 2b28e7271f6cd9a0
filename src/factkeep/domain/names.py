"""The names in a text, found with no model."""

import re

from factkeep.domain.items import Entity

_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+){0,4}")


def entities_in(text: str) -> tuple[Entity, ...]:
    """Each name in `text` once, in order."""
    return tuple(Entity(name) for name in dict.fromkeys(_NAME.findall(text)))
