"""The core blocks as the prompt has them."""

from collections.abc import Sequence
from dataclasses import replace

from factkeep.domain.blocks import Block
from factkeep.domain.spans import GAP
from factkeep.paging.tokens import head
from factkeep.prompts.paging import core_memory
from factkeep.recall.packing import tokens_in

_LEAST_TOKENS = 80


def blocks_text(blocks: Sequence[Block], tokens: int) -> str:
    """The blocks whole or, in a window too small for that, with the longest cut short."""
    if tokens_in(text := core_memory(blocks)) <= tokens:
        return text
    blocks = blocks[: max(tokens // _LEAST_TOKENS, 1)]
    fitted, left = {}, tokens
    for done, block in enumerate(sorted(blocks, key=lambda block: len(block.text))):
        fitted[block.label] = _cut(block, left // (len(blocks) - done))
        left -= _cost(fitted[block.label])
    return core_memory([fitted[block.label] for block in blocks])


def _cut(block: Block, tokens: int) -> Block:
    if _cost(block) <= tokens:
        return block
    block = replace(block, description=head(block.description, tokens // 4))
    start = head(block.text, tokens, lambda start: _cost(replace(block, text=start + GAP)))
    return block if start == block.text else replace(block, text=start + GAP)


def _cost(block: Block) -> int:
    return tokens_in(core_memory([block]))
