"""Core blocks, which are the notes under system/: parsing one from its file, and rendering them for the prompt."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate
from typing import Self

from factkeep.domain.notes import Note
from factkeep.domain.spans import GAP
from factkeep.language.secrets import masked
from factkeep.models.prompting import fair_share, quoted_for_tags, tokens_in, truncate
from factkeep.notes import front_matter

DEFAULT_LIMIT = 5000

_LINE_END = re.compile(r"\r\n?")
_EXTENSION = re.compile(r"\.(?:md|markdown)$", re.IGNORECASE)

_TEMPLATE = """\
<core_memory>
Your standing notes.
{blocks}
</core_memory>"""

_MIN_BLOCK_TOKENS = 50


@dataclass(frozen=True, slots=True)
class Block:
    label: str
    """Its path under system/, without the extension: "human", or "human/family"."""
    text: str
    description: str
    limit: int
    """In characters."""
    read_only: bool
    """The agent cannot edit it."""
    path: str
    revision: int = 0

    @classmethod
    def of(cls, note: Note) -> Self:
        return cls.parsed(note.path, note.text, note.revision)

    @classmethod
    def parsed(cls, path: str, file: str, revision: int = 0) -> Self:
        head, body = front_matter.split(file)
        label = _EXTENSION.sub("", path.partition("/")[2])
        return cls(label, _LINE_END.sub("\n", body).strip(), *_settings(head), path, revision)


DEFAULT_BLOCKS = (
    Block("persona", "", "Who you are and how you behave", DEFAULT_LIMIT, False, "system/persona.md"),
    Block("human", "", "What matters most about the user", DEFAULT_LIMIT, False, "system/human.md"),
)


# Blocks are read for every model call, and YAML takes a millisecond to parse.
@lru_cache(maxsize=256)
def _settings(head: str) -> tuple[str, int, bool]:
    given = {key.lower(): value for key, value in front_matter.fields(head).items() if isinstance(value, str | int)}
    limit = str(given.get("limit"))
    return (
        " ".join(str(given.get("description", "")).split()),
        int(limit) if limit.isdecimal() and len(limit) < 10 else DEFAULT_LIMIT,
        str(given.get("read_only")).lower() in ("true", "yes", "on", "1"),
    )


# Blocks are shown for every model call, and a full one takes half a millisecond to scan.
@lru_cache(maxsize=256)
def masked_block(block: Block) -> Block:
    """Masks a block's secrets. A file that was written by hand is stored unmasked, so it may have some."""
    return replace(block, text=masked(block.text), description=masked(block.description))


def drop_cached() -> None:
    _settings.cache_clear()
    masked_block.cache_clear()


def core_memory(blocks: Sequence[Block], left_out: int = 0) -> str:
    lines = [*map(core_block, blocks), *([f"[{left_out} more do not fit the window.]"] if left_out else [])]
    return _TEMPLATE.format(blocks="\n".join(lines)) if lines else ""


def core_block(block: Block) -> str:
    about = f" description={quoted_for_tags(block.description)}" * bool(block.description)
    rule = " read_only" if block.read_only else f' limit="{block.limit}"'
    # The model has to quote the text to edit it, so only what could open or close a tag is escaped.
    text = block.text.replace("</", "<\\/").replace("<block", "<\\block")
    return f"<block label={quoted_for_tags(block.label)}{about}{rule}>\n{text}\n</block>"


def blocks_text(blocks: Sequence[Block], tokens: int) -> str:
    """Renders the blocks within a token budget. If some are left out, the text says how many."""
    shown = fitted_blocks(blocks, tokens)
    return core_memory(shown, left_out=len(blocks) - len(shown))


def fitted_blocks(blocks: Sequence[Block], tokens: int) -> Sequence[Block]:
    """Shortens the longest blocks if they do not all fit, and leaves out the last if there are still too many."""
    if tokens_in(core_memory(blocks)) <= tokens:
        return blocks
    room, costs = tokens - tokens_in(core_memory([], left_out=len(blocks))), list(map(_tokens_of, blocks))
    count = max(sum(total <= room for total in accumulate(min(cost, _MIN_BLOCK_TOKENS) for cost in costs)), 1)
    share = fair_share(costs[:count], room)
    return [_truncated(block, share) for block in blocks[:count]]


def _truncated(block: Block, tokens: int) -> Block:
    if _tokens_of(block) <= tokens:
        return block
    block = replace(block, description=truncate(block.description, tokens // 4))
    start = truncate(block.text, tokens, lambda start: _tokens_of(replace(block, text=start + GAP)))
    return block if start == block.text else replace(block, text=start + GAP)


def _tokens_of(block: Block) -> int:
    return tokens_in(f"{core_block(block)}\n")
