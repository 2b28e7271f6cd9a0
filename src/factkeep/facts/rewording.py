"""What a fact keeps when it is edited: its end date, entities and links, as far as the new words bear them out."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, time
from difflib import SequenceMatcher

from factkeep.domain.items import Entity, Link, Version
from factkeep.language import LANGUAGE
from factkeep.language.text import terms

_WORD = re.compile(r"[^\W_]+(?:['’-][^\W_]+)*")
# Comparing takes quadratic time, and a text with more words is no single statement.
_MOST_WORDS = 200


def carried_over(old: Version, new: Version) -> Version:
    """`new` with what still holds of `old`. In an edit from Rome to Milan, a link to Rome becomes one to Milan."""
    expires = old.expires if old.expires and old.expires > new.at else None
    if new.gist == old.gist:
        return replace(new, expires=expires, citations=old.citations, entities=old.entities, links=old.links)
    swaps = (
        _swaps(old.text, new.text)
        if LANGUAGE.wording.is_negated(old.text) == LANGUAGE.wording.is_negated(new.text)
        else None
    )
    if last_day := LANGUAGE.dates.last_day_of(new.text, new.at.astimezone().date()):
        # "This week" means the week in which it was first said.
        same_period = LANGUAGE.dates.last_day_of(old.text, new.at.astimezone().date()) == last_day
        expires = expires if expires and same_period else datetime.combine(last_day, time.max).astimezone()
    elif swaps is None or not set(terms(" ".join(swaps))) <= set(terms(" ".join(_names(old)))):
        expires = None
    if swaps is None:
        return replace(new, expires=expires)
    lost = set(terms(old.text)).difference(terms(new.text))
    entities = [_renamed(entity, swaps) for entity in old.entities]
    # Names are compared as spelled too, since "Ferreira" and "Ferreiras" are one term.
    gone = set(_WORD.findall(_unpossessive(old.text))).difference(_WORD.findall(_unpossessive(new.text)))
    respelled = {name for name in _names(old) if name not in swaps and gone.intersection(_WORD.findall(name))}
    entities = [entity for entity in entities if lost.isdisjoint(terms(entity.name)) and entity.name not in respelled]
    entities += [entity for entity in new.entities if entity.name not in {kept.name for kept in entities}]
    links = (Link(swaps.get(s, s), relation, swaps.get(o, o)) for s, relation, o in old.links)
    kept = tuple(link for link in links if lost.isdisjoint(terms(" ".join(link))) and respelled.isdisjoint(link))
    return replace(new, expires=expires, entities=tuple(entities), links=kept)


def _swaps(old: str, new: str) -> dict[str, str] | None:
    """What took the place of each run of words that went. None if most of them did, which makes it a new statement."""
    before, after = _WORD.findall(old), _WORD.findall(new)
    if max(len(before), len(after)) > _MOST_WORDS:
        return None
    changes = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    gone = [(before[i:j], after[k:m]) for change, i, j, k, m in changes if change in ("replace", "delete")]
    if 2 * sum(len(words) for words, _ in gone) > len(before):
        return None
    return {" ".join(words): " ".join(others or words) for words, others in gone}


def _unpossessive(text: str) -> str:
    return re.sub(r"['’]s\b", "", text)


def _renamed(entity: Entity, swaps: Mapping[str, str]) -> Entity:
    return Entity(swaps[entity.name], entity.type) if entity.name in swaps else entity


def _names(version: Version) -> list[str]:
    return [*(entity.name for entity in version.entities), *(end for link in version.links for end in link[::2])]
